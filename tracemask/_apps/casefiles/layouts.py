"""Which fields of a data set hold the question and the reference answer."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from typing import Any

from tracemask._apps.casefiles import chats
from tracemask._apps.casefiles.common import Malformed, field_name, has_input

LABELS = ("id", "category")
QUESTIONS = ("inputs", "user_input", "question", "query", "prompt", "instruction")
REFERENCES = (
    *("expected", "expected_output", "expectedoutput", "expected_answer", "expected_response"),
    *("reference", "reference_answer", "reference_output", "reference_outputs"),
    *("ground_truth", "ground_truths", "ideal", "outputs"),
)
"""The names of a reference answer, in order of preference."""
ANSWERS = ("answer", "answers", "output", "response", "completion", "target")
"""The names of what may be a reference, or else some app's earlier answer."""
_OF_THE_TOOL = (
    *("reference_contexts", "retrieved_contexts", "synthesizer_name", "evolution_type"),
    *("actual_output", "retrieval_context", "source_file", "expected_tools", "tools_called"),
    *("dataset_id", "source_run_id", "created_at", "modified_at", "episode_done"),
    *("n_chunks_per_context", "evolutions", "context_quality", "synthetic_input_quality"),
)
NOT_FOR_THE_APP = frozenset((*REFERENCES, *ANSWERS, *_OF_THE_TOOL))
_MARKS = NOT_FOR_THE_APP - {"created_at", "modified_at", "source_file", "target"}

_SPREAD = re.compile(r"(inputs?|outputs?|reference)[._](?!tokens$|cost$)(.+)", re.IGNORECASE)


def is_case(value: Any) -> bool:
    """Return whether a JSON value is one case, as against a document that lists them."""
    if has_input(value) or not isinstance(value, dict):
        return has_input(value)
    fields = {field_name(key): held for key, held in value.items()}
    asks = any(isinstance(fields.get(name), str | dict) for name in QUESTIONS)
    return (asks and is_data_set(fields)) or any(chats.is_chat(fields.get(k)) for k in chats.KEYS)


def is_data_set(names: Collection[str]) -> bool:
    """Return whether objects hold more than an input, which `{"question": ...}` alone does not."""
    return not _MARKS.isdisjoint(names)


def is_for_the_app(name: str, names: Collection[str]) -> bool:
    """Return whether a field could be an input. In DeepEval and ragas, a context is a reference."""
    is_graded = any(mark in names for mark in ("actual_output", "ground_truth", "ground_truths"))
    is_context = name in ("context", "contexts", "context_length")
    return name not in NOT_FOR_THE_APP and not (is_graded and is_context)


def names_a_question(column: str) -> bool:
    spread = _SPREAD.fullmatch(column)
    return column in (*QUESTIONS, *chats.KEYS) or bool(spread and spread[1].startswith("input"))


def question_among(names: Collection[str]) -> str | None:
    if "input" in names:
        return "input"
    found = [name for name in QUESTIONS if name in names]
    if len(found) > 1:
        raise Malformed(
            None,
            f"the input could be {' or '.join(map(repr, found))}; pass --input-column {found[0]} "
            f"for one, or --input-keys {','.join(found)} for a dict",
        )
    return found[0] if found else None


def reference_among(names: Collection[str]) -> str | None:
    if sure := next((name for name in REFERENCES if name in names), None):
        return sure
    found = [name for name in ANSWERS if name in names]
    is_ragas = "user_input" in names and found == ["response"]  # there it is the app's answer
    return found[0] if len(found) == 1 and not is_ragas else None


def gathered(cells: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Gather columns such as `inputs.question` and `output_answer`, as LangSmith spreads them."""
    rest, groups = [], dict[str, dict[str, Any]]()
    for column, cell in cells:
        if not (spread := _SPREAD.fullmatch(column.strip())):
            rest.append((column, cell))
        elif cell is not None:
            group = {"i": "inputs", "o": "outputs", "r": "reference_outputs"}[spread[1][0].lower()]
            groups.setdefault(group, {})[spread[2]] = cell
    return [*rest, *groups.items()]
