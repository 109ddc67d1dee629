"""Which of the models that the user named can be tried, and which others they might name."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest

from tracemask._experiments.engine import Engine
from tracemask._interventions.edits import Model
from tracemask._llm.bills import Charge, Prices
from tracemask._llm.models import facts_of, is_deprecated, is_general
from tracemask._replay.conditions import Condition
from tracemask._report.wording import listing, one_line
from tracemask._tracing.export.replays import ReplayRedaction
from tracemask._trim.candidates import obstacles
from tracemask._trim.candidates.steps import ModelStep

AUTO = "auto"
FEW = 3
"""The models that are suggested for a step, or that `AUTO` tries there."""
_CHEAPER = 0.5


def price_of(model: str | None, prices: Prices) -> float | None:
    """The dollars that one typical call to a model costs, or None if that is not known."""
    return Charge(model, None).as_typical_call().dollars(prices)


def refusal(engine: Engine, step: ModelStep, model: str) -> str | None:
    """Return why a model cannot be tried at a step, or None if it can.

    This is found by replaying one input, whose reply the search uses later.
    """
    input = next(iter(step.calls))
    trial = engine.run(input, Condition.of({step.name: Model(model)}, detailed=True))
    engine.replayer.budget.try_service_again()  # a refusal is no outage
    calls = [span for turn in trial.spans for span in turn if span.name == step.name]
    if trial.status == "unmaskable":
        return "its model cannot be changed from outside"
    if trial.status in ("failed", "raised") and calls and all(span.error for span in calls):
        error = ReplayRedaction.of_traces(each.root for each in input.recordings).error
        return f"the endpoint refused it ({one_line(error(calls[-1].error), 160)})"
    return None


def suggestions(steps: Sequence[ModelStep], prices: Prices) -> Iterator[str]:
    """Yield advice to try cheaper models, if the price table has any."""
    if cheaper := list(
        dict.fromkeys(name for step in steps for name in islice(cheaper_than(step, prices), FEW))
    ):
        yield (
            f"No other model was tried. The price table has {listing(cheaper)} for less: "
            f"add --models {AUTO}."
        )


def cheaper_than(step: ModelStep, prices: Prices) -> Iterator[str]:
    """Yield the models that can do a step's job, for at most half the price of each of its own.

    Those that the user priced come first.
    """
    for model in dict.fromkeys(charge.model for charge in step.bill if charge.model):
        most = _CHEAPER * (price_of(model, prices) or 0)
        gateway, slash, own = model.rpartition("/")  # as in "openai/gpt-4o"
        kin = [gateway + slash + name for name in _kin(own, prices)]
        names = (n for n in [*prices, *kin] if 0 < (price_of(n, prices) or 0) <= most)
        yield from (name for name in names if not obstacles.to_model(step, name))


def _kin(model: str, prices: Prices) -> list[str]:
    """Return the current text models of this one's provider, the likeliest first.

    In a family that is known, those are the newest of each size, the dearest first. In another,
    they are the plainest names that are nearest to this one.
    """
    from genai_prices.data_snapshot import get_snapshot

    try:
        provider, _ = get_snapshot().find_provider_model(model, None, None, None)
    except LookupError:
        return []
    listed = [
        each.id for each in provider.models if not (each.deprecated or is_deprecated(each.id))
    ]
    if own := facts_of(model):
        known = ((name, facts_of(name)) for name in listed if is_general(name))
        by_age = sorted((f.version, name) for name, f in known if f and f.maker == own.maker)
        newest = {re.sub(r"[\d.-]", "", name): name for _, name in by_age}
        return sorted(newest.values(), key=lambda name: -(price_of(name, prices) or 0))
    # A name with further parts, such as -audio-preview, is of a model for another job.
    plain = [name for name in listed if name.count("-") <= model.count("-") + 1]
    shared = {name: _shared_start(name, model) for name in plain if _generates_text(name, prices)}
    return sorted((n for n in shared if shared[n] > 2), key=lambda n: (-shared[n], len(n)))


def _generates_text(model: str, prices: Prices) -> bool:
    """Whether the model has a price for output tokens, as one for embeddings has not."""
    return bool(Charge(model, (0, 1000, 0)).dollars(prices))


def _shared_start(one: str, other: str) -> int:
    """Return the length of the prefix that two names share, or 0 if they are equal."""
    return next((n for n, pair in enumerate(zip_longest(one, other)) if len(set(pair)) > 1), 0)
