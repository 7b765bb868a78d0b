"""The CPU's threads and compiled kernels, in the surroundings that users run them in."""

import itertools
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from dimred_gpu._backend import threads

needs_two_threads = pytest.mark.skipif(threads.thread_limit() < 2, reason="only one thread is allowed")


def blas_limits():
    return [limit for _, limit in threads._blas_limits()]


def in_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]


def spans():
    return threads.share_out(lambda start, stop: (start, stop), 100, 8)


def run(program, **environment):
    done = subprocess.run([sys.executable, "-c", program], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_tasks_come_back_in_order_and_errors_reach_the_caller():
    assert threads.run_tasks(lambda index: index**2, 50) == [index**2 for index in range(50)]
    assert threads.run_tasks(lambda index: threads.run_tasks(str, index), 3) == [[], ["0"], ["0", "1"]]
    with pytest.raises(ZeroDivisionError):
        threads.run_tasks(lambda index: 1 / (index - 7), 50)


@needs_two_threads
def test_two_tasks_run_at_once_with_blas_on_one_thread():
    both = threading.Barrier(2, timeout=60)
    assert threads.run_tasks(lambda _: (both.wait(), max(blas_limits()))[1], 2) == [1, 1]


@needs_two_threads
def test_a_worker_that_comes_too_late_leaves_blas_alone(monkeypatch):
    jobs, before = [], blas_limits()
    monkeypatch.setattr(threads, "_ask_for_help", lambda job, helpers: jobs.append(job))
    threads.run_tasks(str, 2)
    monkeypatch.setattr(threads, "_blas_limits", lambda: pytest.fail("It would race with the caller."))
    monkeypatch.setitem(threads._current, "turn", None)
    jobs[0]()
    monkeypatch.undo()
    assert blas_limits() == before


def test_shares_do_not_depend_on_whether_the_cores_are_free():
    free = spans()
    with threads.own_threads():
        assert in_thread(spans) == free


def test_limits_are_honoured_and_other_threads_can_still_set_them():
    def limited():
        with threadpool_limits(1):
            return max(pool["num_threads"] for pool in threadpool_info()), spans()

    spans()
    assert in_thread(limited) == (1, [(0, 100)])


def test_ctrl_c_at_any_moment_gives_the_cores_back():
    """Python looks for signals as a function starts and as a built-in one returns."""
    before, free = blas_limits(), spans()
    for fatal in itertools.count():
        moments = itertools.count()

        def interrupt(frame, event, _, moments=moments, fatal=fatal):
            if (
                frame.f_code.co_filename == threads.__file__
                and event in ("call", "c_return")
                and next(moments) == fatal
            ):
                raise KeyboardInterrupt

        try:
            sys.setprofile(interrupt)
            spans()
        except KeyboardInterrupt:
            assert (blas_limits(), threads._current) == (before, {})
        else:
            break
        finally:
            sys.setprofile(None)
    assert fatal > 15
    assert spans() == free


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_during_a_fit_and_a_thread_that_outlives_the_main_one():
    printed = run("""
import os, threading, numpy as np
from dimred_gpu import PCA
from dimred_gpu._backend import threads

X = np.random.default_rng(0).normal(size=(20_000, 100))
def state():
    return PCA(2).fit(X).explained_variance_.tolist(), [limit for _, limit in threads._blas_limits()]
expected = state()

def fork():
    if os.fork() == 0:
        os._exit(state() != expected)
    print(os.wait()[1] == 0)
with threads.own_threads():
    forker = threading.Thread(target=fork)
    forker.start()
    forker.join()

threading.Thread(target=lambda: (threading.main_thread().join(), print(state() == expected))).start()
""")
    assert printed == ["True", "True"]


def test_large_jobs_with_the_compiler_switched_off():
    printed = run(
        """
import numpy as np, scipy.sparse, scipy.sparse.linalg
from dimred_gpu import PCA
from dimred_gpu._backend.cpu import compiled

X = scipy.sparse.random_array((8000, 2000), density=0.02, random_state=0).multiply(0.99 ** np.arange(2000)).tocsr()
print(compiled.worth_loading(2**30), *PCA(4, svd_solver="lanczos").fit(X).explained_variance_)
print(*np.linalg.eigvalsh(np.cov(X[:, :600].toarray().T))[:-5:-1])
""",
        NUMBA_DISABLE_JIT="1",
    )
    assert printed[0] == "False"
    np.testing.assert_allclose(*np.array(printed[1:], float).reshape(2, 4), rtol=1e-5)


def test_a_kernel_runs_where_no_cache_can_be_written(monkeypatch):
    from numba.core import caching

    from dimred_gpu._backend.cpu import jit

    def refuse(_):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    assert jit.kernel(lambda value: value + 1)(2) == 3


def test_small_jobs_compile_nothing():
    printed = run("""
import sys, numpy as np, scipy.sparse
from dimred_gpu import PCA

random = np.random.default_rng(0)
sparse = scipy.sparse.random_array((1000, 5000), density=0.01, random_state=0)
for X in random.random((8000, 256), "f4"), random.random((20_000, 100)), sparse:
    PCA(5).fit_transform(X)
print("llvmlite" in sys.modules)
""")
    assert printed == ["False"]
