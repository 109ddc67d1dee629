"""What `trim`, `audit` and `verify` promise, beside the invoice of a provider that caches."""

from http import HTTPStatus
from itertools import starmap

import httpx
import pytest
from kit import audited
from trim_kit import WIDE, made, order_in

import tracemask
from tracemask import component
from tracemask._interventions.cuts import WithoutPassage
from tracemask._llm.bills import charges_of
from tracemask._llm.caching import CacheModel
from tracemask._llm.prices import Rates
from tracemask._llm.request import Message, ModelRequest
from tracemask._replay.api import open_store
from tracemask._trim.candidates.marks import options
from tracemask_bite_proofs import ToolCall

ORDERS = [f"order {number}" for number in range(100, 116)]
MARK = {"cache_control": {"type": "ephemeral"}}


def words(tag, count):
    return " ".join(f"{tag}{number % 97}" for number in range(count))


RULES = f"RULES {words('r', 1500)}."


def clerk(request):
    return f"Order {order_in(request.text)}" if "RULES" in request.text else "No idea"


@pytest.fixture
def claude(model):
    model.script = clerk
    with httpx.Client(base_url=model.address) as client:

        def claude(system, *said, model="claude-sonnet-4-6", **more):
            roles = ("user", "assistant") * len(said)
            messages = [{"role": r, "content": text} for r, text in zip(roles, said, strict=False)]
            body = {"model": model, "max_tokens": 500, "system": system, "messages": messages}
            reply = client.post("/v1/messages", json=body | more).raise_for_status()
            return reply.json()["content"][0]["text"]

        yield claude


def invoice(model, app):
    """Of inputs that the provider has not seen, after one that warms what they share."""
    model.cache.clear()
    app("order 900")
    model.invoice.clear()
    for number in range(901, 905):
        app(f"order {number}")
    return model.invoice.dollars


def saved(model, old, new):
    return pytest.approx(1 - invoice(model, new) / invoice(model, old), abs=0.03)


def trimmed(app, **options):
    return tracemask.trim(app, ORDERS, **WIDE, **options)


def conversation(ask, order, kept=None):
    said = [order]
    for turn in range(3):
        reply = ask(*(said if kept is None else said[-2 * kept - 1 :]))
        said += [reply, f"{words(f'{order[-3:]}t{turn}x', 300)} {order}"]
    return reply, len(said)


def test_fewer_documents_are_not_priced_from_the_cache_that_the_recording_filled(model, chat):
    model.script = lambda request: f"Order {order_in(request.text)} {request.text.count('FACT')}"

    @component(kind="retriever")
    def search(order, count):
        return [f"{'FACT ' * (n < 3)}{words(f'{order[-3:]}d{n}x', 400)}" for n in range(count)]

    def app(order, count=5):
        return chat("\n\n".join([*search(order, count), order]), model="gpt-5.4")

    plan = trimmed(app)
    assert made(plan.cuts) == {("items", 3)}
    assert plan.saving == saved(model, app, lambda order: app(order, 3))


def test_a_loop_gets_cache_marks_that_a_few_real_requests_have_tried(model, claude):
    def app(order, marked=False):
        system = [{"type": "text", "text": RULES} | MARK] if marked else RULES
        return conversation(lambda *said: claude(system, *said, **(MARK if marked else {})), order)

    plan = trimmed(app, keep=["items", "rounds"])
    [cut] = plan.cuts
    assert (plan.confirmed, cut.kind, cut.read_first) == (True, "cache", False)
    assert cut.edit == "Add `cache_control` to the system prompt and to the request"
    assert plan.saving == saved(model, app, lambda order: app(order, marked=True))
    assert 0 < plan.saving_when_idle < plan.saving - 0.05
    assert f"the bill falls {plan.saving_when_idle:.0%}" in plan.to_markdown()


def test_marks_that_pay_only_in_busy_traffic_are_read_first_unless_production_is_busy(claude):
    @component
    def app(order):
        return claude(f"{RULES}\n\nThis is about {order}.", "Well?")

    [cut] = trimmed(app).cuts
    assert (cut.kind, cut.read_first) == ("cache", True) and "a block that ends" in cut.edit
    tracemask.instrument()
    for order in ORDERS:
        app(order)
    tracemask.uninstrument()
    assert [(cut.kind, cut.read_first) for cut in trimmed(app).cuts] == [("cache", False)]


@pytest.mark.parametrize("is_one_message", [True, False])
def test_a_mark_moves_back_when_the_passage_that_it_follows_is_cut(model, claude, is_one_message):
    aside = f"Of our past {words('p', 1200)}."

    def app(order, is_cut=False):
        fixed = RULES if is_cut else f"{RULES}\n\n{aside}"
        tail = f"\n\nThis is about {order}."
        if is_cut:
            blocks = [{"type": "text", "text": fixed} | MARK, {"type": "text", "text": tail}]
            return claude(blocks, "Well?")
        return claude(fixed + tail, "Well?") if is_one_message else claude(RULES, aside + tail)

    plan = trimmed(app)
    assert {cut.kind for cut in plan.cuts} == {"cache", "section"}
    assert plan.saving == saved(model, app, lambda order: app(order, is_cut=True))
    assert "fixed" not in plan.to_markdown()


