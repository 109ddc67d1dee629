"""The examples in the docs are run as they are written."""

import os
import re
import shlex
import tomllib
from pathlib import Path

import pytest
import typer
from kit import ROOT, command

from tracemask._cli import config
from tracemask._cli.commands import app

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


@pytest.mark.parametrize("page", ["getting-started.md", "findings.md", "checks.md", "modes.md"])
def test_an_example_bears_out_its_own_assertions(page):
    [example] = blocks(page, "python")
    assert "\nassert " in example

    exec(example, {"__name__": "example"})


def commands():
    for page in PAGES:
        for block in re.findall(r"```(?:sh|yaml)\n(.*?)```", page.read_text(), re.S):
            lines = block.replace("\\\n", " ")
            for line in re.findall(r"^[\s-]*(?:run: )?(?:\w+=\S+ )*tracemask (.*)", lines, re.M):
                yield shlex.split(re.split(r" [&|>]", line)[0], comments=True)


def test_every_command_in_the_docs_parses_and_its_examples_exist():
    lines = list(commands())
    for words in lines:
        found = typer.main.get_command(app)
        while words and words[0] in getattr(found, "commands", ()):
            found, words = found.commands[words[0]], words[1:]
        found.make_context("tracemask", list(words))
        for word in words:
            assert not word.startswith("examples/") or (ROOT / word.partition(":")[0]).exists()
    assert len(lines) > 25


def test_the_example_adapter_passes_its_proof(monkeypatch):
    for source in blocks("adapters.md", "python"):
        Path(source.split()[1]).write_text(source)
    groups = tomllib.loads(*blocks("adapters.md", "toml"))["project"]["entry-points"]
    Path("relay-1.dist-info").mkdir()
    Path("relay-1.dist-info/METADATA").write_text("Name: relay\nVersion: 1\n")
    entries = (f"[{group}]\nrelay = {named['relay']}\n" for group, named in groups.items())
    Path("relay-1.dist-info/entry_points.txt").write_text("".join(entries))
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()), prepend=os.pathsep)

    done = command("prove", "relay")

    assert (done.returncode, done.stdout.split()[-5:-2]) == (0, ["relay", "passed", "1"])


@pytest.mark.parametrize("page", ["options.md", "quality.md"])
def test_the_settings_are_valid(page):
    Path("pyproject.toml").write_text(*blocks(page, "toml"))

    assert config.load() != config.Config()


def test_every_link_leads_somewhere():
    for page in PAGES:
        for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            text = (page.parent / (file or page.name)).read_text(errors="replace")
            headings = [
                h.lower().replace(" ", "-").replace("'", "")
                for h in re.findall(r"^#+ (.*)", text, re.M)
            ]
            assert not heading or heading in headings, (page.name, file, heading)
