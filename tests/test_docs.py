"""The examples in the docstrings and in the manual run, and the manual's links lead somewhere."""

import doctest
import inspect
import re
from pathlib import Path

import pytest

import dimred_gpu

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
NAMES = [*dimred_gpu.__all__, "io.read", "io.write", "plot"]


def public_calls(name):
    """The object itself, or a module's functions; and a class's own public methods."""
    value = dimred_gpu
    for part in name.split("."):
        value = getattr(value, part)
    if inspect.ismodule(value):
        return [getattr(value, member) for member in value.__all__]
    methods = inspect.getmembers(value, inspect.isfunction) if inspect.isclass(value) else []
    ours = [method for member, method in methods if method.__module__.startswith("dimred_gpu") and member[0] != "_"]
    return [value, *ours]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")


@pytest.mark.parametrize("name", NAMES)
def test_docstrings_name_every_parameter_and_their_examples_hold(name):
    for call in public_calls(name):
        text = inspect.getdoc(call) or ""
        assert text, call
        if inspect.isclass(call) and issubclass(call, BaseException):
            continue
        parameters = set() if call is dimred_gpu.Dataset else set(inspect.signature(call).parameters) - {"self"}
        listed = re.findall(r"\w+", text.partition("Parameters\n---")[2])
        assert parameters <= set(listed), call
        assert ">>>" in text or not inspect.isclass(call), call
        example = doctest.DocTestParser().get_doctest(text, {}, call.__qualname__, None, 0)
        doctest.DebugRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example)  # raises at the first that fails


def examples_of(page):
    return re.findall(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.filterwarnings("ignore::dimred_gpu.Notice")
@pytest.mark.parametrize("page", [page for page in PAGES if examples_of(page)], ids=lambda page: page.name)
def test_the_manuals_examples_run(page):
    names = {"__name__": "example"}
    for example in examples_of(page):
        assert not re.search(r"://|Client\([\"')]|fetch_", example), (
            "It needs a network. Put <!-- not run --> before it."
        )
        exec(compile(example, str(page), "exec"), names)
    assert len(names) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "x", page.read_text(encoding="utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings], path