def test_a_mark_after_a_whole_message_stays_off_what_varies_when_a_message_is_cut():
    def request(order):
        texts = [("system", "Be kind."), ("user", "Some rules."), ("user", order)]
        return ModelRequest("claude-sonnet-4-6", tuple(starmap(Message, texts)), api="anthropic")

    marks = options([request("Apples"), request("Pears")], is_direct=True)[0]
    for passage, kept in [("Be kind.", "Some rules."), ("Some rules.", "Be kind.")]:
        sent = marks.apply(WithoutPassage(passage).apply(request("Plums")))
        assert [each.text for each in sent.messages if each.cache_marks] == [kept]


def test_marks_that_the_endpoint_ignores_are_not_advised(model, claude, monkeypatch):
    use = model.cache.use
    monkeypatch.setattr(model.cache, "use", lambda *given: (model.cache.clear(), use(*given))[1])
    plan = trimmed(lambda order: conversation(lambda *said: claude(RULES, *said), order))
    assert "cache" not in {cut.kind for cut in plan.cuts}
    assert any("did not give the cache reads" in cut.why for cut in plan.failed)


def test_a_shorter_history_that_would_spoil_the_cache_is_refused(model, chat):
    model.script = clerk

    def ask(*said):
        roles = ("system", *("user", "assistant") * 3)
        turns = zip(roles, [RULES, *said], strict=False)
        return chat.send([{"role": role, "content": text} for role, text in turns], "gpt-5.4")

    def app(order, kept=None):
        return conversation(ask, f"{words(order[-3:] + 'f', 20)} {order}", kept)

    assert invoice(model, lambda order: app(order, 1)) > 1.1 * invoice(model, app)
    plan = trimmed(app, keep=["rounds"])
    assert ("items", 1) not in made(plan.cuts)
    [refused] = (cut for cut in plan.failed if cut.keep == 1)
    assert refused.why.startswith("it would raise the bill")


def test_what_varies_is_moved_behind_the_fixed_text(model, chat):
    model.script = clerk

    def app(order, moved=False):
        parts = [f"You are helping with {order} today.", RULES]
        return chat("\n".join(parts[::-1] if moved else parts), "Well?", model="gpt-5.4")

    plan = trimmed(app)
    assert [cut.kind for cut in plan.cuts] == ["move"]
    assert plan.cuts[0].edit.startswith('Move "You are helping with order')
    assert plan.saving == saved(model, app, lambda order: app(order, moved=True))


def sharing_a_file(claude, first_model="claude-sonnet-4-6", *, labels=True):
    def ask(order, task, model="claude-sonnet-4-6"):
        file = [{"type": "text", "text": f"RULES {order} {words(order[-3:] + 'f', 4200)}"} | MARK]
        return claude(file, task, model=model)

    label = component("label")(lambda order: ask(order, "Label it", first_model))
    answer = component("answer")(lambda order: ask(order, "Answer it"))

    def app(order):
        if labels:
            label(order)
        return answer(order)

    return app


def test_a_dead_step_that_warms_the_cache_for_another_saves_only_the_difference(model, claude):
    report = audited(app := sharing_a_file(claude), ORDERS[:6])
    share = report.savings.dollars / report.total.dollars
    assert share == saved(model, app, sharing_a_file(claude, labels=False)) and share < 0.15


def test_verify_gives_no_saving_for_an_edit_that_only_finds_the_old_prompts_cached(model, chat):
    model.script = clerk

    def versions(ending):
        return lambda order: chat(
            f"{words(order[-3:], 2000)} RULES {order}{ending}", model="gpt-5.4"
        )

    tracemask.record(versions("."), ORDERS)
    result = tracemask.verify(versions("!"), **WIDE)
    assert model.invoice.lines[-1].read > 1000
    assert (result.verdict, result.saving) == ("same", pytest.approx(0, abs=0.01))


def test_the_provider_is_believed_where_it_read_less_than_its_rules_allow(model, chat):
    model.script = clerk

    def app(order):
        if order_in(order) % 2:
            model.cache.clear()
        return chat(RULES, order, model="gpt-5.4")

    tracemask.record(app, ORDERS, workers=1)
    calls = charges_of(open_store(None).spans("kind = 'model'", []))
    bills = [[call] for call in calls]
    reads = [call.cached for [call] in CacheModel(bills).billed(bills)]
    assert sum(reads) == pytest.approx(sum(call.cached for call in calls), rel=0.1)
    assert [call.cached for [call] in CacheModel(bills).when_idle().billed(bills)] == [0] * 16


def test_calls_made_at_once_or_after_a_long_pause_do_not_warm_each_other(claude):
    def app(order):
        return [claude([{"type": "text", "text": RULES} | MARK], f"{order} {n}") for n in (1, 2)]

    tracemask.record(app, ORDERS[:1])
    first, second = sorted(charges_of(open_store(None).spans("true", [])), key=lambda c: c.start_ns)
    cache = CacheModel([[first, second]])
    later = (second, second._replace(start_ns=first.start_ns), second._replace(pause=400))
    assert [cache.billed([[first, each]])[0][1].cached > 0 for each in later] == [
        True,
        False,
        False,
    ]


