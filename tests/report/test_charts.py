"""Charts put their marks where their scales say, and keep their words in view."""

from datetime import UTC, datetime, timedelta
from math import inf
from pathlib import Path

import pytest

from tracemask._report.documents import Document, Intervals, Matrix, Row, Timeline, Waterfall
from tracemask._report.html.rendering import render

NAME = '"><script>alert(1)</script> and a name that is far too long to fit'
START = datetime(2026, 12, 31, 23, 50, tzinfo=UTC)
CLIPPED = """texts => texts.filter(text => {
    const [own, all] = [text, text.ownerSVGElement].map(each => each.getBoundingClientRect());
    return own.left < all.left || own.right > all.right
        || own.top < all.top || own.bottom > all.bottom;
}).map(text => text.textContent)"""


@pytest.fixture
def drawn(visit):
    def drawn(*charts):
        path = Path("charts.html").absolute()
        path.write_text(render(Document("Charts", [], [], charts=charts)), encoding="utf-8")
        return visit(path.as_uri())

    return drawn


def middle(element, side):
    box = element.bounding_box()
    return box[side] + box["width" if side == "x" else "height"] / 2


def test_marks_stand_at_their_values(drawn):
    page = drawn(
        Intervals("Rates", [Row("a", 0.4, (0.2, 1), "live", control=0.8)]),
        Waterfall("Scores", [("a", 0, 0.8), ("b", 0.8, 0.4)]),
        Timeline("Share", [(START, 0.2), (START + timedelta(minutes=20), 0.4)]),
    )
    rates, scores, share = page.locator("svg").all()

    for chart, mark, tick, side in [
        (rates, "path.mark", "40%", "x"),
        (rates, "rect.mark", "60%", "x"),
        (rates, "g .unmasked", "80%", "x"),
        (scores, ".dead .striped", "0.6", "x"),
        (scores, ".dead .end", "0.4", "x"),
        (share, "circle >> nth=1", "00:10", "x"),
        (share, "circle >> nth=1", "40%", "y"),
    ]:
        label = chart.get_by_text(tick, exact=True)
        assert abs(middle(chart.locator(mark), side) - middle(label, side)) < 1.5, (mark, tick)


def test_awkward_figures_and_names_stay_in_view(drawn):
    spans = [timedelta(hours=hours) for hours in (0, 1, 30, 2_000, 100_000)]
    charts = [
        Intervals(NAME, []),
        Intervals("Zero", [Row(NAME, 0, (0, 0), "dead")], (0, 0), "none", is_share=False),
        Intervals("Unbounded", [Row("a", 1e-7, (-inf, inf), "redundant")], is_share=False),
        Intervals("Long", [Row("a", 1, (1, 1), "unauditable")] * 13, as_bars=True),
        Matrix("None caught", [NAME, "b"], [[0, 0], [0, 0]]),
        Waterfall("Large", [("a", 0, -3000), (NAME, -3000, 50_000)]),
        *(Timeline("Share", [(START, 0), (START + span, 1)]) for span in spans),
    ]

    page = drawn(*charts)

    assert page.locator("svg").count() == len(charts)
    assert page.locator("svg").first.get_attribute("aria-label") == NAME
    assert page.locator("svg text").evaluate_all(CLIPPED) == []
    assert page.locator("svg text", has_text="+53000.00, to 50000.00").count() == 1
