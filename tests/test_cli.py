"""Fitting, merging and showing, and what the command says when it cannot."""

import io
import json
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.dummy import DummyRegressor
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mutual_info_score, r2_score, root_mean_squared_error
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from test_cli_support import COMMAND, REVIEWS, WORDS, facts, measurements, refusal, run, saved

import dimred_gpu
from dimred_gpu._cli import arguments, fitting, main
from dimred_gpu._cli.failures import in_flags
from dimred_gpu._errors import DataError, Option
from dimred_gpu._selection.criteria import CRITERIA


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def table():
    return saved(measurements(), "table.csv")


def gains(frame, **options):
    vectorizer = CountVectorizer(binary=True, **options)
    X = vectorizer.fit_transform(frame.text).toarray()
    scores = [mutual_info_score(frame.topic, column) / np.log(2) for column in X.T]
    return dict(zip(vectorizer.get_feature_names_out(), scores, strict=True))


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ((), {}),
        (("--min-df", 3, "--ngrams", 2), {"min_df": 3, "ngram_range": (1, 2)}),
        (("--stop-words", "english", "--min-df", "5%"), {"stop_words": "english", "min_df": 0.05}),
        (("--analyzer", "char-wb", "--ngrams", "2-2"), {"analyzer": "char_wb", "ngram_range": (2, 2)}),
        (("--token-pattern", r"\w{6,}", "--strip-accents", "ascii"), {"token_pattern": r"\w{6,}"}),
        (("--stop-words", "stop.txt", "--max-df", 0.2), {"stop_words": ["coffee", "bike"], "max_df": 0.2}),
    ],
)
def test_select_scores_words(tmp_path, flags, options):
    (tmp_path / "stop.txt").write_text("Coffee\r\nbike\r\n", "utf-8-sig")
    expected = gains(pd.read_csv(REVIEWS), **options)
    result = facts("select", REVIEWS, *WORDS, "-k", 8, "--scores", "scores.csv", *flags)
    assert [result[key] for key in ("n_samples", "n_features", "k", "device")] == [60, len(expected), 8, "cpu"]
    assert result["scores"] == pytest.approx(sorted(expected.values())[:-9:-1])
    assert result["scores"] == pytest.approx([expected[word] for word in result["features"]])
    written = pd.read_csv("scores.csv")
    assert dict(zip(written.feature, written.score, strict=True)) == pytest.approx(expected, abs=1e-12)
    assert written.feature[written.kept].tolist() == result["features"]


def test_a_mistyped_class_is_pointed_out():
    frame = pd.read_csv(REVIEWS)
    frame.loc[0, "topic"] = "Coffee."
    (notice,) = facts("select", saved(frame, "typed.csv"), *WORDS)["notices"]
    assert "'Coffee.' and 'coffee'" in notice


def test_options_reach_the_saved_model(table):
    saved(measurements().assign(price=lambda frame: frame.price > frame.price.median()), "classes.csv")
    flags = "--criterion posterior-variance --alpha 2 --threshold mean --class-weight balanced --per-class max"
    facts("select", "classes.csv", "--label", "price", *flags.split(), "--min-df", 2, "-k", "cv", "--cv", 3, "-o", "m")
    expected = {"criterion": "posterior_variance", "alpha": 2, "threshold": "mean", "class_weight": "balanced"}
    expected |= {"per_class": "max", "min_df": 2, "k": "cv", "cv": 3}
    assert dimred_gpu.load("m").get_params().items() >= expected.items()
    facts("pca", table, "--whiten", "--standardize", "--solver", "full", "--memory", "50MB", "-o", "m")
    expected = {"whiten": True, "standardize": True, "svd_solver": "full", "max_memory": None}
    assert dimred_gpu.load("m").get_params().items() >= expected.items()


def test_pca_keeps_95_percent(table):
    expected = PCA(0.95, svd_solver="full").fit(measurements()[list("abcd")])
    result = facts("pca", table, "--columns", "a,b", "--columns", "c, d")
    assert (result["n_samples"], result["n_features"], result["k"]) == (200, 4, expected.n_components_)
    assert result["explained_variance"] == pytest.approx(expected.explained_variance_)


def test_a_column_whose_units_make_the_first_component_is_named(table):
    assert facts("pca", table, "--columns", "a,b,c,d")["notices"] == []
    saved(measurements().assign(b=lambda frame: frame.b * 1000), "grams.csv")
    for flags in (("--label", "price"), ("--target", "price")):
        (notice,) = facts("pca", "grams.csv", *flags)["notices"]
        assert "'b'" in notice
        assert "--standardize" in notice
        assert facts("pca", "grams.csv", *flags, "--standardize")["notices"] == []
    # Uncorrelated columns of one scale also give a first component of one column, for which units are not to blame.
    saved(pd.DataFrame({"a": [1.1, -1.1, 1.1, -1.1], "b": [1, 1, -1, -1]}), "alike.csv")
    assert facts("pca", "alike.csv")["notices"] == []


