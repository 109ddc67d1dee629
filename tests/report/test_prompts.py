"""Prompts on a trace's page, and the page of `cost`, in Chromium."""

import json
from pathlib import Path

import httpx
from importing_kit import TRACE, chat, saved, span
from kit import collecting

import tracemask

SCRIPT = "<script>alert(1)</script><img src=x>"
IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{'QUJD' * 5000}"}}
TURNS = [{"role": ("user", "assistant")[n % 2], "content": f"turn {n}"} for n in range(131)]
BRIEF = [("system", "Be brief."), ("user", "Tea?")]
REQUESTS = {
    "responses": ("/v1/responses", {"instructions": "Be brief.", "input": "Tea?"}),
    "ollama": ("/api/generate", {"system": "Be brief.", "prompt": "Tea?", "stream": False}),
    "gemini": (
        "/v1beta/models/m:generateContent",
        {
            "systemInstruction": {"role": "user", "parts": [{"text": "Be brief."}]},
            "contents": [{"role": "user", "parts": [{"text": "Tea?"}]}],
        },
    ),
    **{
        name: ("/v1/chat/completions", {"messages": messages})
        for name, messages in {
            "image": [{"role": "user", "content": [{"type": "text", "text": "Tea?"}, IMAGE]}],
            "many": TURNS,
            "long": [{"role": "user", "content": f"Read this. {'word ' * 5000} Tea?"}],
        }.items()
    },
}


def said(page):
    blocks = page.locator(".pair > div:first-child .said")
    return list(zip(*(blocks.locator(tag).all_inner_texts() for tag in ("b", "pre")), strict=True))


def test_every_prompt_reads_as_it_was_sent(browser, cli, model):
    model.script = lambda request: "Fine."

    def app(name):
        path, body = REQUESTS[name]
        return httpx.post(model.address + path, json={"model": "m"} | body).status_code

    ids = dict(zip(REQUESTS, tracemask.record(app, list(REQUESTS)), strict=True))
    foreign = {
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": "Be brief."}]),
        "gen_ai.input.messages": json.dumps([{"role": "user", "content": "Tea?"}]),
    }
    cli("import", saved([span(1, None, "chat", chat(9, 1) | foreign)]))
    page, shown = browser.new_page(), {}
    with collecting() as (_, url):
        for name, id in (ids | {"foreign": TRACE}).items():
            page.goto(f"{url}/traces/{id}")
            page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
            shown[name] = said(page)
            assert "QUJDQUJD" not in page.inner_text("main")
    assert [shown[name] for name in ("responses", "ollama", "gemini", "foreign")] == [BRIEF] * 4
    assert [label for label, _ in shown["image"]] == ["user", "user: image_url"]
    texts = [text for _, text in shown["many"]]
    assert (texts[0], texts[50], texts[-1]) == ("turn 0", "[31 messages not shown]", "turn 130")
    [(_, long)] = shown["long"]
    assert (long[:10], "characters not shown" in long, long[-4:]) == ("Read this.", True, "Tea?")


def test_the_cost_page_draws_each_part_and_keeps_text_as_text(visit, cli):
    system = f"{SCRIPT} 2026-03-01\n{'Be kind to all. ' * 400}"
    messages = [{"role": "system", "content": system}, {"role": "user", "content": "Tea? " * 99}]
    attributes = chat(2000, 500) | {"gen_ai.input.messages": json.dumps(messages)}
    cli("import", saved([span(1, None, SCRIPT, attributes)]))
    cli("cost --html cost.html")
    page = visit(Path("cost.html").resolve().as_uri())
    widths = {
        each.get_attribute("title"): each.bounding_box()["width"]
        for each in page.locator(".stack .part").all()
    }
    assert widths["Output"] > widths["Fixed instructions"] > widths["New input"] > 0
    assert f'"{SCRIPT} 2026-03-01" in the system prompt' in page.inner_text("main")
