"""The options that `audit`, `trim` and `verify` share."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tracemask._apps.workers import Count
from tracemask._compare.judge import Judge
from tracemask._compare.scoring import Scorer
from tracemask._experiments.statistics import Rule
from tracemask._options import Names, option
from tracemask._replay.settings import ReplaySettings
from tracemask_collector.errors import UsageError


@dataclass(frozen=True, kw_only=True)
class SessionSettings(ReplaySettings):
    """How answers are compared, and how sure a verdict must be. `verify` takes just these."""

    workers: Count | None = option(
        None,
        "count",
        "Runs at once, or auto. Default: auto for replays, and 1 for recordings.",
        see="#going-faster",
    )
    scheduler: str | None = option(
        None, str, "Run the replays on this Dask cluster.", metavar="ADDRESS", see="#going-faster"
    )
    confidence: float = option(Rule.confidence, float, "How sure a verdict must be.")
    scorer: Scorer | None = option(
        None, str, "Score answers: expected, judge or a function.", see="answers.md#scores"
    )
    margin: float = option(
        0.1, float, "The share of inputs, or of the scorer's scale, that is no real difference."
    )
    judge_model: str | None = option(
        None,
        str,
        "The model that compares prose. Default: the app's dearest.",
        see="answers.md#the-judge",
        in_file=False,
    )
    judge_url: str | None = option(
        None, str, "An OpenAI-compatible API for the judge. Default: the app's own.", in_file=False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        Rule(confidence=self.confidence)
        if not 0 < self.margin < 1:
            raise UsageError("margin is a share of inputs or of the scorer's scale, such as 0.1.")

    @property
    def rule(self) -> Rule:
        """The test for dead or live, at half the margin. By default that is `audit`'s threshold."""
        return Rule(min(max(self.margin / 2, 0.001), 0.5), self.confidence)

    @property
    def judge(self) -> Judge:
        """What the user has said of the judge, which may be nothing."""
        named = self.scorer if isinstance(self.scorer, Judge) else Judge()
        return replace(
            named, model=self.judge_model or named.model, url=self.judge_url or named.url
        )

    @property
    def has_judge(self) -> bool:
        """Whether a judge is the scorer."""
        return self.scorer == "judge" or isinstance(self.scorer, Judge)


@dataclass(frozen=True, kw_only=True)
class SearchSettings(SessionSettings):
    """The settings of a command that looks for something to cut."""

    keep: Names = option((), "names", "Components, or cuts, never to propose.")
    record_again: bool = option(
        False,
        bool,
        "Record an input again even if that repeats its writes.",
        see="recording.md#an-input-that-writes-is-recorded-once",
        in_file=False,
    )
