"""`trim` and `verify` on the scripted help desk: python benchmarks/trim_help_desk.py [RUNS]"""

import os
import sys
import tempfile
from dataclasses import dataclass, replace

from help_desk import BEST, HISTORY, PRICES, SMALL, Build, Script, desk, is_right, question

import tracemask
from tracemask_bite_proofs import ScriptedModel

INPUTS = 200


@dataclass(frozen=True)
class Outcome:
    plan: tracemask.Plan
    build: Build
    saving: float
    best_saving: float
    points_lost: float
    recordings: float


def for_real(build, script, fresh):
    """The endpoint's bill, and the share of right answers, on inputs that were never stored."""
    answer, before = desk(build), script.dollars
    asked = [question(number) for number in range(5000, 5000 + fresh)]
    right = sum(is_right(each, answer(each)) for each in asked)
    return script.dollars - before, right / fresh


def measure(script, store, fresh=400):
    app, inputs = desk(Build()), [question(number) for number in range(INPUTS)]
    tracemask.record(app, inputs, store=store)
    recording = script.dollars
    plan = tracemask.trim(app, store=store, models=[SMALL], prices=PRICES)
    spent, build = script.dollars, Build().after(plan)
    (bill, right), (trimmed, still_right), (best, _) = (
        for_real(each, script, fresh) for each in (Build(), build, BEST)
    )
    lost = 100 * (right - still_right)
    return Outcome(plan, build, 1 - trimmed / bill, 1 - best / bill, lost, spent / recording)


def with_wrong_numbers(answer):
    return lambda asked: answer(asked).replace(
        " months", "1 months" if int(asked[-4:-1]) % 3 == 0 else " months"
    )


def verdicts(build, store):
    apps = {
        "the plan": desk(build),
        "a wrong number in a third": with_wrong_numbers(desk(build)),
        "no sign-off": desk(replace(build, passages=(HISTORY,))),
        "a writer that slips on 40%": desk(replace(build, writer=SMALL)),
    }
    return {name: tracemask.verify(app, store=store).verdict for name, app in apps.items()}


def main(runs):
    for seed in range(runs):
        with ScriptedModel(script := Script(seed)) as model, tempfile.TemporaryDirectory() as store:
            os.environ.update(OPENAI_BASE_URL=model.url, OPENAI_API_KEY="scripted")
            found = measure(script, store)
            print(
                f"seed {seed}: confirmed {found.plan.confirmed}, promised {found.plan.saving:.1%}, "
                f"billed {found.saving:.1%}, best {found.best_saving:.1%}, "
                f"{found.points_lost:.1f} points lost, {found.recordings:.2f} recordings spent; "
                f"{verdicts(found.build, store)}",
                flush=True,
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5)
