"""Two texts as HTML, with every difference marked and what is equal folded."""

from __future__ import annotations

from markupsafe import Markup, escape

from tracemask._report.differences import folded, stretches
from tracemask._report.wording import printable


def diffed(before: str, after: str) -> tuple[Markup, Markup, int]:
    """Return each text's markup, and the number of differences."""
    left, right, count = [], [], 0
    for each in stretches(printable(before), printable(after)):
        if each.is_equal:
            start, note, end = folded(each.old)
            was = now = escape(start) + _wrapped('<span class="fold">{}</span>', note) + end
        else:
            was, now = _wrapped("<del>{}</del>", each.old), _wrapped("<ins>{}</ins>", each.new)
            count += 1
        left.append(was)
        right.append(now)
    return Markup("").join(left), Markup("").join(right), count


def _wrapped(element: str, text: str) -> Markup:
    return Markup(element).format(text) if text else Markup("")
