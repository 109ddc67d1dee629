"""A plan's edits and removals, through each provider's SDK and each HTTP client."""

import json
from urllib.request import Request, urlopen

import pytest
import requests
from kit import spans
from providers_kit import CLIENTS, asked

import tracemask
from tracemask_bite_proofs.plans import check_plans


def body(prompt, stream):
    return json.dumps({"model": "m", "messages": asked(prompt), "stream": stream}).encode()


def by_urllib(address, prompt, stream):
    headers = {"content-type": "application/json"}
    return urlopen(Request(f"{address}/v1/chat/completions", body(prompt, stream), headers)).read()


def by_requests(address, prompt, stream):
    url, headers = f"{address}/v1/chat/completions", {"content-type": "application/json"}
    return requests.post(url, body(prompt, stream), headers=headers, stream=stream).text


EVERY = CLIENTS | {"urllib": by_urllib, "requests": by_requests}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("client", EVERY.values(), ids=EVERY)
def test_an_edit_is_sent_or_else_the_original_and_a_removed_call_is_not(
    model, client, stream, monkeypatch
):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")

    def ask(prompt):
        return client(model.address, prompt, stream)

    tracemask.record(ask, ["Which model?"])
    [name] = {span.model for span in spans() if span.kind == "model"}
    check_plans(model, ask, name)