@pytest.mark.parametrize(
    ("flags", "vectorizer"),
    [
        ((), TfidfVectorizer()),
        (("--sublinear-tf", "--min-df", 2), TfidfVectorizer(sublinear_tf=True, min_df=2)),
        (("--counts",), CountVectorizer()),
        (("--counts", "--hash", 64), HashingVectorizer(n_features=64, alternate_sign=False, norm=None)),
    ],
)
def test_pca_of_text(tmp_path, flags, vectorizer):
    X = vectorizer.fit_transform(texts := pd.read_csv(REVIEWS).text).toarray()
    expected = PCA(3, svd_solver="full").fit(X)
    result = facts("pca", REVIEWS, "--text", "text", "-k", 3, *flags, "-o", "m")
    assert result["explained_variance"] == pytest.approx(expected.explained_variance_, rel=1e-5)
    (tmp_path / "new.txt").write_text("\n".join(texts[:9]))
    facts("apply", "m", "new.txt", "--format", "lines", "-o", "out.npy")
    np.testing.assert_allclose(np.load("out.npy"), expected.transform(X[:9]), atol=1e-4)
    assert facts("pca", "new.txt", "--format", "lines", "-k", 3, *flags)["n_samples"] == 9


def test_target_is_cross_validated(table):
    X, y = measurements()[list("abcd")], measurements().price
    folds = [np.arange(200) // 50 == fold for fold in range(4)]
    models = [make_pipeline(PCA(k, svd_solver="full"), LinearRegression()) for k in range(1, 5)]
    errors = [np.mean([(m.fit(X[~f], y[~f]).predict(X[f]) - y[f]) ** 2 for f in folds]) for m in models]
    result = facts("pca", table, "--target", "price", "--cv", 4, "--rule", "best")
    assert result["cv_errors"] == pytest.approx(errors)
    assert result["k"] == np.argmin(errors) + 1


def test_a_regression_with_a_given_k_is_reported_beside_the_mean(table):
    X, y = measurements()[list("abcd")], measurements().price
    rivals = [DummyRegressor(), *(make_pipeline(PCA(k, svd_solver="full"), LinearRegression()) for k in (1, 2, 3, 4))]
    predictions = [cross_val_predict(rival, X, y) for rival in rivals]
    result = facts("pca", table, "--target", "price", "-k", 2)
    for name, metric in {"rmse": root_mean_squared_error, "r2": r2_score}.items():
        expected = [metric(y, predicted) for predicted in predictions]
        assert [result[f"baseline_{name}"], *result[f"cv_{name}"]] == pytest.approx(expected)
    _, errors, coefficients = (
        part.splitlines() for part in run("pca", table, "--target", "price", "-k", 2).out.split("\n\n")
    )
    printed = {line[:10].strip(): float(line.split()[-1]) for line in errors[2:]}
    assert list(printed) == ["the mean", "1", "2 (kept)", "3", "4"]
    assert list(printed.values()) == pytest.approx(expected, abs=5e-5)
    line = rivals[2].fit(X, y)
    effects = (line[1].coef_ @ line[0].components_ * X.std()).sort_values(key=abs, ascending=False)
    assert [row.split()[0] for row in coefficients[2:]] == list(effects.index)
    assert [float(row.split()[2]) for row in coefficients[2:]] == pytest.approx(list(effects))
    assert "cv_rmse" not in facts("pca", table, "--target", "price", "-k", 2, "--no-cv")


@pytest.mark.parametrize(
    ("options", "above", "flags"),
    [
        ({"sep": ";", "decimal": ","}, "", ()),
        ({"sep": "\t", "encoding": "utf-16"}, "", ()),
        ({"encoding": "utf-8-sig", "lineterminator": "\r\n"}, "", ()),
        ({}, "Survey of May\n\n", ()),
        ({"header": False}, "", ()),
        ({"index": True}, "", ()),
        ({"sep": "|"}, "1|2|3|4|5\n", ("--sep", "|", "--skip", 1, "--header", "--format", "csv")),
    ],
)
def test_tables_as_people_save_them(tmp_path, options, above, flags):
    path = tmp_path / "variant.csv"
    measurements().to_csv(path, **{"index": False, **options})
    path.write_bytes(above.encode() + path.read_bytes())
    result = facts("pca", path, "-k", "all", *flags)
    assert result["n_samples"] == 200
    assert result["explained_variance"] == pytest.approx(np.linalg.eigvalsh(measurements().cov())[::-1])


@pytest.mark.parametrize("name", ["r.tsv", "r.csv.gz", "r.jsonl", "r.parquet", "folders"])
def test_reviews_in_other_formats(tmp_path, name):
    frame = pd.read_csv(REVIEWS)
    if name == "folders":
        for row in frame.itertuples():
            (tmp_path / name / row.topic).mkdir(parents=True, exist_ok=True)
            (tmp_path / name / row.topic / f"{row.id}.txt").write_text(row.text)
    elif name == "r.jsonl":
        frame.to_json(name, orient="records", lines=True)
    elif name == "r.parquet":
        frame.to_parquet(name)
    else:
        saved(frame, name, sep=";" if "csv" in name else "\t", encoding="utf-16")
    result = facts("select", name, *(() if name == "folders" else WORDS), "--min-df", 4, "-k", "all")
    expected = gains(frame, min_df=4)
    assert dict(zip(result["features"], result["scores"], strict=True)) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    "command", [("select", REVIEWS, *WORDS), ("pca", "table.csv"), ("pca", "table.csv", "--target", "price")]
)
def test_show_repeats_the_report_and_plots(tmp_path, table, command):
    fitted = run(*command, "-o", "m", "--top", 2, "--plot", "fit.png")
    assert fitted.code == 0
    assert run("show", "m", "--top", 2, "--plot", "show.svg") == fitted
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
    assert "<svg" in (tmp_path / "show.svg").read_text()


