"""The redaction of a result's prose, which may quote an error or a reply of a replay."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from tracemask._tracing.export.replays import ReplayRedaction

Result = TypeVar("Result", bound=BaseModel)

# The other fields are names, ids, figures, or quotations that were redacted before they were cut.
_PROSE = """reason facts kept_because next_step remark void why why_read_first remedy stopped
    problems warnings notes failures"""


def redact(result: Result, store: Path) -> Result:
    """Redact `result` in place, by the rules of the traces replayed from `store`, and return it."""
    if (redaction := ReplayRedaction.of_store(store)).redactors:
        _walk(result, redaction.prose, is_prose=False)
    return result


def _walk(value: Any, hide: Callable[[str], str], *, is_prose: bool) -> Any:
    if isinstance(value, BaseModel):
        fields = vars(value)
        for name, held in fields.items():
            fields[name] = _walk(held, hide, is_prose=name in _PROSE.split())
    elif type(value) in (list, tuple):
        return type(value)(_walk(item, hide, is_prose=is_prose) for item in value)
    elif type(value) is dict:
        return {key: _walk(item, hide, is_prose=is_prose) for key, item in value.items()}
    return hide(value) if is_prose and type(value) is str else value
