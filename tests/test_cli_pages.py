"""The manual's commands exist, and its worked examples print what it shows."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from test_cli_support import run

from dimred_gpu._cli import arguments

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.filterwarnings("ignore::dimred_gpu.Notice")
@pytest.mark.parametrize(("page", "data", "name"), [
    ("cars.md", "cars/cars2.csv", "cars.csv"), ("spectra.md", "tables/gasoline.csv", "gasoline.csv")
])  # fmt: skip
def test_worked_examples(data_dir, tmp_path, monkeypatch, page, data, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    shutil.copy(data_dir / data, name)
    names = {}
    for language, block in re.findall(
        r"^```(console|python)\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.M | re.S
    ):
        if language == "python":
            exec(block, names)
        for session in block.replace("\\\n", "").split("$ dimred ")[1:]:
            command, _, shown = session.partition("\n")
            code, out, err = run(*shlex.split(command))
            assert code == 0, err
            assert re.fullmatch(".*".join(map(re.escape, re.split(r"\.\.\.\n?", shown))), err + out, re.S), err + out
    assert "model" in names


def test_every_command_in_the_manual_is_parsed():
    text = "".join(page.read_text("utf-8") for page in [*DOCS.glob("*.md"), DOCS.parent / "README.md"])
    commands = re.findall(r"^dimred ([^\n#&|>]*)", text.replace("\\\n", ""), re.M)
    assert len(commands) > 5
    for command in commands:
        assert arguments.parse(shlex.split(command)).command in arguments.COMMANDS


def test_every_flag_is_on_the_commands_page():
    named = set(re.findall(r"`(--?[a-z-]+)", (DOCS / "command-line.md").read_text("utf-8")))
    assert named == {flag.short if flag.dest == "output" else flag.name for flag in arguments.FLAGS}
