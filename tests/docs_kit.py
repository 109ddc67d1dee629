"""Reading the manual."""

import re

from kit import ROOT

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(page, language):
    return re.findall(rf"```(?:{language})\n(.*?)```", PAGES[page].read_text(), re.S)


def pages_with(language):
    return [page for page in PAGES if blocks(page, language)]
