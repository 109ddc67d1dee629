"""The words, tables and picture of a cost report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tracemask._report.documents import Document, Section
from tracemask._report.html.rendering import page
from tracemask._report.spending.results import CostReport, Part, PartCost, PrefixBreak, StepCost
from tracemask._report.wording import ESTIMATED, counted, dollars, duration, fee, roughly

LABELS: dict[Part, str] = {
    "instructions": "Fixed instructions",
    "tools": "Tool definitions",
    "history": "History",
    "tool_results": "Tool results",
    "new_input": "New input",
    "unread": "Prompts not read",
    "output": "Output",
    "reasoning": "Reasoning",
    "fees": "Fees and surcharges",
}
_MOST_LINES = 3


class Bar(NamedTuple):
    """A row of the picture. Its pieces' widths are shares of the longest bar."""

    label: str
    figure: str
    pieces: list[tuple[Part, float]]


def cost_document(report: CostReport, limit: int) -> Document:
    """Lay out a report, with at most `limit` steps and as many components."""
    lead = [*_cache(report), *map(_broken, report.prefix_breaks[:_MOST_LINES]), *_tiers(report)]
    sections = [_parts(report), _steps(report, limit), _components(report, limit)]
    return Document(_headline(report), lead, sections, notes=list(_notes(report, limit)))


def cost_page(report: CostReport, limit: int) -> str:
    """Render a report as a self-contained page, with a bar for the whole and one for each step."""
    is_priced = _is_priced(report)
    steps = [step for step in report.steps[:limit] if step.dollars is not None or not is_priced]
    rows = [(step.name, step.parts, step.basis) for step in steps]
    if len(steps) > 1:
        rows.insert(0, ("All steps", report.parts, "estimated" if report.estimated else "billed"))
    sizes = [_sizes(parts, is_priced) for _, parts, _ in rows]
    longest = max((sum(each.values()) for each in sizes), default=0)
    spell = dollars if is_priced else lambda count: counted(round(count or 0), "token")
    bars = [
        Bar(
            name,
            roughly(spell(sum(own.values())), basis == "estimated"),
            [(part, size / longest) for part, size in own.items() if size > 0],
        )
        for (name, _, basis), own in zip(rows, sizes, strict=True)
        if longest
    ]
    labels = {part: LABELS[part] for part in report.parts}
    return page("cost.html", document=cost_document(report, limit), bars=bars, labels=labels)


def _is_priced(report: CostReport) -> bool:
    return any(step.dollars for step in report.steps)


def _is_unreported(report: CostReport) -> bool:
    """Whether the traces tell of no model call, which is not to say that they were free."""
    return not report.model_calls and not report.tokens


def _sizes(parts: Mapping[Part, PartCost], is_priced: bool) -> dict[Part, float]:
    return {part: (own.dollars or 0) if is_priced else own.tokens for part, own in parts.items()}


def _percent(share: float | None, is_estimated: bool) -> str:
    return roughly("?" if share is None else f"{share:.0%}", is_estimated)


def _headline(report: CostReport) -> str:
    sent, received = (
        roughly(f"{count:,}", report.estimated)
        for count in (report.input_tokens, report.output_tokens)
    )
    price = "" if _is_unreported(report) or report.dollars is None else f", {fee(report)}"
    return (
        f"{counted(report.traces, 'trace')}, {counted(report.spans, 'span')}, "
        f"{counted(report.model_calls, 'model call')}: {sent} input tokens, "
        f"{received} output tokens{price}."
    )


def _cache(report: CostReport) -> Iterator[str]:
    cache = report.cache
    if cache.hit_rate is None:
        return
    rate = _percent(cache.hit_rate, cache.hit_rate_basis == "estimated")
    said = f"The prompt cache read {rate} of the input tokens ({cache.hit_rate_basis})."
    if cache.best_hit_rate is None:
        yield f"{said} The best possible is ?, as no prompt could be read."
        return
    said += f" The best possible is {_percent(cache.best_hit_rate, True)}"
    saving = roughly(dollars(cache.best_saves), True)
    if cache.best_saves:
        share = cache.best_saves / sum(step.dollars or 0 for step in report.steps)
        said += f", which would save {saving}, {share:.0%} of the bill"
    elif cache.best_saves is None and cache.best_hit_rate > cache.hit_rate:
        said += f", which would save {saving}"
    yield f"{said} (estimated)."