def test_merge_equals_one_fit():
    frame = pd.read_csv(REVIEWS)
    for name, half in {"a": frame[:25], "b": frame[25:]}.items():
        facts("select", saved(half, f"{name}.csv"), *WORDS, "--min-df", 2, "-o", name)
        facts("select", f"{name}.csv", *WORDS, "-k", "cv", "--cv", 2, "-o", f"{name}.cv")
    assert "with -k" in refusal(2, "merge", "a.cv", "b.cv", "-o", "both")
    assert facts("merge", "a.cv", "b.cv", "-k", "all", "-o", "both")["k"] == len(gains(frame))
    result = facts("merge", "a", "b", "-o", "both", "-k", "all")
    expected = gains(frame, min_df=2)
    assert dict(zip(result["features"], result["scores"], strict=True)) == pytest.approx(expected, abs=1e-12)
    assert facts("merge", "both", "-k", 3, "-o", "fewer")["features"] == result["features"][:3]
    assert facts("merge", "a.cv", "-k", 3, "-o", "fewer")["k"] == 3


def test_merge_of_tables():
    frame = measurements()
    for name, half in {"a": frame[:70], "b": frame[70:]}.items():
        facts("pca", saved(half, f"{name}.csv"), "-k", 1, "-o", f"{name}.pca")
        facts("pca", f"{name}.csv", "--target", "price", "-o", f"{name}.pcr")
    variances = facts("merge", "a.pca", "b.pca", "-k", "all", "-o", "m")["explained_variance"]
    assert variances == pytest.approx(np.linalg.eigvalsh(frame.cov())[::-1])
    line = LinearRegression().fit(frame[list("abcd")], frame.price)
    assert facts("merge", "a.pcr", "b.pcr", "-k", 4, "-o", "m")["coefficients"] == pytest.approx(line.coef_)
    assert facts("merge", "a.pcr", "-k", 1, "-o", "m")["k"] == 1

    assert "mv next.dimred" in refusal(2, "merge", "a.pca", "b.pca", "-o", "a.pca")
    assert "twice" in refusal(2, "merge", "a.pca", "./a.pca", "-o", "m")
    assert "a.pcr cannot be merged" in refusal(2, "merge", "a.pca", "a.pcr", "-o", "m")
    facts("pca", "b.csv", "--solver", "lanczos", "-k", 1, "-o", "other")
    assert "covariance_eigh" in refusal(2, "merge", "a.pca", "other", "-o", "m")
    facts("pca", "b.csv", "--standardize", "-o", "other")
    assert "standardize" in facts("merge", "a.pca", "other", "-o", "m")["notices"][0]
    facts("pca", saved(frame.rename(columns={"price": "age"}), "c.csv"), "--target", "age", "-o", "other")
    assert "different columns" in refusal(1, "merge", "a.pcr", "other", "-k", 2, "-o", "m")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("", "COMMAND"),
        ("pca table.csv -k 1.0", "a share between"),
        ("pca table.csv -k 1 -k 2", "given twice"),
        ("pca table.csv --header --no-header", "contradicts"),
        ("pca table.csv -k cv", "--target"),
        ("pca table.csv --target price --pls -k 0.9", "a count, all or cv"),
        ("pca table.csv --confidence 0.9", "--outliers"),
        ("pca table.csv --memory lots", "2GB"),
        ("pca table.csv --ngrams 2", "--text"),
        ("pca table.csv --target price --whiten", "--whiten"),
        ("pca table.csv --columns a,prise", "'price'"),
        ("pca table.csv --sep ab", "--sep"),
        ("pca table.csv --device cuda:99", "--device"),
        ("pca table.csv --workers 2 --scheduler 127.0.0.1:1", "not allowed"),
        ("pca table.csv --scheduler tcp://127.0.0.1:port", "tcp://head:8786"),
        ("pca absent.csv", "absent.csv"),
        ("pca reviews.csv --text text", "such as -k 2"),
        ("select table.csv", "--label"),
        ("select reviews.csv --label topic --text text --stop-words absent", "UTF-8 file"),
        ("show absent", "no model file"),
        ("pca table.csv -o absent/m", "no folder"),
        ("pca table.csv -o .", "not a regular file"),
        ("pca -o table.csv reviews.csv", "like a data file"),
        ("pca -o matrix.npz table.csv", "does not hold a model"),
        ("pca table.csv -o symbolic", "overwrite the input"),
        ("pca table.csv --plot hard.png", "overwrite the input"),
        ("pca table.csv --plot biplt=p.png", "biplot"),
        ("pca table.csv --plot predicted=p.png", "The plots of a PCA are scree"),
        ("pca table.csv --keep a", "--reduced"),
        ("pca table.csv --dtype float32", "--reduced"),
        ("pca table.csv --no-statistics", "-o"),
        ("pca table.csv --reduced out.npy --keep a", "no place for --keep"),
        ("pca table.csv --reduced table.csv", "overwrite the input"),
        ("pca table.csv --loadings l.npy", ".csv"),
        ("pca table.csv --reduced - --loadings -", "both name"),
        ("pca table.csv --plot p.doc", ".png"),
        ("pca table.csv -o p.png --plot ./p.png", "both name"),
        ("pca table.csv --checkpoint reviews.csv", "is a file"),
        ("select rev*.csv --label topic --text text --scores reviews.csv", "overwrite the input"),
        ("select reviews.csv --label topic --text text --stop-words table.csv --scores table.csv", "overwrite"),
    ],
)
def test_bad_usage_is_refused_before_fitting(tmp_path, table, monkeypatch, command, cause):
    shutil.copy(REVIEWS, ".")
    np.savez("matrix.npz", X=np.eye(2))
    os.symlink(table, "symbolic")
    os.link(table, "hard.png")
    for kind in (dimred_gpu.PCA, dimred_gpu.PCRegression, dimred_gpu.FeatureSelector):
        monkeypatch.setattr(kind, "fit", None)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert cause in refusal(2, *command.split())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_bad_data(table):
    frame = measurements().astype(object)
    frame.loc[120, "b"] = "12..5"
    message = refusal(1, "pca", saved(frame, "bad.csv"), "-o", "m")
    assert all(part in message for part in ("bad.csv", "122", "'b'"))
    assert not os.path.exists("m")
    assert "not a dimred model" in refusal(1, "show", table)


