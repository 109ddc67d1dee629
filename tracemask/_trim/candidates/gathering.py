"""Gathering every cut that is worth trying, the largest saving first."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import get_args

from tracemask._experiments.corpus import Input
from tracemask._llm.caching import CacheModel
from tracemask._report.trimming.parts import CutKind
from tracemask._report.wording import listing, one_line
from tracemask._trim.candidates import lists, models, moves, replies, requests, rounds
from tracemask._trim.candidates.deletions import Deletions
from tracemask._trim.candidates.marks import Marking
from tracemask._trim.candidates.steps import ModelStep, steps_of
from tracemask._trim.cuts import LEAST_SAVING, LESS_CACHED, WORTH_TRYING, Cut, Cuts, Dial, Measure
from tracemask._values.names import matches, suggest
from tracemask._verdicts.examiner import Examiner
from tracemask_collector.errors import UsageError

_WORTH_READING = 0.02
"""Of the bill. A passage that saves less is not worth a person's doubt."""
_MOST = {"section": 5, "brief": 3}
"""So many dials of these kinds are tried, the dearest ones."""
_MAY_GUARD = (
    "it may be a guard that never fired, and then nothing shows that it still would; if it is, add "
    "inputs that it should stop"
)
_KINDS = get_args(CutKind)


class Candidates:
    """The cuts that a trim could make, sorted into settled, held back, and still to be tried."""

    def __init__(
        self,
        examiner: Examiner,
        searched: Sequence[Input],
        inputs: Sequence[Input],
        measure: Measure,
        target: str | None,
    ) -> None:
        self._engine, self._components = examiner.engine, examiner.components
        self._keep = list(examiner.keep)
        self._inputs = inputs
        self.was_refused = False
        """Whether a request for one of the models to try failed."""
        steps = steps_of(searched, measure)
        markable = [s for s in steps if not self._is_kept(Cut("cache", s.component, ()))]
        self._marking = Marking(self._engine, markable, measure)
        self._measure = measure = self._marking.measure
        self._steps = steps_of(searched, measure) if measure.marks else steps
        self._costs = measure.by_step(measure.recorded(searched))
        self._listings = lists.listings(self._components, searched)
        self._dials = list(self._edits())
        self._require_known(self._keep)
        self.deletions = Deletions(examiner, self._steps, searched, target)
        self._dials += self.deletions.dials()

    @property
    def cache(self) -> CacheModel:
        """The cache model, with what the trials of cache marks have shown."""
        return self._measure.cache

    def settled(self) -> Cuts:
        """Return the cuts that save something, and that need no model call to be shown harmless."""
        found = (cut for cut in self.deletions.settled() if not self._is_kept(cut))
        deletions = [cut for cut in found if cut.worth(self._costs) > 0]
        return (*(cut for cut in self._marks_beside(deletions) if not cut.read_first), *deletions)

    def _marks_beside(self, deletions: Sequence[Cut]) -> list[Cut]:
        gone = {cut.component for cut in deletions if cut.kind == "remove"}
        return [cut for cut in self._marking.cuts if gone.isdisjoint(self._path(cut))]

    def held_back(self) -> list[tuple[Cut, str]]:
        """Return the cuts worth making that a rule forbids, each with the reason."""
        held = [(cut, why) for cut, why in self.deletions.held_back() if self._is_wanted(cut)]
        wanted = (cut for dial in self._dials for cut in dial if self._is_wanted(cut))
        held += [(cut, why) for cut in wanted if (why := self._forbids(cut))]
        held += self._marking.refused
        rises = ((cut, -self.share(cut)) for dial in self._dials for cut in dial)
        return held + [
            (cut, f"it would raise the bill by {rise:.0%}, as {LESS_CACHED}")
            for cut, rise in rises
            if rise >= WORTH_TRYING and not self._is_kept(cut)
        ]

    def dials(self) -> list[Dial]:
        """Return the dials that the search is to try, the largest saving first."""
        deletions = [cut for cut in self.settled() if cut.deletes]
        gone = {cut.component for cut in deletions}

        def is_open(cut: Cut) -> bool:
            is_left = self._is_wanted(cut) and gone.isdisjoint(self._path(cut))
            return is_left and not self._forbids(cut)  # last, as it may take replays

        def marked(cut: Cut) -> Cut:
            is_guard = not cut.deletes and any(map(self.deletions.may_guard, self._path(cut)))
            return replace(cut, read_first=_MAY_GUARD) if is_guard else cut

        worthwhile = map(self._without_the_outdone, self._dials)
        dials = filter(None, ([marked(c) for c in dial if is_open(c)] for dial in worthwhile))
        doubtful = [[cut] for cut in self._marks_beside(deletions) if cut.read_first]
        largest = sorted(dials, key=lambda dial: -dial[0].worth(self._costs))
        return [*doubtful, *filter(self._is_heeded, _only_the_first_few(largest))]

    def _is_heeded(self, dial: Dial) -> bool:
        if dial[0].kind not in ("effort", "brief"):
            return True
        [step] = (step for step in self._steps if step.name in dial[0].shares)
        return replies.is_heeded(self._engine, step, dial[0])

    def _without_the_outdone(self, dial: Dial) -> Dial:
        """Leave out each shortening that saves less than a milder one, as it spoils the cache."""
        shares = list(map(self.share, dial))
        return [c for n, c in enumerate(dial) if c.kind != "items" or shares[n] >= max(shares[n:])]

    def unsearched(self) -> Iterator[str]:
        """Yield a warning if some costly steps run on none of the inputs that are searched."""
        costs = self._measure.by_step(self._measure.recorded(self._inputs))
        least = WORTH_TRYING * sum(costs.values())
        if steps := [s for s, cost in costs.items() if s not in self._costs and cost >= least > 0]:
            yield f"Too few inputs reach {listing(steps)} to try cuts there. Add some that do."

    def touches(self, cut: Cut, input: Input) -> bool:
        """Whether the input runs a step that the cut changes."""
        steps = {charge.within[-1] for charge in input.bill}
        return any(each.target in steps or input.ran(each.target) for each in cut.interventions)

    def try_models(self, names: Sequence[str]) -> Iterator[str]:
        """Add cuts for the named models that can be tried, and yield why the others cannot."""
        prices, is_auto = self._measure.prices, models.AUTO in names
        names = [name for name in names if name != models.AUTO]
        bill = (charge for step in self._steps for charge in step.bill)
        used = [charge.model or "a model" for charge in bill if charge.dollars(prices) is None]
        unpriced = [m for m in dict.fromkeys([*names, *used]) if models.price_of(m, prices) is None]
        if (names or is_auto) and unpriced:
            tried = "it is not" if self._measure.unit == "dollars" else "no other model is"
            yield (
                f"There is no price for {listing(unpriced)}, so {tried} tried. Give `prices` in "
                "[tool.tracemask]."
            )
        elif (names or is_auto) and self._measure.unit != "dollars":
            yield "The replies do not say how many tokens they took, so no other model is tried."
        priced = [name for name in names if name not in unpriced]
        refused: dict[tuple[str, str], list[str]] = defaultdict(list)
        for step in self._steps:
            found = list(models.cheaper_than(step, prices))[: 2 * models.FEW] if is_auto else []
            dial = {
                c.value: c for c in requests.models(step, [*priced, *found]) if self._is_wanted(c)
            }
            usable: list[Cut] = []
            for name in (name for name in dict.fromkeys([*priced, *found]) if name in dial):
                if name not in priced and len(usable) >= models.FEW:
                    break
                if why := dial[name].obstacle or models.refusal(self._engine, step, name):
                    refused[name, why].append(step.component)
                else:
                    usable.append(dial[name])
            self._dials.append([cut for cut in dial.values() if cut in usable])
        self.was_refused = bool(refused)
        for (name, why), components in refused.items():
            yield f"{name} is not tried at {listing(components)}, as {why}."

    def suggestions(self, named: Sequence[str]) -> list[str]:
        """Return advice on cheaper models to try, unless the user has named some."""
        return [] if named else list(models.suggestions(self._steps, self._measure.prices))

    def _edits(self) -> Iterator[Dial]:
        listed = lists.openings(self._listings)
        for each in self._listings:
            dial = lists.shortenings(each, self._steps)
            if any(map(self._is_worth, dial)) and lists.reaches_a_request(self._engine, each):
                yield dial
        for dial in rounds.loops(self._engine, self._steps):
            looped = self._components.get(dial[0].component)
            yield [replace(cut, location=looped.location) for cut in dial] if looped else dial
        for step in self._steps:
            yield replies.efforts(step)
            yield replies.briefer(step)
            yield from replies.clips(step)
            yield moves.moves(step)
            yield requests.history(step)
            yield from requests.lists_in_prompt(step, listed)
            yield from requests.sections(step, listed)
            yield from requests.tools(step, self._replies(step))

    def _replies(self, step: ModelStep) -> set[str]:
        recordings = (recording for input in self._inputs for recording in input.recordings)
        return {call.output or "" for r in recordings for call in r.by_name.get(step.name, ())}

    def share(self, cut: Cut) -> float:
        """The share of the bill that a cut is expected to save."""
        return cut.worth(self._costs) / (sum(self._costs.values()) or math.inf)

    def _is_wanted(self, cut: Cut) -> bool:
        return self._is_worth(cut) and not self._is_kept(cut)

    def _is_worth(self, cut: Cut) -> bool:
        least = _WORTH_READING if cut.kind in _MOST else WORTH_TRYING
        return self.share(cut) >= least or (cut.kind == "tool" and cut in self._worth_it_together)

    @cached_property
    def _worth_it_together(self) -> set[Cut]:
        """The unused tools that are each too small to try, but not with their step's others."""
        small: dict[str, list[Cut]] = defaultdict(list)
        for cut in (cut for dial in self._dials for cut in dial if cut.kind == "tool"):
            if LEAST_SAVING <= self.share(cut) < WORTH_TRYING:
                small[cut.interventions[0].target].append(cut)
        pools = (cuts for cuts in small.values() if sum(map(self.share, cuts)) >= WORTH_TRYING)
        return {cut for cuts in pools for cut in cuts}

    def _path(self, cut: Cut) -> list[str]:
        known = self._components.get(cut.component)
        return [*(known.path if known else ()), cut.component]

    def _forbids(self, cut: Cut) -> str | None:
        """Return why a cut is not tried: the provider would refuse it, or the app counts on it."""
        if cut.obstacle:
            return cut.obstacle
        if cut.kind == "tool" and (line := requests.instruction_for(str(cut.value), cut.requests)):
            return f'no input called it, but the instructions count on it: "{one_line(line, 80)}"'
        names = self._path(cut) if cut.kind == "section" else ()
        return next(filter(None, (self.deletions.disarms(n, str(cut.value)) for n in names)), None)

    def _is_kept(self, cut: Cut) -> bool:
        return any(self._names(pattern, cut) for pattern in self._keep)

    def _names(self, pattern: str, cut: Cut) -> bool:
        """Return whether a `keep` pattern names a cut.

        It may name a component, a kind, both as "answer:section", a tool, or words of a passage.
        """
        names = [*self._path(cut), cut.kind, f"{cut.component}:{cut.kind}"]
        names += {"tool": [str(cut.value)], "clip": [cut.unit]}.get(cut.kind, [])
        is_quoted = cut.kind == "section" and pattern not in self._components
        is_quoted = is_quoted and pattern not in _KINDS and pattern in str(cut.value)
        return is_quoted or any(matches(name, [pattern]) for name in names)

    def _require_known(self, patterns: Sequence[str]) -> None:
        """Raise for a `keep` pattern that names no cut, as a misspelt name protects nothing."""
        cuts = [cut for dial in self._dials for cut in dial]
        cuts += [Cut(kind, name, ()) for name in self._components for kind in _KINDS]
        for pattern in patterns:
            if not any(self._names(pattern, cut) for cut in cuts):
                hint = suggest(pattern, self._components)
                raise UsageError(f"keep: no component, cut, tool or passage is {pattern!r}. {hint}")


def _only_the_first_few(dials: Sequence[Dial]) -> Iterator[Dial]:
    taken: Counter[str] = Counter()
    for dial in dials:
        taken[kind := dial[0].kind] += 1
        if taken[kind] <= _MOST.get(kind, math.inf):
            yield dial
