"""The commands and their options."""

from __future__ import annotations

import argparse
import csv
import re
from collections.abc import Callable
from typing import Any, NoReturn

from .. import __version__
from .._errors import ParameterError
from .._memory import parse_size
from .terminal import safe

# Repeated from the library, which takes a second to import. A test holds the two together.
FORMATS = ("csv", "tsv", "jsonl", "parquet", "svmlight", "mtx", "uci", "npy", "npz", "folders")
CRITERIA = (
    "impurity", "information_gain", "posterior_variance", "chi_square", "gain_ratio", "bi_normal_separation",
    "document_frequency",
)  # fmt: skip

_EXAMPLES = """examples:
  dimred select reviews.csv --label topic --text text -k 2000 -o words.dimred
  dimred pca 'days/*.parquet' --standardize -o pca.dimred --plot scree.png
  dimred apply words.dimred new.csv -o reduced.parquet --keep id

exit codes: 0 done, 1 bad data or a failed write, 2 bad usage, 130 interrupted"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"dimred: error: {safe(message)}. See '{self.prog} --help'.\n")


def parser() -> argparse.ArgumentParser:
    description = "Principal components and word selection, from files to a model and reduced data."
    root = _Parser(prog="dimred", description=description, epilog=_EXAMPLES)
    root.add_argument("--version", action="version", version=f"dimred {__version__}")
    commands = root.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, add_options, usage, purpose in (
        ("select", _select, "FILES... --label COL [--text COL]", "rank words or columns by what they say of a class"),
        ("pca", _pca, "FILES...", "find principal components, or regress a target on them"),
        ("apply", _apply, "MODEL FILES... -o FILE", "reduce files with a model, one output row for each input row"),
        ("merge", _merge, "MODELS... -o MODEL", "join models into the model of all their rows, or change k"),
        ("show", _show, "MODEL", "describe a saved model"),
    ):
        command = commands.add_parser(
            name, help=purpose, description=f"{purpose.capitalize()}.", usage=f"%(prog)s {usage} [options]"
        )
        command.set_defaults(output=None, scores=None, plot=None)
        add_options(command)
        add = command.add_argument_group("printing").add_argument
        if name != "apply":
            add("--top", type=_count, default=10, metavar="N", help="rows of the printed table (default: 10)")
        add("--json", action="store_true", help="print one JSON object in place of the table")
        add("-q", "--quiet", action="store_true", help="print no progress, notices or table")
    return root


def _select(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--label", metavar="COL", help="the classes; for a matrix, a file of them. svmlight and folders bring theirs")
    kinds = "a count, a share of the summed score, all, knee or cv"
    add("-k", type=_k("all", "knee", "cv"), default=0.8, help=f"how many to keep: {kinds} (default: 0.8)")
    criteria = f"{', '.join(CRITERIA)} (default: impurity)"
    add("--criterion", choices=CRITERIA, type=_underscored, default="impurity", metavar="NAME", help=criteria)
    add("--alpha", type=float, metavar="A", help="what posterior_variance adds to every count (default: 1)")
    add("--threshold", type=_threshold, metavar="T", help="count a value as present above T, a number or 'mean'")
    add("--class-weight", choices=["balanced"], help="score as if all classes were of one size")
    add("--per-class", choices=["max", "round_robin"], type=_underscored, help="score each class against the rest")
    _fitting(command, scores=True)


def _pca(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    kinds = "a count, a share of the variance, all, knee, mle or cv"
    defaults = "default: 0.95, or cv with --target; text and sparse input have none"
    add("-k", type=_k("all", "knee", "mle", "cv"), help=f"components: {kinds} ({defaults})")
    add("--standardize", action="store_true", help="divide each column by its standard deviation")
    add("--whiten", action="store_true", help="give every output unit variance")
    add("--solver", choices=["auto", "covariance_eigh", "gram_eigh", "lanczos", "full"], metavar="NAME",
        help="auto (default), covariance_eigh (can always be merged), gram_eigh, lanczos or full")  # fmt: skip
    either = command.add_mutually_exclusive_group().add_argument
    either("--label", metavar="COL", help="a column that is no feature, and that apply carries along")
    either("--target", metavar="COL", help="regress this column on the components")
    add("--rule", choices=["best", "one_se"], type=_underscored,
        help="with -k cv: the least error (default), or the smallest k within one standard error of it")  # fmt: skip
    _fitting(command, scores=False)


def _fitting(command: argparse.ArgumentParser, scores: bool) -> None:
    command.add_argument("--cv", type=_count, metavar="N", help="with -k cv: the number of folds (default: 5)")
    command.add_argument("-o", "--output", metavar="MODEL", help="save the model")
    _describing(command, scores)
    _reading(command)
    add = command.add_argument_group("words").add_argument
    add("--min-df", type=_documents, metavar="N", help="leave out what occurs in fewer rows; for text, also a share")
    add("--max-df", type=_documents, metavar="N", help="leave out words that occur in more rows, a count or a share")
    add("--ngrams", type=_ngrams, metavar="N", help="count runs of 1 to N words, or of M to N for 'M-N'")
    add("--stop-words", metavar="LIST", help="words to take out: 'english', or a UTF-8 file of them")
    _running(command)


def _apply(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help="a saved model")
    add("-o", "--output", required=True, metavar="FILE", help="ends in .parquet, .csv, .tsv, .npy, .npz or .svm")
    add("--keep", type=_columns, action="extend", metavar="COLS", help="columns to carry along, as in id,date")
    either = command.add_mutually_exclusive_group().add_argument
    either("--label", metavar="COL", help="the label to carry along (default: the model's, if the files have it)")
    either("--no-label", action="store_true", help="carry no label along")
    _reading(command)
    _running(command)


def _merge(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("models", nargs="+", metavar="MODELS", help="saved models of one kind; the first one's options hold")
    add("-o", "--output", required=True, metavar="MODEL", help="the merged model, which is none of the inputs")
    add("-k", type=_k("all", "knee", "mle"), help="a count, a share, all, knee or mle (default: the first model's)")
    _describing(command, scores=True)


def _show(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help="a saved model")
    _describing(command, scores=True)


def _describing(command: argparse.ArgumentParser, scores: bool) -> None:
    if scores:
        command.add_argument("--scores", metavar="FILE", help="write every feature's score to .csv, .tsv or .parquet")
    command.add_argument("--plot", metavar="FILE", help="draw the result to .png, .svg or .pdf")


def _reading(command: argparse.ArgumentParser) -> None:
    command.add_argument("files", nargs="+", metavar="FILES", help="files, quoted patterns or folders")
    about = "A column is a name or, in a file with no header, a position from 1."
    group = command.add_argument_group("reading", about)
    add = group.add_argument
    either = group.add_mutually_exclusive_group().add_argument
    either("--text", metavar="COL", help="documents, whose words are the features")
    either("--columns", type=_columns, action="extend", metavar="COLS", help="the features, as in height,weight")
    add("--missing", choices=["drop", "mean", "error"], default="drop", help="for incomplete rows (default: drop)")
    add("--label-type", choices=["number", "text"], help="overrule what the first labels suggest")
    add("--format", choices=FORMATS, metavar="NAME", help=", ".join(FORMATS))
    add("--sep", metavar="CHAR", help="the separator, such as ';' or tab")
    add("--decimal", choices=[".", ","], metavar="CHAR", help="the decimal mark")
    add("--quote", metavar="CHAR", help="the quote character, or '' for none")
    add("--encoding", metavar="NAME", help="such as utf-8 or cp1252")
    add("--skip", type=int, metavar="N", help="lines above the table")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row holds names")
    add("--transpose", action="store_true", help="the observations are the file's columns")


def _running(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("running")
    add = group.add_argument
    add("--device", type=_device, default="auto", metavar="NAME", help="auto (default), cpu, cuda or cuda:N")
    add("--memory", type=_size, metavar="SIZE", help="working memory, such as 2GB, shared among --workers")
    add("--checkpoint", metavar="DIR", help="keep progress here, so that the same command resumes after a kill")
    either = group.add_mutually_exclusive_group().add_argument
    either("--workers", type=_count, metavar="N", help="start N one-thread processes on this machine")
    either("--scheduler", type=_address, metavar="ADDRESS", help="use a running Dask cluster, such as tcp://head:8786")


def _refuse(text: str, expected: str) -> NoReturn:
    raise argparse.ArgumentTypeError(f"expected {expected}, not {text!r}")


def _count(text: str) -> int:
    return int(text) if text.isdecimal() and int(text) else _refuse(text, "a count from 1")


def _amount(text: str) -> int | float | None:
    """A count from 1, or a share such as 0.9 or 90%. 1.0 is neither, as it could mean either."""
    if text.isdecimal():
        return int(text) or None
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return None
    return share if 0 < share < 1 else None


def _k(*names: str) -> Callable[[str], int | float | str]:
    expected = f"a count from 1, a share between 0 and 1, or one of {', '.join(names)}"
    return lambda text: text if text in names else _amount(text) or _refuse(text, expected)


def _documents(text: str) -> int | float:
    return _amount(text) or _refuse(text, "a count from 1 or a share between 0 and 1")


def _threshold(text: str) -> float | str:
    try:
        return text if text == "mean" else float(text)
    except ValueError:
        _refuse(text, "a number or 'mean'")


def _ngrams(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(?:(\d+)[-,])?(\d+)", text)
    shortest, longest = (int(match[1] or 1), int(match[2])) if match else (0, 0)
    return (
        (shortest, longest) if 1 <= shortest <= longest else _refuse(text, "a length such as 2, or a range such as 2-3")
    )


def _columns(text: str) -> list[str]:
    names = next(csv.reader([text.replace("\n", ",")], skipinitialspace=True))
    return names if names and all(names) else _refuse(text, "names with commas between them")


def _device(text: str) -> str:
    return text if re.fullmatch(r"auto|cpu|cuda(:\d+)?", text) else _refuse(text, "auto, cpu, cuda or cuda:N")


def _address(text: str) -> str:
    match = re.fullmatch(r"(?:(?:tcp|tls|wss?|ucxx?)://)?(?:[\w.-]+|\[[\w:.%]+\]):(\d{1,5})", text)
    return text if match and 0 < int(match[1]) < 2**16 else _refuse(text, "an address such as tcp://head:8786")


def _size(text: str) -> int:
    try:
        size = parse_size(text) or 0
    except ParameterError:
        size = 0
    return size if size >= 10**6 else _refuse(text, "a size of 1MB or more, such as 2GB")


def _underscored(text: str) -> str:
    return text.replace("-", "_")