@pytest.mark.parametrize(
    ("error", "code", "words"),
    [
        (MemoryError(), 1, "--memory"),
        (ModuleNotFoundError("No module named 'duckdb'"), 2, "pip install"),
        (KeyboardInterrupt(), 130, "interrupted"),
        (ZeroDivisionError("two\nlines"), 1, "ZeroDivisionError"),
    ],
)
def test_any_failure_is_one_line(table, monkeypatch, error, code, words):
    def fail(args):
        raise error

    monkeypatch.delenv("DIMRED_TRACEBACK", raising=False)
    monkeypatch.setattr(fitting, "pca", fail)
    result = run("pca", table)
    assert (result.code, result.out, result.err.count("\n")) == (code, "", 1)
    assert words in result.err


@pytest.mark.parametrize(
    ("option", "typed", "dest"),
    [
        (Option("missing", "mean"), "--missing mean", "missing"),
        (Option("header", True), "--header", "header"),
        (Option("header", False), "--no-header", "header"),
        (Option("svd_solver", "full"), "--solver full", "solver"),
        (Option("sep", ";"), "--sep ';'", "sep"),
        (Option("quote", ""), "--quote ''", "quote"),
        (Option("label", "-x"), "--label=-x", "label"),
        (Option("ngram_range", (2, 3)), "--ngrams 2-3", "ngrams"),
        (Option("columns", ["a b", "c,d"]), """--columns 'a b,"c,d"'""", "columns"),
    ],
)
def test_an_option_is_spelled_as_a_shell_reads_it_back(option, typed, dest):
    assert in_flags(DataError("Pass ", option, "."), None) == f"Pass {typed}."
    assert getattr(arguments.parse(["pca", "file", *shlex.split(typed)]), dest) == option.value


