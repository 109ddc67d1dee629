"""Record the replies that `tracemask demo` ships, from the model at OPENAI_BASE_URL.

Run it after changing the demo's app, or which replays the audit makes:

    python benchmarks/record_demo.py MODEL "a description of the model"

Replies that the file already holds for that model are not asked for again.
"""

import json
import sys
import tempfile
from pathlib import Path

import httpx

from tracemask import _demo
from tracemask._audit.engine import Audit
from tracemask._tracing.context import open_frame
from tracemask_collector.store import Store

FILE = Path(_demo.__file__).with_name("replies.json")


def main(model: str, source: str) -> None:
    earlier = json.loads(FILE.read_bytes()) if FILE.exists() else {}
    known = earlier["replies"] if earlier.get("model") == model else {}
    used = {}
    endpoint = _demo.live_client()

    def reply(request: httpx.Request) -> httpx.Response:
        body = json.loads(request.content)
        prompt = body["messages"][0]["content"]
        if prompt not in known:
            token = open_frame.set(None)  # the call is already being recorded, one level up
            answer = endpoint.post("chat/completions", json=body).raise_for_status().json()
            open_frame.reset(token)
            text, usage = answer["choices"][0]["message"]["content"], answer["usage"]
            known[prompt] = [text, usage["prompt_tokens"], usage["completion_tokens"]]
        used[prompt] = known[prompt]
        return _demo.completion(*known[prompt])

    client = httpx.Client(base_url="http://recorded/v1/", transport=httpx.MockTransport(reply))
    staged = _demo.stage(client, model)
    with tempfile.TemporaryDirectory() as folder:
        report = Audit(staged.app, Store(folder), staged.settings).run(staged.cases)
    lines = ",\n".join(
        f"{json.dumps(prompt)}: {json.dumps(used[prompt])}" for prompt in sorted(used)
    )
    header = f'"model": {json.dumps(model)},\n"source": {json.dumps(source)}'
    FILE.write_text(f'{{\n{header},\n"replies": {{\n{lines}\n}}\n}}\n', encoding="utf-8")
    print(len(used), "replies;", report.verdicts)


if __name__ == "__main__":
    main(*sys.argv[1:])
