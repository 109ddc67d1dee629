import re
import subprocess
import sys

import pytest
from kit import ROOT


@pytest.mark.slow
def test_the_example_takes_a_plan_from_the_first_bill_to_its_rollback():
    story = [sys.executable, ROOT / "examples" / "production" / "story.py"]
    done = subprocess.run(story, capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stdout + done.stderr
    *_, shipped, drifted, rolled_back = re.split(r"^\d\. ", done.stdout, flags=re.M)
    receipt = re.search(r"interval: (\d+)% to (\d+)%\). The plan promised (\d+)%", shipped)
    low, high, promised = map(int, receipt.groups())
    assert 0 < low <= promised <= high
    assert "That is within the margin of 10%" in shipped and "ALERT" not in shipped
    assert re.search(r"ALERT shop:answer 1.0: Plan \w+ is harming answers", drifted)
    assert rolled_back.endswith("Models now in use: gpt-4o\n")
