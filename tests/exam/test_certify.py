import json

import pytest
from kit import command

from tracemask import UsageError
from tracemask._exam import marking
from tracemask._exam.systems import SYSTEMS


def certify(*options):
    done = command("certify", "--store", "exam", "--json", "-", *options)
    return done.returncode, json.loads(done.stdout)


@pytest.mark.slow
def test_the_scripted_exam_for_free_and_then_in_full():
    code, free = certify("--budget", "0", "--size", "75")
    assert (code, free["new_model_calls"], free["precision"]) == (1, 0, 1)
    assert free["kappa"] >= 0.9

    code, full = certify("--size", "75")
    assert (code, full["class_exact"], full["recorded_model_calls"]) == (0, 29, 1350)
    assert full["new_model_calls"] <= 255


def test_the_truth_is_that_of_the_wiring_and_the_inputs_are_distinct():
    truth = marking.truth()
    verdicts = [verdict for system in truth.values() for verdict in system.values()]

    assert [verdicts.count(word) for word in ("live", "dead", "redundant")] == [20, 5, 4]
    for name, system in SYSTEMS.items():
        assert list(truth[name]) == [step.name for step in system.steps]
        assert len(set(system.inputs)) == 150


def test_marks_worked_out_by_hand():
    verdicts = {system: dict(components) for system, components in marking.truth().items()}
    verdicts["rag"]["recipes"] = "inconclusive"
    verdicts["math"] |= {"parser": "dead", "calc_a": "dead"}

    marks = marking.mark(verdicts)

    assert (marks.class_exact, marks.precision, marks.recall) == (26, 8 / 9, 8 / 9)
    assert marks.kappa == pytest.approx((27 / 29 - 481 / 841) / (1 - 481 / 841))


def test_a_truth_that_was_edited_is_refused(monkeypatch):
    monkeypatch.setattr(marking, "SEAL", "0" * 64)

    with pytest.raises(UsageError, match="does not match its seal"):
        marking.truth()
