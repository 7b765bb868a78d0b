"""The commands and their flags. Each group of flags goes as keyword arguments to one call of the library."""

from __future__ import annotations

import argparse
import re
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

from .. import __version__
from .._errors import Option
from ..io._formats import FORMATS, WRITERS
from . import values
from .flags import Flag, NamesIn, as_typed, choice, switch
from .terminal import safe


class Plot(NamedTuple):
    function: str
    models: Sequence[str]
    shows_rows: bool = False
    names_features: bool = False
    is_per_target: bool = False


_REGRESSIONS = ("PCRegression", "PLSRegression")
PLOTS = {
    "scree": Plot("scree", ("PCA", "PCRegression")),
    "loadings": Plot("loadings", ("PCA", *_REGRESSIONS), names_features=True),
    "biplot": Plot("biplot", ("PCA", "PCRegression"), shows_rows=True, names_features=True),
    "outliers": Plot("outliers", ("PCA", "PCRegression"), shows_rows=True),
    "coefficients": Plot("coefficients", _REGRESSIONS, names_features=True, is_per_target=True),
    "predicted": Plot("predicted", _REGRESSIONS, shows_rows=True, is_per_target=True),
    "cv": Plot("cv_curve", ("FeatureSelector", *_REGRESSIONS), is_per_target=True),
    "scores": Plot("scores", ("FeatureSelector",), names_features=True),
}

CONFIDENCE = 0.95

# fmt: off
# For `io.read`.
READING = (
    Flag("--text", "COL", "documents, whose words are the features"),
    Flag("--columns", "COLS", "the features (default: the vectors, or all numbers but identifiers)", values.names),
    Flag("--exclude", "COLS", "columns that are no features", values.names),
    Flag("--categorical", "COLS", "columns that give a feature for each value; 'all' for all text", values.names),
    Flag("--na-values", "MARKS", "more marks for a missing cell, as in ..,-200", values.names),
    choice("--missing", ["drop", "mean", "error"], "what to do about incomplete rows (default: drop)"),
    choice("--label-type", ["number", "text"], "overrule what the first labels suggest"),
    choice("--format", FORMATS, "overrule the files' names: %(choices)s"),
    Flag("--sheet", "NAME", "a workbook's sheet, or its position from 1"),
    Flag("--sep", "CHAR", "the separator, such as ';' or tab"),
    Flag("--decimal", "CHAR", "the decimal mark", choices=[".", ","]),
    Flag("--quote", "CHAR", "the quote character, or '' for none"),
    Flag("--encoding", "NAME", "such as utf-8 or cp1252"),
    Flag("--skip", "N", "lines above the table", int),
    Flag("--footer", "N", "lines below the table", int),
    Flag("--header-rows", "N", "the height of a header with units or descriptions under its names", values.count),
    switch("--header", "the first row holds names"),
    switch("--no-header", "the first row holds data", "header", False),
    switch("--transpose", "the observations are the file's columns"),
)

FOLDS = (
    Flag("--groups", "COL", "rows that share a value here, such as scans of one sample, stay in one fold"),
    switch("--shuffle", "deal the rows into folds at random, not in order"),
)

# For `BagOfWords`.
MIN_DF = Flag("--min-df", "N", "leave out what occurs in fewer rows; for text, also a share", values.count_or_share)
WORDS = (
    MIN_DF,
    Flag("--max-df", "N", "leave out words that occur in more rows, a count or a share", values.count_or_share),
    Flag("--max-features", "N", "keep only the N most frequent words", values.count),
    Flag("--hash", "N", "hash the words into N columns, and keep no vocabulary", values.count, keyword="n_features"),
    Flag("--ngrams", "N", "runs of 1 to N words or characters, or of M-N", values.ngrams, keyword="ngram_range"),
    Flag("--stop-words", "LIST", "words to take out: 'english', or a UTF-8 file of them"),
    Flag("--token-pattern", "REGEX", "what a word is, in place of the rules for any language"),
    choice("--analyzer", ["word", "char", "char_wb"], "count words (default), characters, or characters within words"),
    choice("--strip-accents", ["unicode", "ascii"], "take accents off letters; ascii also drops all other scripts"),
)
TFIDF = (
    switch("--counts", "use the counts of words, not their tf-idf weights", "tfidf", False),
    switch("--sublinear-tf", "in tf-idf, use 1 + log(count)"),
)

