"""Components together: groups, fallbacks and the removal set."""

from pathlib import Path

import pytest
from kit import FEW, QUICK, audited

import tracemask
from tracemask import component


@component("llm", kind="model")
def ask(prompt):
    return prompt.upper()


def step(name, work=str.upper, **options):
    return component(name, **options)(lambda question: work(question))


@pytest.mark.parametrize("size", [2, 3, 5])
def test_interchangeable_backups_are_redundant_and_the_cheapest_stays(size):
    backups = [step(f"paid{number}", ask) for number in range(size - 1)] + [step("free")]
    unread = step("unread")

    def app(question):
        unread(question)
        return next(filter(None, [backup(question) for backup in backups]), "Unknown.")

    report = audited(app)

    paid = [f"paid{number}" for number in range(size - 1)]
    assert report.verdicts == {"unread": "dead"} | dict.fromkeys([*paid, "free"], "redundant")
    assert report["free"].group == ["free", *paid]
    assert report.removable == ["unread", *paid]


def test_each_of_two_groups_keeps_a_member():
    a, b, c, d = map(step, "abcd")

    def app(question):
        first, second, third, fourth = a(question), b(question), c(question), d(question)
        return [first or second, third or fourth]

    report = audited(app)

    assert [report[name].group for name in "ac"] == [["a", "b"], ["c", "d"]]
    assert (report.removable, report.deferrable) == ([], ["b", "d"])


def test_a_fallback_is_not_proposed_for_removal():
    primary, fallback = step("primary"), step("fallback", "Sorry: {}".format)

    def app(question):
        spare = fallback(question)
        return primary(question) or spare

    report = audited(app)

    assert report.verdicts == {"fallback": "redundant", "primary": "live"}
    assert report["fallback"].kept_because == "it is the fallback for primary"
    assert report.removable == []


@pytest.mark.parametrize("steps_in", [True, False])
def test_a_fallback_stays_although_a_prompt_also_reads_it_in_vain(steps_in):
    primary, spare = step("primary"), step("spare", "Sorry, no news of {}".format)
    first_line = component("first_line", kind="model")(
        lambda text: text.partition("\n")[0] or "Words that no step gave"
    )

    def app(question):
        found = [primary(question), backup := spare(question)]
        context = next(filter(None, found[: 1 + steps_in]), "")
        return first_line(f"{context}\nTone: {backup[:5]}")

    report = audited(app)

    assert report.removable == ([] if steps_in else ["spare"])
    assert ("when primary gives nothing" in (report["spare"].kept_because or "")) == steps_in


def test_keep_holds_a_dead_component_back():
    audit_log, unread = step("audit_log"), step("unread")

    def app(question):
        return (audit_log(question), unread(question), question)[-1]

    report = audited(app, keep="audit_*")

    assert (report.verdicts["audit_log"], report.removable) == ("dead", ["unread"])
    with pytest.raises(tracemask.UsageError, match="Did you mean 'audit_log'"):
        tracemask.audit(app, keep="audit_lg", **QUICK)


def test_a_tool_of_unknown_effects_stays_and_so_does_what_calls_it():
    notify = step("notify", kind="tool")
    wrap_up = step("wrap_up", notify)

    def app(question):
        return (wrap_up(question), question)[-1]

    report = audited(app)
    assert report.removable == []
    assert all("--allow-tools 'notify'" in c.kept_because for c in report.components)

    assert tracemask.audit(app, allow_tools="notify", **QUICK).removable == ["wrap_up", "notify"]


def test_savings_count_a_nested_call_once():
    outer = step("outer", step("inner", ask))

    report = audited(lambda q: (outer(q), q)[-1])

    assert report.removable == ["outer", "inner"]
    assert report.savings.model_calls == report.total.model_calls == len(FEW)


def test_a_step_that_saves_a_file_stays():
    save = step("save", lambda text: Path("report.txt").write_text(text))

    def app(question):
        return (save(question), question)[-1]

    report = audited(app)

    assert (report.removable, report.verdicts, report.warnings) == ([], {"save": "live"}, [])
    assert Path("report.txt").read_text() == FEW[-1]
    assert tracemask.audit(app, side_effects="save", **QUICK).warnings == []


def test_a_fallback_for_a_side_effect_stays():
    letter, sms = step("letter"), step("sms", kind="tool", side_effects=True)

    def app(question):
        spare = letter(question)
        return f"Texted: {question}" if sms(question) else spare

    assert audited(app)["letter"].group == ["letter", "sms"]


@pytest.mark.parametrize("covered", ["0", "3", "5"])
def test_a_fallback_for_only_some_inputs_stays(covered):
    primary, faq = step("primary"), step("faq", "See {}".format)

    def app(question):
        spare = faq(question)
        return primary(question) or (spare if question.endswith(covered) else "Sorry.")

    assert audited(app).removable == []


def test_a_fallback_check_that_the_budget_stopped_is_owned_up_to():
    primary, web = step("primary"), step("web", "See {}".format)

    def app(question):
        spare = web(question)
        reply = ask(primary(question) or "unknown")
        return spare if reply == "UNKNOWN" else reply

    free = audited(app, budget=0)

    assert "whether it is a fallback for" in free["web"].reason
    assert tracemask.audit(app, **QUICK).verdicts["web"] == "redundant"
