"""What `tracemask cost` says of parts and of the cache, beside the invoice of a provider."""

import json
from pathlib import Path

import httpx
import pytest
from importing_kit import chat, saved, span

import tracemask

RULES = " ".join(f"Rule {n} is to be kind to customer number {n}." for n in range(150))
CLAUDE = "claude-sonnet-4-6"


@pytest.fixture
def claude(model):
    model.script = lambda request: "Fine."
    with httpx.Client(base_url=model.address) as client:

        def claude(system, question, is_marked=False):
            mark = {"cache_control": {"type": "ephemeral"}} if is_marked else {}
            body = {
                "model": CLAUDE,
                "max_tokens": 50,
                "system": [{"type": "text", "text": system} | mark],
                "messages": [{"role": "user", "content": question}],
            }
            return client.post("/v1/messages", json=body).raise_for_status().json()["content"]

        yield claude


def stamped(number):
    return f"The time is 2026-03-01 10:00:{number:02}.\n{RULES}"


def imported(cli, *prompts, model="gpt-5", sent=2000, **more):
    spans = [
        span(1, None, "ask", chat(sent, 100, model) | prompt | more, trace=f"{n + 1:032x}")
        for n, prompt in enumerate(prompts)
    ]
    cli("import", saved(spans))
    return cli.json("cost")


def said(**texts):
    return {
        f"gen_ai.prompt.{n}.{key}": value
        for n, message in enumerate(texts.items())
        for key, value in zip(("role", "content"), message, strict=True)
    }


def test_parts_add_up_to_the_invoice_and_cache_reads_cover_the_start(cli, model, claude):
    tracemask.record(lambda n: claude(RULES, f"q{n} " * 300, is_marked=True), list(range(8)))
    report = cli.json("cost")
    parts = report["parts"]
    assert sum(part["dollars"] for part in parts.values()) == pytest.approx(model.invoice.dollars)
    rates = {name: 1e6 * part["dollars"] / part["tokens"] for name, part in parts.items()}
    assert rates["instructions"] < 1 < 2 < rates["new_input"]
    assert [part["basis"] for part in parts.values()] == ["estimated", "estimated", "billed"]
    assert report["prefix_breaks"] == []


def test_the_best_cache_is_what_moving_the_named_line_gives(cli, model, claude):
    tracemask.record(lambda n: claude(stamped(n), f"Question {n}?"), list(range(4)))
    report, before = cli.json("cost"), model.invoice.dollars
    [broken] = report["prefix_breaks"]
    assert (broken["line"], broken["is_seen_to_vary"]) == ("The time is 2026-03-01 10:00:00.", True)
    assert report["cache"]["hit_rate"] == 0
    claude(RULES, "Warm it.", is_marked=True)
    model.invoice.clear()
    for n in range(4):
        claude(RULES, f"Question {n}? The time is 2026-03-01 10:00:00.", is_marked=True)
    assert report["cache"]["best_saves"] == pytest.approx(before - model.invoice.dollars, rel=0.03)


@pytest.mark.parametrize("role", ["system", "user"])
def test_one_trace_is_enough_to_name_a_line_that_looks_like_a_time(cli, role):
    [broken] = imported(cli, said(**{role: stamped(7)}))["prefix_breaks"]
    assert not broken["is_seen_to_vary"]
    assert "10:00:07" in cli("cost").out


def test_a_time_that_all_inputs_share_is_fixed_text(cli):
    report = imported(cli, *(said(system=stamped(7), user=q) for q in ("Tea?", "Milk?")))
    assert report["prefix_breaks"] == []
    assert report["cache"]["best_hit_rate"] > 0.9


def test_an_input_that_was_sent_twice_does_not_warm_its_own_cache(cli):
    assert imported(cli, *[said(user=RULES)] * 3)["cache"]["best_hit_rate"] == 0


def test_reasoning_stands_apart_and_a_cheaper_tier_is_named(cli):
    report = imported(cli, said(user="Tea?"), **{"gen_ai.usage.reasoning_tokens": 60})
    assert [report["parts"][part]["tokens"] for part in ("output", "reasoning")] == [40, 60]
    assert report["tiers"][0]["saves"] == pytest.approx(report["dollars"] / 2)


def test_reasoning_is_recorded_from_a_reply(cli, model):
    model.script = lambda request: "Fine."
    body = {"model": "gpt-5", "messages": [{"role": "user", "content": "Tea?"}]}
    replies = []
    tracemask.record(
        lambda _: replies.append(httpx.post(f"{model.url}/chat/completions", json=body)), ["q"]
    )
    reported = replies[0].json()["usage"]["completion_tokens_details"]["reasoning_tokens"]
    assert cli.json("cost")["parts"]["reasoning"]["tokens"] == reported


def test_what_is_unknown_is_not_zero(cli):
    report = imported(cli, {}, model="our-own")
    assert report["parts"]["unread"] == {"tokens": 2000, "dollars": None, "basis": "billed"}
    assert (report["cache"]["best_hit_rate"], report["cache"]["best_saves"]) == (None, None)
    assert "$" not in cli("cost", "--html", "cost.html").out
    assert "$" not in Path("cost.html").read_text()


def test_a_large_store_is_sampled_and_scaled(cli):
    report = imported(cli, *(said(system="Be kind.", user=f"q{n}") for n in range(210)))
    assert report["sample"]["traces"] == 200
    assert sum(part["dollars"] for part in report["parts"].values()) == pytest.approx(
        report["dollars"]
    )
    assert "200 of 210 model calls" in cli("cost").err


def test_half_an_emoji_in_a_quoted_line_is_replaced(cli):
    messages = json.dumps([{"role": "system", "content": f"\ud83d {stamped(7)}"}])
    [broken] = imported(cli, {"gen_ai.input.messages": messages})["prefix_breaks"]
    assert broken["line"].endswith("10:00:07.")


def test_a_quoted_line_is_redacted(cli):
    prompt = said(system=f"User id: ann7@example.com\n{RULES}")
    cli("import", saved([span(1, None, "ask", chat(2000, 9) | prompt)]), "--redact", r"@\S+")
    printed = cli("cost")
    assert "User id: ann7[redacted]" in printed.out
    assert "prompts are redacted" in printed.err


def test_requests_outside_any_trace_are_told_apart_by_their_place(claude, cli):
    tracemask.instrument()
    first = claude(RULES, "One")
    second = claude(RULES, "Two")
    tracemask.uninstrument()

    assert first == second
    steps = {step["name"] for step in cli.json("cost")["steps"]}
    assert {name.split("/")[-3] for name in steps} == {"first", "second"}


def test_each_of_a_steps_several_templates_is_fixed_text(claude, cli):
    def answer(number):
        return claude("Be kind.", f"{RULES.replace('Rule', f'Law{number % 3}')}\nInput:\n{number}")

    tracemask.record(answer, list(range(24)))

    parts = {name: part["tokens"] for name, part in cli.json("cost")["parts"].items()}
    assert parts["instructions"] > 50 * parts.get("new_input", 0)
