"""The manual's snippets run as they are written, and its links lead somewhere."""

import os
import re
import tomllib
from pathlib import Path

import pytest
from docs_kit import PAGES, blocks, pages_with
from kit import ROOT, command

import tracemask
from tracemask._cli import config

_RUN_AS_FILES = ("adapters.md", "tutorial.md", "verify.md")


@pytest.mark.parametrize("page", [p for p in pages_with("python") if p not in _RUN_AS_FILES])
def test_a_pages_snippets_bear_out_their_own_assertions(page):
    snippets = blocks(page, "python")
    assert "\nassert " in snippets[-1]

    names = {"__name__": "example"}
    for snippet in snippets:
        exec(snippet, names)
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

    done = command("prove", "relay", "--fresh")

    assert (done.returncode, done.stdout.split()[-5:-2]) == (0, ["relay", "passed", "1"])


@pytest.mark.parametrize("page", ["options.md", "answers.md"])
def test_the_settings_are_valid(page):
    Path("pyproject.toml").write_text(*blocks(page, "toml"))

    assert config.load() != config.Config()


def test_every_link_leads_somewhere():
    for page in PAGES.values():
        for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            text = (page.parent / (file or page.name)).read_text(errors="replace")
            headings = [
                re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-")
                for h in re.findall(r"^#+ (.*)", text, re.M)
            ]
            assert not heading or heading in headings, (page.name, file, heading)


def test_every_page_is_listed_and_every_mention_of_one_holds():
    listed = set(re.findall(r"docs/([\w-]+\.md)", PAGES["README.md"].read_text()))
    assert listed == PAGES.keys() - {"README.md"}
    for folder in ("tracemask", "integrations", "collector", "bite_proofs"):
        for file in (ROOT / folder).rglob("*.py"):
            assert set(re.findall(r"docs/([\w-]+\.md)", file.read_text())) <= listed, file
