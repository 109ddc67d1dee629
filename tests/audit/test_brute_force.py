"""Random pipelines, audited and then checked by masking every subset."""

import tempfile
from itertools import combinations

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from kit import audited

from tracemask import component

RULES = {
    "join": lambda texts: "+".join(texts),
    "first": lambda texts: next(filter(None, texts), ""),
    "all": lambda texts: texts[0] if all(texts) else "",
    "any two": lambda texts: max(texts) if sum(map(bool, texts)) >= min(2, len(texts)) else "",
}


@st.composite
def pipelines(draw):
    """Each step has a rule and reads earlier values, 0 being the input. The last is the app."""
    size = draw(st.integers(3, 7))
    return [
        (
            draw(st.sampled_from(sorted(RULES))),
            draw(st.lists(st.integers(0, step), min_size=1, max_size=3, unique=True)),
        )
        for step in range(size + 1)
    ]


def run(pipeline, question, step):
    values = [question]
    for number, (rule, reads) in enumerate(pipeline[:-1]):
        values.append(step(f"step{number}", rule, [values[index] for index in reads]))
    rule, reads = pipeline[-1]
    return RULES[rule]([values[index] for index in reads])


def masking(pipeline, names, value=""):
    return run(
        pipeline, "q", lambda name, rule, texts: value if name in names else RULES[rule](texts)
    )


def subsets(names):
    return [set(some) for size in range(len(names) + 1) for some in combinations(names, size)]


def allowed_verdicts(pipeline):
    names = [f"step{number}" for number in range(len(pipeline) - 1)]
    answers = {frozenset(some): masking(pipeline, some) for some in subsets(names)}
    intact = answers[frozenset()]
    quiet = [name for name in names if answers[frozenset([name])] == intact]
    effective = [some for some in subsets(quiet) if answers[frozenset(some)] != intact]
    groups = [group for group in effective if not any(other < group for other in effective)]

    def verdicts(name):
        if name not in quiet:
            return {"live"}
        if any(name in group for group in groups):
            return {"redundant"}
        if masking(pipeline, {name}, "[a masked]") != intact:
            return {"live"}  # `step(x) or x`: its content is the answer, though x would do
        failures = [len(some) for some in answers if answers[some | {name}] != answers[some]]
        # A fallback is found if one failure brings it in; it may be if several do.
        return (
            {"dead"} if not failures else {"redundant"} | ({"dead"} if min(failures) > 1 else set())
        )

    return {name: verdicts(name) for name in names}


@settings(max_examples=40, phases=[Phase.generate])
@given(pipelines())
@pytest.mark.slow
def test_the_audit_agrees_with_brute_force_and_its_removal_set_changes_nothing(pipeline):
    def step(name, rule, texts):
        return component(name)(lambda texts: RULES[rule](texts))(texts)

    with tempfile.TemporaryDirectory() as store:
        report = audited(lambda q: run(pipeline, q, step), store=store)

    assert masking(pipeline, report.removable) == masking(pipeline, ())
    allowed = allowed_verdicts(pipeline)
    assert [(c.name, c.reason) for c in report.components if c.verdict not in allowed[c.name]] == []
