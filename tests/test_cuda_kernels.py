"""Checks against the real CuPy that need no GPU. Each runs in a process of its own, without the stand-in."""

import importlib
import inspect
import json
import os
import pkgutil
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from test_primitives import dense_matrix, sparse_matrix

from dimred_gpu import _backend as primitives


def with_real_cupy(script, given=None):
    """Run a script with no card in sight, and return the lines that it prints."""
    start = "import importlib.util, json, sys\nif not importlib.util.find_spec('cupy'): sys.exit(77)\n"
    done = subprocess.run(
        [sys.executable, "-c", f"{start}given = json.load(sys.stdin)\n{script}"],
        input=json.dumps(given),
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    if done.returncode == 77 and os.environ.get("DIMRED_REQUIRE_CUPY") != "1":
        pytest.skip("the real CuPy is not installed")
    assert done.returncode == 0, done.stderr or "the real CuPy is not installed"
    return done.stdout.splitlines()


def test_the_modules_import_with_no_card():
    script = """
import dimred_gpu._backend.cuda.sparse
from dimred_gpu._backend.cuda import device_count
print(device_count())
"""
    assert with_real_cupy(script) == ["0"]


COMPILE = """
from cupy.cuda import nvrtc
architectures = nvrtc.getSupportedArchs()
for architecture in (min(a for a in architectures if a >= 60), max(architectures)):
    program = nvrtc.createProgram(given, "kernels.cu", [], [])
    try:
        nvrtc.compileProgram(program, [f"-arch=sm_{architecture}", "-ftz=true"])
    except nvrtc.NVRTCError:
        sys.exit(nvrtc.getProgramLog(program))
    print(len(nvrtc.getCUBIN(program)))
"""


def as_one_program(sources):
    """Starting the compiler costs more than a kernel does, so each goes in a namespace of one program."""
    parts = []
    for number, (source, name) in enumerate(sources):
        macros = [line.split()[1].partition("(")[0] for line in source.splitlines() if line[:7] == "#define"]
        parts += [f"namespace n{number} {{", source.replace(f"void {name}(", f"void {name}{number}("), "}"]
        parts += [f"#undef {macro}" for macro in macros]
    return "\n".join(parts)


def test_nvrtc_compiles_every_kernel(gpu, monkeypatch):
    launch = importlib.import_module("dimred_gpu._backend.cuda.launch")
    modules = [module for name, module in sys.modules.items() if name.startswith("dimred_gpu._backend.cuda.")]
    monkeypatch.setattr("dimred_gpu._backend.cuda.sparse._CHUNK", 4)
    sources, compiled = set(), launch._compiled

    def recording(*arguments):
        kernel = compiled(*arguments)
        sources.add((kernel.code, kernel.name))
        return kernel

    monkeypatch.setattr(launch, "_compiled", recording)
    rng, codes, rows = np.random.default_rng(0), gpu.array(np.zeros(60, np.int64)), gpu.array([1, 2])
    for dtype, index, real, extras in [
        ("float32", "", np.float32, True),
        ("float16", "int64", np.float32, False),
        ("int64", "int64", np.float64, True),
        ("bool", "", np.float64, False),
    ]:
        ones, M = gpu.array(np.ones(60)) if extras else None, gpu.array(np.ones((60, 2), real))
        dense, _ = dense_matrix(rng, gpu, dtype, "C", (60, 60))
        sparse, _ = sparse_matrix(rng, gpu, dtype, f"csr repeated {index}", (60, 60))
        for X, shift in [(dense, M[:, 0] if extras else None), (sparse, None), (sparse, M[:, 0])]:
            primitives.gram(X, shift, ones, real)
            primitives.gram_times(X, shift, M, M[0], ones)
            primitives.count_by_class(X, codes, 1, ones, ones)
            primitives.count_by_bin(X, codes, 1, ones, gpu.array(np.zeros((60, 31))))
            primitives.to_dense(primitives.take_rows(X, rows), real)
        primitives.sum_entropies(M, M[:, :1])

    defined = {value.name for module in modules for value in vars(module).values() if isinstance(value, launch.Kernel)}
    assert {name for _, name in sources} == defined
    sizes = with_real_cupy(COMPILE, as_one_program(sorted(sources)))
    assert [int(size) > 0 for size in sizes] == [True, True]


COMPARE = """
import inspect, pkgutil
for name, keywords in given.items():
    try:
        real = pkgutil.resolve_name(name)
    except (AttributeError, ImportError):
        print("missing", name)
        continue
    if inspect.isfunction(real):
        parameters = inspect.signature(real).parameters
        if not any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()):
            for keyword in set(keywords) - set(parameters):
                print("missing", name, keyword)
"""


STAND_IN = str.split("""
cupy: cupy:ndarray. cupy.linalg: cupy.cuda: cupy.cuda:Device. cupy.cuda:Event. cupy.cuda:Stream.
cupy.cuda:cublas. cupy.cuda.device: cupy.cuda.memory: cupy.cuda.memory:MemoryPool. cupy.cuda.runtime: cupyx:
cupyx.scipy.sparse:
""")


def test_the_stand_in_offers_nothing_that_cupy_lacks(gpu):
    if not gpu.emulated:
        pytest.skip("the stand-in is not in use")
    offered = {}
    for owner in STAND_IN:
        for name, value in vars(pkgutil.resolve_name(owner.rstrip("."))).items():
            if name.startswith("_") or inspect.ismodule(value) or name in ("contextmanager", "partial"):
                continue
            parameters = {}
            with suppress(ValueError):  # older NumPy gives its built-in functions no signature
                parameters = inspect.signature(value).parameters if inspect.isfunction(value) else {}
            optional = {key for key, parameter in parameters.items() if parameter.default is not parameter.empty}
            offered[owner + name] = sorted(optional - getattr(value, "refused", set()))
    assert "cupy.cuda:cublas.sgemmStridedBatched" in offered
    assert offered["cupy:sum"] == ["axis", "dtype", "keepdims", "out"]
    missing = with_real_cupy(COMPARE, offered)
    assert not missing, "\n".join(missing)
