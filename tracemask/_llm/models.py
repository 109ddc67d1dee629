"""What each model takes: its limits, its ways of reasoning and its settings.

genai-prices gives context windows and deprecations. The rest goes by rules on the families of
OpenAI, Anthropic and Google, so that a new version is taken to be like the latest known one.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
"""Every level of reasoning effort, the lowest first."""

Version = tuple[int, int]

_FAMILIES = re.compile(
    r"(?<![a-z\d])(?:(?P<o>o)(?=[1-9](?![a-z\d]))|(?P<gpt>gpt)-|(?P<gemini>gemini)-"
    r"|(?P<claude>claude)-(?:[a-z]+-)?)(?P<major>\d)(?:[.-](?P<minor>\d))?(?!\d)"
)
# A name with any further part, such as -audio or -preview, is of a model for another job.
_GENERAL = re.compile(
    r"gpt-[\d.]+(-(mini|nano|luna|terra|sol|astra))?|claude-(haiku|sonnet|opus)(-\d){1,2}"
    r"|gemini-[\d.]+-(flash(-lite)?|pro)"
)


@dataclass(frozen=True)
class ModelFacts:
    """The limits and settings of one model."""

    maker: Literal["openai", "anthropic", "google"]
    version: Version
    input_limit: int
    output_limit: int
    """Reasoning counts against it."""
    least_cached: int | None = None
    """The tokens in the shortest prefix that is cached. None: it has no prompt cache."""
    efforts: tuple[str, ...] = ()
    """The levels that a request may name, the lowest first."""
    default_effort: str = "none"
    """How hard it reasons when a request names no level, and does not turn thinking off."""
    thinking: tuple[str, ...] = ()
    """The types of Claude's `thinking` that it takes. The first is its default."""
    least_budget: int | None = None
    """The smallest thinking budget, for a Gemini that takes one in place of a level."""
    sampling: Literal["always", "without reasoning", "never"] = "always"
    """When it takes a temperature and the like."""
    takes_both_samplers: bool = True
    """Whether it takes a temperature together with top_p."""
    takes_stop: bool = True
    takes_prefill: bool = True
    takes_tools: bool = True
    takes_images: bool = True
    reasons_with_chat_tools: bool = True
    """Whether Chat Completions lets it reason in a request that has tools."""
    binds_signatures: bool = False
    """Whether its signed thinking is refused once anything before it has changed."""
    is_superseded: bool = False
    """Whether its maker has retired it, or has said when it will."""

    @property
    def reasons(self) -> bool:
        """Whether it can reason at all."""
        return bool(self.efforts or self.thinking[1:]) or self.least_budget is not None

    @property
    def caches(self) -> Literal["any prefix", "at marks", "at breakpoints"]:
        """What its prompt cache keeps. Breakpoints are the marks, and the end of each prompt."""
        if self.maker == "anthropic":
            return "at marks"
        return (
            "at breakpoints" if self.maker == "openai" and self.version >= (5, 6) else "any prefix"
        )


@lru_cache(maxsize=1024)
def facts_of(name: str | None) -> ModelFacts | None:
    """Look up a model by any provider's spelling of its name. None if its family is not known."""
    name = (name or "").lower()
    if (found := _FAMILIES.search(name)) is None:
        return None
    version = int(found["major"]), int(found["minor"] or 0)
    if found["o"]:
        return _o_series(name, version)
    return (_gpt if found["gpt"] else _claude if found["claude"] else _gemini)(name, version)


def context_window(name: str) -> int | None:
    """The most tokens that a prompt may have, if that is known."""
    facts, listed = facts_of(name), _listed(name)
    return facts.input_limit if facts else listed.context_window if listed else None


def is_deprecated(name: str) -> bool:
    facts, listed = facts_of(name), _listed(name)
    return bool((facts and facts.is_superseded) or (listed and listed.deprecated))


def is_general(name: str) -> bool:
    """Whether a name is the plain one of a general-purpose model, in a family that is known."""
    return _GENERAL.fullmatch(name) is not None


@lru_cache(maxsize=1024)
def _listed(name: str) -> ModelInfo | None:
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(name, None, None, None)[1]
    except LookupError:
        return None


def _levels(lowest: str, highest: str, without: str = "") -> tuple[str, ...]:
    span = EFFORTS[EFFORTS.index(lowest) : EFFORTS.index(highest) + 1]
    return tuple(level for level in span if level != without)


