"""What the scripted model knows of real models, by their names."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import lru_cache

_GPT = re.compile(r"(?:^|/)(?:gpt-(?P<version>[3-9](?:\.\d)?)(?!\d)|o[134](?!\w))")
_CLAUDE = re.compile(r"claude-(?:[a-z]+-)?(\d)(?:[-.](\d)(?!\d))?")
_GEMINI = re.compile(r"gemini-(\d(?:\.\d)?)-")
_USUAL = ("low", "medium", "high")


@dataclass(frozen=True)
class Spec:
    """The limits and settings of one real model."""

    name: str
    maker: str
    version: float
    reads: int
    """The most tokens in a prompt."""
    writes: int
    cache_minimum: int | None = None
    efforts: tuple[str, ...] = ()
    default_effort: str = "none"
    thinking: tuple[str, ...] = ()
    """For Claude, the types of `thinking` that it takes."""
    samples: bool = True
    """Whether it takes a temperature. OpenAI's models all do at the effort "none"."""


@lru_cache(maxsize=1024)
def spec_of(name: str) -> Spec | None:
    """Look up a model. A made-up name gives None."""
    if found := _CLAUDE.search(name):
        return _claude(name, float(f"{found[1]}.{found[2] or 0}"))
    if found := _GEMINI.search(name):
        return _gemini(name, float(found[1]))
    if found := _GPT.search(name):
        return _gpt(name, float(found["version"] or 0))
    return None


def _gpt(name: str, version: float) -> Spec:
    spec = Spec(name, "openai", version, 128_000, 16_384, 1024)
    if version == 4.1:
        return replace(spec, reads=1_047_576, writes=32_768)
    if "gpt-4o" in name or "chat" in name:
        return spec
    if 0 < version < 5:
        reads = 16_385 if version < 4 else 128_000 if re.search("turbo|preview", name) else 8192
        return replace(spec, reads=reads, writes=4096, cache_minimum=None)
    spec = replace(spec, samples=False, default_effort="medium", efforts=_USUAL)
    if not version:
        return replace(spec, reads=200_000, writes=100_000)
    is_long = version >= 5.4 and not re.search("mini|nano", name)
    reads = 922_000 if version >= 5.6 else 1_050_000 if is_long else 272_000
    must_reason = re.search(r"astra|-pro|6\.\d-sol", name) and "5.6" not in name
    lowest = ("minimal",) if version == 5 else () if must_reason else ("none",)
    highest = ("xhigh", "max")[: (version >= 5.2) + (version >= 6)]
    default = "none" if 5 < version < 5.5 and not must_reason else "medium"
    efforts = (*lowest, *_USUAL, *highest)
    return replace(spec, reads=reads, writes=128_000, efforts=efforts, default_effort=default)


def _claude(name: str, version: float) -> Spec:
    is_opus, is_haiku = "opus" in name, "haiku" in name
    is_always_thinking = version >= 5.5 or bool(re.search("fable|mythos", name))
    if is_always_thinking or (is_opus and version >= 5):
        minimum = 512
    elif is_haiku:
        minimum = 4096 if version >= 4.5 else 2048
    else:
        minimum = {4.5: 4096, 4.6: 4096, 4.7: 2048}.get(version, 1024) if is_opus else 1024
    if version < 4.6:
        writes = 8192 if version < 3.7 else 32_000 if is_opus and version < 4.5 else 64_000
        efforts = _USUAL if is_opus and version == 4.5 else ()
        kinds = ("disabled", "enabled") if version >= 3.7 else ("disabled",)
        return Spec(name, "anthropic", version, 200_000, writes, minimum, efforts, "high", kinds)
    is_early = version == 4.6
    return Spec(
        *(name, "anthropic", version, 1_000_000, 128_000, minimum),
        efforts=(*_USUAL, "max") if is_early else (*_USUAL, "xhigh", "max"),
        default_effort="medium" if version >= 5.5 and "sonnet" not in name else "high",
        thinking=("adaptive", *["disabled"] * (not is_always_thinking), *["enabled"] * is_early),
        samples=is_early,
    )


def _gemini(name: str, version: float) -> Spec:
    spec = Spec(name, "google", version, 1_048_576, 8192)
    if version < 2.5:
        return spec
    has_minimal = "pro" not in name and version < 3.7
    lite_default = "none" if version < 3 else "minimal"
    return replace(
        spec,
        writes=65_536,
        cache_minimum=2048 if version < 3 else 4096,
        efforts=() if version < 3 else ("minimal", *_USUAL) if has_minimal else _USUAL,
        default_effort=lite_default if "lite" in name else "medium",
        samples=version < 3.6,
    )
