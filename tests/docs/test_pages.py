"""The manual's snippets run as they are written, and its links lead somewhere."""

import os
import re
import tomllib
from pathlib import Path

import pytest
from docs_kit import PAGES, blocks, pages_with
from kit import command

import tracemask
from tracemask._cli import config

_RUN_AS_FILES = ("adapters.md", "ci.md")


@pytest.mark.parametrize("page", [p for p in pages_with("python") if p not in _RUN_AS_FILES])
def test_a_pages_snippets_bear_out_their_own_assertions(page):
    snippets = blocks(page, "python")
    assert "\nassert " in snippets[-1]

    for snippet in snippets:
        exec(snippet, {"__name__": "example"})
        tracemask.uninstrument()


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
    for page in PAGES.values():
        for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            text = (page.parent / (file or page.name)).read_text(errors="replace")
            headings = [
                h.lower().replace(" ", "-").replace("'", "")
                for h in re.findall(r"^#+ (.*)", text, re.M)
            ]
            assert not heading or heading in headings, (page.name, file, heading)
