"""The data that the three apps look things up in."""

import re

from help_desk import leaflets_for, months

_ITEM = {"type": "object", "properties": {"item": {"type": "integer"}}, "required": ["item"]}
TOOLS = [
    {"name": f"get_{what}", "description": f"Look up the {what} of an item.", "input_schema": _ITEM}
    for what in ("order", "delivery", "claims", "warranty")
]


def leaflets(question):
    return leaflets_for(int(re.search(r"\d+", question)[0]))


def use(call):
    item = call.input["item"]
    log = " ".join(f"Entry {n} of {call.name} for {item}: nothing to report." for n in range(30))
    return log + f" It is covered for {months(item)} months." * (call.name == "get_warranty")
