"""Which of the models that the user named can be tried, and which others they might name."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from tracemask._experiments.engine import Engine
from tracemask._interventions.edits import Model
from tracemask._llm.bills import Charge, Prices
from tracemask._replay.conditions import Condition
from tracemask._report.wording import listing, one_line
from tracemask._tracing.export.replays import ReplayRedaction
from tracemask._trim.candidates.steps import ModelStep

_SUGGESTED = 3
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
    used = dict.fromkeys(charge.model for step in steps for charge in step.bill if charge.model)
    if cheaper := list(dict.fromkeys(name for model in used for name in _cheaper(model, prices))):
        yield (
            f"No other model was tried. The price table has {listing(cheaper)} for less: "
            f"add --models {','.join(cheaper)}."
        )


def _cheaper(model: str, prices: Prices) -> list[str]:
    """Return a few models that cost at most half as much as this one.

    Those that the user priced come first, and then the provider's plainest names that are nearest
    to this one.
    """
    from genai_prices.data_snapshot import get_snapshot

    if not (price := price_of(model, prices)):
        return []
    try:
        provider, _ = get_snapshot().find_provider_model(model, None, None, None)
        listed = [each.id for each in provider.models if not each.deprecated]
    except LookupError:
        listed = []
    # A name with further parts, such as -audio-preview, is of a model for another job.
    plain = [name for name in listed if name.count("-") <= model.count("-") + 1]
    shared = {name: _shared_start(name, model) for name in plain if _generates_text(name, prices)}
    kin = sorted((n for n in shared if shared[n] > 2), key=lambda n: (-shared[n], len(n)))
    names = [*prices, *kin]
    is_cheaper = (n for n in names if 0 < (price_of(n, prices) or 0) <= _CHEAPER * price)
    return list(is_cheaper)[:_SUGGESTED]


def _generates_text(model: str, prices: Prices) -> bool:
    """Whether the model has a price for output tokens, as one for embeddings has not."""
    return bool(Charge(model, (0, 1000, 0)).dollars(prices))


def _shared_start(one: str, other: str) -> int:
    """Return the length of the prefix that two names share, or 0 if they are equal."""
    return next((n for n, pair in enumerate(zip_longest(one, other)) if len(set(pair)) > 1), 0)
