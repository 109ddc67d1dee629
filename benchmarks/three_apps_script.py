"""The prompts of the apps in `three_apps/`, and a script that answers them and both tools' judges.

A small model routes and polishes as well as a large one. It writes, or ends the agent's loop, with
a wrong number four times in ten.
"""

import json
import random
import re
from collections import Counter
from dataclasses import replace

from help_desk import HISTORY, LARGE, RULE, SMALL, TEAMS, Script, is_right, months

from tracemask_bite_proofs import ToolCall

_LOOK_UP = "Look up the order, its delivery, its claims and its warranty before you answer."
_CASES = " ".join(f"In case {n}, tell the customer what the records show." for n in range(150))
PROMPTS = {
    "ROUTING": "Name the team. "
    + " ".join(f"A question about {t} goes to {t}." for t in TEAMS * 5),
    "WRITING": f"{RULE}\n\n{HISTORY}",
    "POLICY": f"{_LOOK_UP} {_CASES}",
}


def is_correct(app, question, answer):
    item = int(re.search(r"\d+", question)[0])
    exact = {"one_call": TEAMS[item % 4], "agent": f"{months(item)} months"}
    return answer == exact[app] if app in exact else is_right(question, answer)


class ThreeApps:
    """A script for `ScriptedModel`. As either tool's judge, it knows the facts."""

    def __init__(self):
        self._desk, self._asked = Script(), Counter()

    def __call__(self, request):
        is_small = re.search("mini|nano|haiku", request.body["model"])
        if "<response_a>" in request.text:
            return _preferred(request.text)
        if "tools" in request.body:
            return self._act(request, is_small)
        body = {**request.body, "model": SMALL if is_small else LARGE}
        return self._desk(replace(request, body=body))

    def _act(self, request, is_small):
        item, done = int(re.search(r"item (\d+)", request.text)[1]), len(request.tool_results)
        tools = request.body["tools"]
        if _LOOK_UP in request.text and done < len(tools):
            return ToolCall(tools[done]["name"], {"item": item})
        if not (found := re.search(r"covered for (\d+)", request.text)):
            return "I cannot tell."
        self._asked[key := json.dumps([item, request.body["model"]])] += 1
        slips = is_small and random.Random(f"{key} {self._asked[key]}").random() < 0.4
        return f"{int(found[1]) + bool(slips)} months"


def _preferred(prompt):
    """The verdict on two replies of one step, which trainlab's judge is asked for."""
    item = int(re.search(r"item (\d+)", prompt)[1])
    replies = re.findall(r"<response_[ab]>(.*?)</response_", prompt, re.DOTALL)
    a, b = (f" {months(item)} months" in reply for reply in replies)
    return "TIE" if a == b else "A" if a else "B"
