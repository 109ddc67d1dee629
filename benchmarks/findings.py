"""A findings study of 10,000 cases of 8 findings, beside its bare leave-one-out calls.

python benchmarks/findings.py
"""

import random
import time
from math import prod

from tracemask import studies

dice = random.Random(0)
CASES = [{f"agent{n}": dice.random() / (n + 1) * (n < 7) for n in range(8)} for _ in range(10_000)]


def decide(findings):
    return 1 - prod(1 - risk for risk in findings.values()) > 0.8


started = time.perf_counter()
for case in CASES:
    for agent in ("", *case):
        decide({name: risk for name, risk in case.items() if name != agent})
bare = time.perf_counter() - started
started = time.perf_counter()
study = studies.findings(CASES, decide)
study.to_json()
whole = time.perf_counter() - started
print(f"{whole:.1f} s with its JSON, {whole / bare:.0f} times the bare calls")
