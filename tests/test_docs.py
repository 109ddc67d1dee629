"""The examples in the docs are run as they are written."""

import os
import re
import tomllib
from pathlib import Path

import pytest
from kit import ROOT, command

from tracemask._cli import config

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def test_getting_started():
    [example] = blocks("getting-started.md", "python")
    names = {"__name__": "example"}

    exec(example, names)

    assert names["report"].removable == ["critic"]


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
            text = (page.parent / (file or page.name)).read_text()
            headings = [h.lower().replace(" ", "-") for h in re.findall(r"^#+ (.*)", text, re.M)]
            assert not heading or heading in headings, (page.name, file, heading)
