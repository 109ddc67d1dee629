"""AgentOpt's model selection and `trim` on the scripted help desk. It needs agentopt-py.

python benchmarks/trim_beside_agentopt.py
"""

import contextlib
import io
import os
import tempfile

from agentopt import ModelSelector
from help_desk import LARGE, PRICES, SMALL, Build, Script, desk, is_right, question
from trim_help_desk import INPUTS, for_real

import tracemask
from tracemask_bite_proofs import ScriptedModel

QUESTIONS = [question(number) for number in range(INPUTS)]


def by_agentopt(method):
    class Agent:
        def __init__(self, models):
            self.answer = desk(Build(**models))

        def run(self, asked):
            return self.answer(asked)

    selector = ModelSelector(
        agent=Agent,
        models={step: [LARGE, SMALL] for step in ("classifier", "writer", "polisher")},
        eval_fn=lambda asked, answer: float(is_right(asked, answer)),
        dataset=[(asked, asked) for asked in QUESTIONS],
        model_prices={m: {"input_price": i, "output_price": o} for m, (i, o) in PRICES.items()},
        method=method,
    )
    with contextlib.redirect_stdout(io.StringIO()):
        results = selector.select_best()
    # Its own pick is the most accurate, whatever the price. A user would read down its table.
    as_good = [each for each in results if each.accuracy >= results.get_best().accuracy - 0.05]
    cheapest = min(as_good, key=lambda each: each.price)
    return Build(**dict(part.split("=") for part in cheapest.model_name.split(" + ")))


def by_trim():
    return Build().after(tracemask.trim(desk(Build()), QUESTIONS, models=SMALL, prices=PRICES))


def main():
    ways = {
        "AgentOpt, auto": lambda: by_agentopt("auto"),
        "AgentOpt, brute force": lambda: by_agentopt("brute_force"),
        "trim": by_trim,
    }
    for name, choose in ways.items():
        with (
            ScriptedModel(script := Script()) as model,
            tempfile.TemporaryDirectory() as folder,
            contextlib.chdir(folder),  # each keeps its replies in the working directory
        ):
            os.environ.update(OPENAI_BASE_URL=model.url, OPENAI_API_KEY="scripted")
            build = choose()
            calls, dollars = script.calls, script.dollars
            (bill, right), (after, still) = (for_real(b, script, 400) for b in (Build(), build))
        print(
            f"{name}: saves {1 - after / bill:.0%}, right on {still:.1%} against {right:.1%}, for "
            f"{calls:,} calls and ${dollars:.2f}; models {build.classifier}, {build.writer}, "
            f"{build.polisher}",
            flush=True,
        )


if __name__ == "__main__":
    main()