@pytest.mark.parametrize("name", arguments.COMMANDS)
def test_no_repeated_flag_loses_its_first_value(name):
    start = [name, "a", *["b"] * (name == "apply")]
    candidates = ["1", "2", "0.5", "cpu", "cuda", "1GB", "2GB", "a:1", "a:2", "a.png", "b.png"]
    for flag in (flag for flags in arguments.COMMANDS[name].groups.values() for flag in flags if flag.metavar):
        output = ["-o", "out"] * (name in ("apply", "merge") and flag.dest != "output")

        def parsed(*texts, flag=flag, output=output):
            with suppress(SystemExit):
                return getattr(
                    arguments.parse([*start, *output, *(f"{flag.name}={text}" for text in texts)]), flag.dest
                )

        valid = [text for text in flag.choices or candidates if parsed(text) is not None]
        first, last = parsed(valid[0]), parsed(valid[-1])
        expected = first + last if isinstance(first, list) else first if first == last else None
        assert parsed(valid[0], valid[-1]) == expected, flag.name


def test_a_model_without_statistics_is_smaller_and_applies_alike():
    saved(pd.DataFrame(np.random.default_rng(0).normal(size=(300, 60))).add_prefix("c"), "wide.csv")
    for name, flags in {"whole": (), "small": ("--no-statistics",)}.items():
        facts("pca", "wide.csv", "-k", 2, "-o", name, *flags)
        facts("apply", name, "wide.csv", "-o", f"{name}.npy")
    assert os.path.getsize("whole") - os.path.getsize("small") > 8 * 60 * 59 / 2 * 0.9
    np.testing.assert_array_equal(np.load("small.npy"), np.load("whole.npy"))
    assert "small cannot be merged" in refusal(2, "merge", "whole", "small", "-o", "both")


def test_names_cannot_drive_the_terminal():
    frame = measurements().rename(columns={"a": "a\x1b[2J\u202e"}).assign(**{"n\x07": "word"})
    frame.to_parquet("t.parquet")
    code, out, err = run("pca", "t.parquet")
    assert code == 0
    assert r"a\x1b[2J\u202e" in out
    assert err.startswith("dimred: note: Left out")
    assert (out + err).replace("\n", "").isprintable()
    assert run("pca", "t.parquet", "--quiet") == (0, "", "")


@pytest.mark.parametrize("quiet", [False, True])
def test_progress_shows_on_a_terminal(table, monkeypatch, capsys, quiet):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    assert main(["pca", table, "--json", *["--quiet"] * quiet]) == 0
    assert ("%|" in sys.stderr.getvalue()) != quiet
    assert json.loads(capsys.readouterr().out)["n_samples"] == 200


def test_help_lists_the_librarys_choices():
    assert all(name in run("select", "--help").out for name in (*CRITERIA, *dimred_gpu.io.FORMATS))
    assert "gram_eigh" in run("pca", "--help").out


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from dimred_gpu._cli import main\n"
        "for command in ([], ['apply'], ['merge'], ['show']):\n"
        "    assert main([*command, '--help']) == 0\n"
        "assert main(['--version']) == 0 and not {'numpy', 'pyarrow', 'sklearn'} & sys.modules.keys()"
    )
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert out.count("usage: dimred") == 4
    assert out.endswith(f"dimred {dimred_gpu.__version__}\n")


def test_a_job_on_a_table_loads_no_library_that_it_does_not_use(table):
    script = "import sys; from dimred_gpu._cli import main; assert main() == 0; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, "pca", table, "-q", "-o", "m"], capture_output=True, text=True, check=True
    )
    assert not {"pandas", "numba", "matplotlib", "dask", "scipy.stats"} & set(done.stdout.split())


def test_a_deferred_library_works_when_it_is_needed(table):
    command = [*COMMAND, "pca", table, "--target", "price", "--shuffle", "--json"]  # its splitter needs scipy.stats
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["cv_errors"] == pytest.approx(facts(*command[len(COMMAND) : -1])["cv_errors"])


def test_closed_pipe_is_quiet(table):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "pca", table, "-o", "m"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")
    assert facts("show", "m")["n_samples"] == 200