def test_own_prices_take_cache_rates_and_those_left_out_are_in_the_usual_ratios():
    def per_million(*given, like=None):
        return [round(rate * 1e6, 6) for rate in Rates.given(given, like)[:5]]

    assert per_million(2, 8) == [2, 8, 0.2, 2.5, 4]
    assert per_million(2, 8, 1, 3) == [2, 8, 1, 3, 4]
    assert per_million(2, 8, like=Rates(10, 40, 5, 10, 10)) == [2, 8, 1, 2, 2]
    with pytest.raises(tracemask.UsageError, match="two to five rates"):
        tracemask.trim(str, ORDERS, prices={"mine": [1]})


def test_effort_comes_down_from_the_default_to_the_models_lowest(model, chat):
    model.script = clerk

    def app(order, **more):
        return chat(f"RULES {order}", model="gpt-5.5", **more)

    plan = trimmed(app)
    assert made(plan.cuts) == {("effort", "none")}
    assert plan.saving == saved(model, app, lambda order: app(order, reasoning_effort="none"))


@pytest.mark.parametrize("obeys", [True, False])
def test_a_reply_that_only_a_later_step_reads_is_made_brief_if_the_model_obeys(model, chat, obeys):
    def script(request):
        is_brief = obeys and "at most" in request.text
        notes = f"order {order_in(request.text)} {words('note', 40 if is_brief else 400)}"
        return notes if "Take notes" in request.text else clerk(request)

    model.script = script
    notes = component("notes")(lambda order: chat(f"Take notes on {order}", model="gpt-4o"))
    plan = trimmed(lambda order: chat(f"RULES {notes(order)}", model="gpt-4o"), keep=["skip"])
    assert made(plan.cuts) == ({("brief", 200)} if obeys else set())


def test_a_tools_long_result_is_clipped_no_further_than_the_answer_allows(model, chat):
    def script(request):
        if not request.tool_results:
            return ToolCall("look_up", {})
        return f"Order {order_in(request.text)}" if "NEEDLE" in request.text else "No idea"

    model.script = script

    def app(order):
        said = [{"role": "user", "content": order}]
        call = {"id": "c", "type": "function", "function": {"name": "look_up", "arguments": "{}"}}
        page = f"{words(order[-3:], 400)} NEEDLE {words(order[-3:], 1700)}"
        said += [{"role": "assistant", "tool_calls": [call]}]
        return chat.send([*said, {"role": "tool", "tool_call_id": "c", "content": page}], "gpt-4o")

    [cut] = trimmed(app).cuts
    assert (cut.kind, cut.tool, cut.keep) == ("clip", "look_up", 4000)


def test_auto_tries_current_models_that_the_endpoint_serves_and_names_all_that_were_paid(
    model, chat
):
    served = {"gpt-5.5", "gpt-5.4-mini"}
    model.script = lambda r: clerk(r) if r.body["model"] in served else HTTPStatus.NOT_FOUND
    plan = trimmed(
        lambda order: chat(f"RULES {order}", model="gpt-5.5"), models="auto", keep="effort"
    )
    assert made(plan.cuts) == {("model", "gpt-5.4-mini")}
    assert set(plan.calls_by_model) == served
    assert all(f"to {name}" in plan.to_markdown() for name in served)


def test_passing_faults_change_no_plan(model, chat):
    def app(order):
        return chat(f"RULES {chat(f'RULES {order}', model='gpt-4o')} {order}", model="gpt-4o")

    def failing(request):
        is_lost = len(model.requests) % 4 == 0
        return (
            [HTTPStatus(500), HTTPStatus(503)][len(model.requests) % 8 == 0]
            if is_lost
            else clerk(request)
        )

    plans = []
    for model.script in (clerk, failing):
        plans.append(trimmed(app, models="gpt-4o-mini", store=f"store{len(plans)}", workers=1))
    calm, stormy = ((plan.confirmed, plan.inputs, made(plan.cuts), plan.saving) for plan in plans)
    assert calm == stormy and calm[2]


@pytest.mark.parametrize("workers", [1, 8])
def test_max_spend_ends_a_long_run_at_the_call_that_would_pass_it(model, chat, workers):
    model.script = lambda _: "Go on"

    def app(order):
        for turn in range(30):
            try:
                chat(f"{turn} {order} {words('w', 900)}", model="gpt-4o")
            except Exception:
                continue

    with pytest.raises(tracemask.UsageError, match="max-spend"):
        trimmed(app, max_spend=0.02, workers=workers)
    assert 0.01 < model.invoice.dollars <= 0.02


def test_a_mark_on_one_step_of_several_is_priced_with_all_its_reads(model, claude):
    @component
    def write(order, marked):
        return claude([{"type": "text", "text": RULES} | MARK] if marked else RULES, order)

    def app(order, marked=False):
        return write(order, marked), claude(f"RULES {words(order[-3:] + 'x', 300)}", order)

    plan = trimmed(app)
    assert plan.saving == saved(model, app, lambda order: app(order, marked=True))