def _broken(found: PrefixBreak) -> str:
    place = f" ({found.location})" if found.location else ""
    does = (
        "varies, and so keeps"
        if found.is_seen_to_vary
        else "looks as if it varies. If so, it keeps"
    )
    return (
        f'In {found.step}{place}, "{found.line}" in {found.where} {does} the '
        f"~{found.tokens_behind:,} tokens behind it out of the cache. Put what is fixed first."
    )


def _tiers(report: CostReport) -> Iterator[str]:
    for model in list(dict.fromkeys(tier.model for tier in report.tiers))[:_MOST_LINES]:
        savings = " or ".join(
            f"{roughly(dollars(tier.saves), True)} on the {tier.tier} tier"
            for tier in report.tiers
            if tier.model == model
        )
        yield f"If replies can wait, {model} would cost less by {savings} (estimated)."


def _parts(report: CostReport) -> Section:
    sizes = _sizes(report.parts, _is_priced(report))
    whole = sum(sizes.values())
    rows = [
        (
            LABELS[part],
            own.basis,
            roughly(f"{own.tokens:,}", is_estimated := own.basis == "estimated"),
            roughly(dollars(own.dollars), is_estimated),
            _percent(sizes[part] / whole, is_estimated),
        )
        for part, own in report.parts.items()
        if whole
    ]
    share = "Share of cost" if _is_priced(report) else "Share of tokens"
    return Section(("Part", "Basis", "Tokens", "Cost", share), rows, title="By part")


def _largest(step: StepCost) -> str:
    sizes = _sizes(step.parts, bool(step.dollars))
    whole = sum(sizes.values())
    largest = sorted(sizes, key=lambda part: -sizes[part])[:2] if whole else []
    shares = (_percent(sizes[p] / whole, step.parts[p].basis == "estimated") for p in largest)
    return ", ".join(f"{LABELS[p].lower()} {s}" for p, s in zip(largest, shares, strict=True))


def _steps(report: CostReport, limit: int) -> Section:
    rows = [
        (
            step.name,
            step.model or "?",
            _largest(step),
            f"{step.model_calls:,}",
            roughly(dollars(step.dollars), step.basis == "estimated"),
            _percent(step.cache.hit_rate, step.basis == "estimated"),
            _percent(step.cache.best_hit_rate, True),
        )
        for step in report.steps[:limit]
    ]
    headings = ("Step", "Model", "Largest parts", "Calls", "Cost", "Cached", "At best")
    return Section(headings, rows, words=3, title="By step")


def _components(report: CostReport, limit: int) -> Section:
    rows = [
        (
            row.name,
            row.kind,
            f"{row.traces:,}",
            f"{row.model_calls:,}",
            roughly(f"{row.tokens:,}", row.estimated),
            f"{row.tokens / report.tokens:.0%}" if report.tokens else "",
            "?" if _is_unreported(report) else fee(row),
            duration(row.seconds),
        )
        for row in report.components[:limit]
    ]
    headings = ("Component", "Kind", "Traces", "Model calls", "Tokens", "Share", "Cost", "Time")
    return Section(headings, rows, title="By component")


def _notes(report: CostReport, limit: int) -> Iterator[str]:
    if report.components:
        yield "A component's figures include those of the components inside it."
    for noun, rows in (("cheaper component", report.components), ("cheaper step", report.steps)):
        if len(rows) > limit:
            yield f"{counted(len(rows) - limit, noun)} not shown: raise --limit of `cost`."
    if (sample := report.sample).model_calls:
        yield (
            f"Figures with ~ are estimated, from the prompts of {sample.model_calls:,} of "
            f"{counted(report.model_calls, 'model call')}, in {counted(sample.traces, 'trace')}. "
            "The rest are billed. The best cache assumes steady traffic."
        )
    if sample.is_redacted:
        yield "Some prompts are redacted. What was hidden may vary, and so lower the best hit rate."
    if "output" in report.parts and "reasoning" not in report.parts:
        yield "No call reports reasoning tokens. Any that there were count as output."
    if report.estimated:
        yield ESTIMATED
    if report.dollars is None:
        left_out = " The parts and the cache's figures leave those out." * _is_priced(report)
        yield (
            f"Some model calls report no tokens, or their model has no known price.{left_out} "
            "Prices can be set in [tool.tracemask.prices]."
        )
    elif _is_unreported(report):
        yield "No span reports a model call. Instrument the model's SDK too, to see costs."
