"""A plan's life, from the first bill to its rollback: python story.py

It needs no key, as the model is scripted. It works in a temporary folder.
"""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from importlib import import_module
from pathlib import Path

from opentelemetry import baggage, context

import tracemask
from tracemask_bite_proofs import ScriptedModel

POLICIES = {"return": "Within 30 days.", "delivery": "In 4 days.", "warranty": "For 2 years."}


class Provider:
    """The models' script. Once the small one has drifted, it sends everyone to one desk."""

    has_drifted = False

    def __call__(self, request) -> str:
        if request.last in POLICIES:
            return POLICIES[request.last]
        is_small = request.body["model"] == "gpt-4o-mini"
        desks = (desk for desk in POLICIES if desk in request.last)
        return "return" if is_small and self.has_drifted else next(desks, "return")


def serve(customers: range) -> None:
    """Answer each customer's question, as a conversation of its own."""
    answer = import_module("shop").answer
    tracemask.instrument(version="1.0")
    for number in customers:
        chance = random.Random(number)
        words = "please " * int(chance.lognormvariate(4, 0.5))
        token = context.attach(baggage.set_baggage("gen_ai.conversation.id", f"chat {number}"))
        answer(f"About the {chance.choice(list(POLICIES))} of order {number}, {words}")
        context.detach(token)
    tracemask.uninstrument()  # which stores the traces that still wait


def run(command: str) -> None:
    print(f"$ tracemask {command}", flush=True)
    line = [sys.executable, "-m", "tracemask", *command.split()]
    subprocess.run(line, check=True, stderr=subprocess.STDOUT)


def monitor(calls: int) -> None:
    time.sleep(1)  # a conversation is over once it has been idle
    run(f"monitor shop.py:answer --plan plan.json --once --calls-per-hour {calls} --idle 1s")


def tell(model: ScriptedModel, provider: Provider) -> None:
    print("\n1. Traffic, and where its money goes.")
    serve(range(50))
    run("cost")

    print("\n2. The cuts that are safe to make.")
    run("trim shop.py:answer --models gpt-4o-mini --plan plan.json")

    print("\n3. Half the traffic gets the plan, and the monitor gives a receipt.")
    tracemask.apply("plan.json", share=0.5)
    serve(range(100, 330))
    monitor(calls=480)

    print("\n4. The small model drifts, and the monitor raises an alert.")
    provider.has_drifted = True
    serve(range(400, 420))
    monitor(calls=880)  # the hour's budget includes the last round's calls

    print("\n5. Emptying the plan file is the rollback.")
    Path("plan.json").write_text("")
    model.requests.clear()
    serve(range(600, 610))
    print("Models now in use:", *sorted({request.body["model"] for request in model.requests}))


if __name__ == "__main__":
    app, provider = Path(__file__).absolute().with_name("shop.py"), Provider()
    with tempfile.TemporaryDirectory() as folder, chdir(folder), ScriptedModel(provider) as model:
        shutil.copy(app, folder)
        sys.path.insert(0, folder)
        os.environ["OPENAI_BASE_URL"] = model.url
        for name in ("TRACEMASK_ENDPOINT", "TRACEMASK_STORE", "TRACEMASK_WEBHOOK"):
            os.environ.pop(name, None)  # the story stays in its folder
        tell(model, provider)
