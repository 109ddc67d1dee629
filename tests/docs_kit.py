"""Reading the manual."""

import re

from kit import ROOT

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def fenced(page):
    """Each block's language and text."""
    return re.findall(r"^```(\w+)\n(.*?)^```", PAGES[page].read_text(), re.S | re.M)


def blocks(page, language):
    return [text for own, text in fenced(page) if own == language]


def is_shown_in(excerpt, printed):
    """Each of its lines starts one that was printed, whatever the spacing."""
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    quoted = (" ".join(line.split()) for line in excerpt.splitlines())
    return all(any(line.startswith(start) for line in lines) for start in quoted)


def pages_with(language):
    return [page for page in PAGES if blocks(page, language)]