def _o_series(name: str, version: Version) -> ModelFacts:
    return ModelFacts(
        *("openai", version, 200_000, 100_000, 1024, _levels("low", "high"), "medium"),
        sampling="never",
        takes_stop=version < (3, 0),
        takes_tools=not re.search("o1-(mini|preview)", name),
        takes_images=not re.search("o[13]-mini|o1-preview", name),
        is_superseded=True,
    )


def _gpt(name: str, version: Version) -> ModelFacts:
    plain = ModelFacts("openai", version, 128_000, 16_384, 1024, is_superseded=True)
    if "gpt-4o" in name or "chat" in name:
        return plain
    if version == (4, 1):
        return replace(plain, input_limit=1_047_576, output_limit=32_768)
    if version < (5, 0):
        is_turbo = version >= (4, 0) and bool(re.search("turbo|preview", name))
        reads = 128_000 if is_turbo else 8192 if version >= (4, 0) else 16_385
        return ModelFacts("openai", version, reads, 4096, takes_images=is_turbo, is_superseded=True)
    highest = "max" if version >= (6, 0) else "xhigh" if version >= (5, 2) else "high"
    if "-pro" in name:
        efforts = _levels("high" if version == (5, 0) else "medium", highest)
    elif version == (5, 0):
        efforts = _levels("minimal", highest)
    elif "astra" in name or ("sol" in name and version > (6, 0)):
        efforts = _levels("low", highest)
    else:
        efforts = _levels("none", highest, without="minimal")
    is_small = version < (5, 4) or bool(re.search("mini|nano", name))
    reads = 272_000 if is_small else 1_050_000 if version < (5, 6) else 922_000
    is_off = version < (5, 5) and "none" in efforts
    return ModelFacts(
        *("openai", version, reads, 128_000, 1024, efforts),
        default_effort="none" if is_off else "medium" if "medium" in efforts else efforts[0],
        sampling="without reasoning",
        takes_stop=False,
        reasons_with_chat_tools="luna" not in name,
        is_superseded=version < (5, 2) or "nano" in name,
    )


def _claude(name: str, version: Version) -> ModelFacts:
    is_opus, is_haiku = "opus" in name, "haiku" in name
    always_thinks = version >= (5, 5) or bool(re.search("fable|mythos", name))
    if always_thinks or (is_opus and version >= (5, 0)):
        least_cached = 512
    elif (is_opus or is_haiku) and (4, 5) <= version <= (4, 6):
        least_cached = 4096
    else:
        least_cached = 2048 if is_haiku or (is_opus and version == (4, 7)) else 1024
    facts = ModelFacts(
        *("anthropic", version, 200_000, 64_000, least_cached),
        efforts=_levels("low", "high") if is_opus and version == (4, 5) else (),
        default_effort="high",
        thinking=("disabled", "enabled"),
        sampling="without reasoning",
        takes_both_samplers=version < (4, 1),
        is_superseded=version < (4, 5 if is_haiku else 6),
    )
    if version < (3, 7):
        return replace(facts, output_limit=8192 if version[1] else 4096, thinking=("disabled",))
    if version < (4, 6):
        return replace(facts, output_limit=32_000) if is_opus and version < (4, 5) else facts
    facts = replace(facts, input_limit=1_000_000, output_limit=128_000, takes_prefill=False)
    if version == (4, 6):
        efforts = _levels("low", "max", without="xhigh")
        return replace(facts, efforts=efforts, thinking=(*facts.thinking, "adaptive"))
    return replace(
        facts,
        efforts=_levels("low", "max"),
        default_effort="medium" if version >= (5, 5) and (is_opus or is_haiku) else "high",
        thinking=("adaptive",) if always_thinks else ("disabled", "adaptive"),
        sampling="never",
        binds_signatures=version >= (5, 1),
    )


def _gemini(name: str, version: Version) -> ModelFacts:
    facts = ModelFacts("google", version, 1_048_576, 65_536, is_superseded=version < (3, 0))
    is_lite, is_pro = "lite" in name, "pro" in name
    if version < (2, 5):
        return replace(facts, output_limit=8192)
    if version < (3, 0):
        default = "none" if is_lite else "medium"
        return replace(facts, least_cached=2048, default_effort=default, least_budget=128 * is_pro)
    return replace(
        facts,
        least_cached=4096,
        efforts=_levels("low" if is_pro or version >= (3, 7) else "minimal", "high"),
        default_effort="minimal" if is_lite else "high" if is_pro else "medium",
        sampling="never" if version >= (3, 5 if is_lite else 6) else "always",
    )