# For the estimators.
CV = Flag("--cv", "N", "the number of folds (default: 5)", values.count)
NO_CV = switch("--no-cv", "with a given -k, save the time of cross-validation", "cross_validate", False)
ALPHA = Flag("--alpha", "A", "what posterior_variance adds to every count (default: 1)", float)
SELECTOR = (
    Flag("-k", "K", "how many to keep: a count, a share of the summed score, all, knee or cv (default: 0.8)",
         values.k_or("all", "knee", "cv")),
    choice("--criterion", NamesIn("_selection.criteria", "CRITERIA"), "%(choices)s (default: impurity, or "
           "variance_reduction with --target)"),
    ALPHA,
    Flag("--threshold", "T", "where to split every column: a number, mean, best or nonzero (default: measurements at "
         "their best split, and counts at nonzero)", values.threshold),
    choice("--class-weight", ["balanced"], "score as if all classes were of one size"),
    choice("--per-class", ["max", "round_robin"], "score each class against the rest"),
    CV,
)
COMPONENTS = (
    Flag("-k", "K", "components: a count, a share of the variance, all, knee, mle or cv (default: 0.95, or cv with "
         "--target; text and sparse input have none)", values.k_or("all", "knee", "mle", "cv"), keyword="n_components"),
    switch("--standardize", "divide each column by its standard deviation"),
)
PCA = (
    switch("--no-center", "do not subtract the mean, as in truncated SVD", "center", False),
    switch("--normalize", "give every output row a length of one"),
    switch("--whiten", "give every output unit variance"),
    choice("--solver", NamesIn("_solvers.routes", "SOLVERS", first=("auto",)),
           "%(choices)s; covariance_eigh can always be merged", "svd_solver"),
    Flag("--tol", "T", "the relative residual at which lanczos stops", float),
)
RULE = choice("--rule", ["best", "one_se"], "the k of least error (default), or the smallest within a standard error")
VALIDATING = (CV, RULE, Flag("--max-components", "N", "the largest k that is tried", values.count))

# For the command itself.
_LABEL = Flag("--label", "COL", "a column that is no feature, and that apply carries along")
_TARGET = Flag("--target", "COLS", "regress these columns on the components", values.names)
PLS = switch("--pls", "use partial least squares, whose components are chosen to predict the target")
NO_STATISTICS = switch("--no-statistics", "save a small model, which cannot be merged", "statistics", False)
_MODEL_FILE = (Flag("--output", "MODEL", "save the model", short="-o"), NO_STATISTICS)
_SCORES = Flag("--scores", "FILE", "write every feature's score to .csv, .tsv, .jsonl or .parquet")
_LOADINGS = Flag("--loadings", "FILE", "write every feature's signed loadings or coefficients to such a table")
_PLOT = Flag("--plot", "[KIND=]FILE", f"draw to .png, .svg or .pdf; may be repeated. KIND is {', '.join(PLOTS)}",
             values.plot(PLOTS))
_ROWS = "a file such as out.parquet, a folder/ for a file per input, a URL, or - for standard output"
KEEP = Flag("--keep", "COLS", "columns to carry along, as in id,date; the first names the rows in plots", values.names)
WRITING_ROWS = (
    choice("--output-format", WRITERS, "overrule the output's name: %(choices)s"),
    choice("--dtype", ["float16", "float32", "float64"], "the type of the reduced values"),
    switch("--no-label", "carry no label along"),
)
OUTLIERS = switch("--outliers", "add a PCA's T² and Q for each row, and whether either is past its limit")
LIMITS = Flag("--confidence", "P", f"the share of ordinary rows within each limit (default: {CONFIDENCE})",
              values.confidence)
_REDUCED = (Flag("--reduced", "FILE", f"write the reduced rows too, to {_ROWS}"), KEEP, *WRITING_ROWS)
_RUNNING = (
    Flag("--device", "NAME", "auto (default), cpu, cuda or cuda:N", values.device),
    Flag("--memory", "SIZE", "working memory, such as 2GB, shared among --workers", values.size, keyword="max_memory"),
    Flag("--checkpoint", "DIR", "keep progress here, so that the same command resumes after a kill"),
    Flag("--workers", "N", "start N one-thread processes on this machine", values.count),
    Flag("--scheduler", "ADDRESS", "use a running Dask cluster, such as tcp://head:8786", values.address),
)
_TOP = Flag("--top", "N", "rows of the printed table (default: 10)", values.count)
_PRINTING = (
    switch("--json", "print one JSON object in place of the table"),
    switch("--quiet", "print no progress, notices or table", short="-q"),
)
_DEFAULTS = {"device": "auto", "top": 10}
_EXCLUSIVE = (("text", "columns"), ("label", "target"), ("workers", "scheduler"))


class Command(NamedTuple):
    module: str
    usage: str
    purpose: str
    groups: dict[str, Sequence[Flag]]


