"""The base class of the studies' results."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PlainSerializer, ValidationError

from tracemask._replay.api import StorePath, open_store
from tracemask._report.documented import Documented
from tracemask._report.redacting import redact
from tracemask._report.wording import counted
from tracemask._values.content import plain
from tracemask._values.encoding import to_tree
from tracemask_collector.errors import UsageError

Value = Annotated[Any, PlainSerializer(lambda value: plain(to_tree(value)), when_used="json")]
"""One of the user's own, which is written as JSON as nearly as it can be."""


class Study(Documented):
    """The base of every study's result, which can be saved, loaded and shown as a report."""

    study: str
    trials: int
    failures: list[str] = Field(default_factory=list)
    """Runs that raised or were stopped."""

    @property
    def ok(self) -> bool:
        """Whether no run failed. If it is false, the command exits with 1."""
        return not self.failures

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read what `to_json` gave."""
        try:
            study = cls.model_validate_json(Path(path).read_text(encoding="utf-8-sig"))
        except (OSError, UnicodeDecodeError) as error:
            raise UsageError(f"Cannot read {path}: {error}.") from None
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"])) or "its text"
            raise UsageError(
                f"{path} is no saved study of this kind ({place}: {first['msg']})."
            ) from None
        if study.schema_version > 1:
            raise UsageError(f"{path} is from a newer version of tracemask. Upgrade to read it.")
        return study

    def _saved_in(self, store: StorePath) -> Self:
        if store is not None:
            opened = open_store(store)
            report = redact(self, opened.folder).model_dump_json()
            opened.save_audit(os.urandom(8).hex(), f"study {self.study}", report)
        return self

    def _failure_warnings(self) -> list[str]:
        first = self.failures[:1]
        return [f"{counted(len(self.failures), 'run')} failed. The first: {text}" for text in first]


def require_trials(trials: int) -> None:
    if trials < 1:
        raise UsageError("trials must be 1 or more.")
