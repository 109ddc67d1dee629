import re
from typing import NamedTuple


class CacheRules(NamedTuple):
    needs_marks: bool | None
    least: int


def cache_rules(model: str | None) -> CacheRules:
    name = model or ""
    if "claude" in name:
        return CacheRules(True, 4096 if re.search("haiku-4|opus-4-[56]", name) else 1024)
    return CacheRules(False if re.search("gpt|gemini", name) else None, 1024)


def reasons_unseen(model: str | None, effort: str | None) -> bool:
    return effort != "none" and bool(effort or re.match(r"gpt-5|o\d", model or ""))