COMMANDS = {
    "select": Command("selecting", "FILES... --label COL [--text COL]",
                      "rank words or columns by what they say of a class or a number", {
        "ranking": (replace(_LABEL, help="the classes; for a matrix, a file of them"),
                    replace(_TARGET, metavar="COL", help="a column of numbers, in place of classes"),
                    *SELECTOR, *FOLDS),
        "writing": (*_MODEL_FILE, _SCORES, _PLOT, *_REDUCED),
        "reading": READING, "words": WORDS, "running": _RUNNING, "printing": (_TOP, *_PRINTING),
    }),
    "pca": Command("fitting", "FILES...", "find principal components, or regress a target on them", {
        "components": (*COMPONENTS, *PCA, _LABEL),
        "regression": (_TARGET, PLS, *VALIDATING, *FOLDS, NO_CV),
        "writing": (*_MODEL_FILE, _LOADINGS, _PLOT, *_REDUCED, OUTLIERS, LIMITS),
        "reading": READING, "words": (*WORDS, *TFIDF), "running": _RUNNING, "printing": (_TOP, *_PRINTING),
    }),
    "apply": Command("applying", "MODEL FILES... -o FILE",
                     "reduce files with a model, one output row for each input row", {
        "writing": (
            Flag("--output", "FILE", _ROWS, short="-o"),
            replace(_LABEL, help="the label to carry along (default: the model's, if the files have it)"),
            KEEP, *WRITING_ROWS, OUTLIERS, LIMITS, _PLOT,
        ),
        "reading": READING, "running": _RUNNING, "printing": _PRINTING,
    }),
    "merge": Command("models", "MODELS... -o MODEL", "join models into the model of all their rows, or change k", {
        "merging": (Flag("-k", "K", "a count, a share, all, knee or mle (default: the first model's)",
                         values.k_or("all", "knee", "mle")),),
        "writing": (*_MODEL_FILE, _SCORES, _LOADINGS, _PLOT),
        "printing": (_TOP, *_PRINTING),
    }),
    "show": Command("models", "MODEL", "describe a saved model", {
        "writing": (_SCORES, _LOADINGS, _PLOT), "printing": (_TOP, *_PRINTING),
    }),
}
# fmt: on
FLAGS = [flag for command in COMMANDS.values() for group in command.groups.values() for flag in group]

_POSITIONALS: dict[str, dict[str, Any]] = {
    "MODEL": {"dest": "model", "help": "a saved model"},
    "MODELS...": {"dest": "models", "nargs": "+", "help": "saved models of one kind; the first one's options hold"},
    "FILES...": {
        "dest": "files",
        "nargs": "+",
        "help": "files, quoted patterns, folders, URLs, or - for standard input",
    },
}
_ABOUT = {
    "reading": "A column is a name or, in a file with no header, a position from 1. COLS has\n"
    "commas between names, ranges such as first:last and patterns such as 'nm*'."
}
_EXAMPLES = """examples:
  dimred select reviews.csv --label topic --text text -k 2000 -o words.dimred
  dimred pca 'days/*.parquet' --standardize -o pca.dimred --plot scree.png
  dimred apply words.dimred new.csv -o reduced.parquet --keep id

exit codes: 0 done, 1 bad data or a failed write, 2 bad usage, 130 interrupted"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **options)
        self._negative_number_matcher = re.compile(r"-[\d.]")  # so that -1e3 and -200,-999 are values, not flags

    def _get_values(self, action: argparse.Action, texts: list[str]) -> Any:
        if action.option_strings and texts == ["--"]:  # as in --na-values=--, which Python before 3.13 would drop
            return self._get_value(action, "--")
        return super()._get_values(action, texts)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"dimred: error: {safe(message)}. See '{self.prog} --help'.\n")


def parse(argv: Sequence[str]) -> Namespace:
    """The flags of every command are in the result, as None where they were not given."""
    description = "Principal components and feature selection, from files to a model and reduced data."
    root = _Parser(prog="dimred", description=description, epilog=_EXAMPLES)
    root.add_argument("--version", action="version", version=f"dimred {__version__}")
    parsers = root.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (_, usage, purpose, groups) in COMMANDS.items():
        parser = parsers.add_parser(
            name, help=purpose, description=f"{purpose.capitalize()}.", usage=f"%(prog)s {usage} [options]"
        )
        for word in usage.partition(" -")[0].split():
            parser.add_argument(metavar=word.rstrip("."), **_POSITIONALS[word])
        for title, flags in groups.items():
            group = parser.add_argument_group(title, _ABOUT.get(title))
            for flag in flags:
                flag.add_to(group)

    args = root.parse_args(argv, Namespace(**{flag.dest: None for flag in FLAGS}))
    parser = parsers.choices[args.command]
    if args.output is None and " -o " in COMMANDS[args.command].usage:
        parser.error("the following arguments are required: -o/--output")
    for pair in _EXCLUSIVE:
        if all(getattr(args, name) is not None for name in pair):
            parser.error("--{} is not allowed with --{}".format(*pair).replace("_", "-"))
    vars(args).update({name: value for name, value in _DEFAULTS.items() if getattr(args, name) is None})
    inputs = {*vars(args).get("files", ()), *vars(args).get("models", ())}
    triples = zip(argv, argv[1:], argv[2:], strict=False)
    args.inputs_after = {path: word for flag, path, word in triples if flag.startswith("-") and word in inputs}
    return args


def spelling(option: Option, args: Namespace | None) -> str:
    """How the user who gave these arguments would give this option of the library."""
    if option == Option("label", False):
        return "--no-label"
    is_target = option.name == "label" and args is not None and args.target is not None
    return as_typed(replace(option, name="target") if is_target else option, FLAGS)
