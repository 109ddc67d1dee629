"""Record the replies that `tracemask demo` ships, from the model at OPENAI_BASE_URL.

Run it after changing the demo's app, or which replays the audit or the trim makes:

    python benchmarks/record_demo.py MODEL "a description of the model"

Replies that the file already holds for that model are not asked for again.
"""

import json
import sys
import tempfile
from pathlib import Path

from tracemask import _demo
from tracemask._audit.audit import Audit
from tracemask._audit.settings import AuditSettings
from tracemask._llm.client import Chat
from tracemask._source.untraced import untraced
from tracemask._trim.settings import TrimSettings
from tracemask._trim.trim import Trim
from tracemask_collector.store import Store

FILE = Path(_demo.__file__).with_name("replies.json")


def main(model: str, source: str) -> None:
    earlier = json.loads(FILE.read_bytes()) if FILE.exists() else {}
    known = earlier["replies"] if earlier.get("model") == model else {}
    used = {}
    endpoint = Chat.at(model)

    def complete(prompt: str):
        if prompt not in known:
            with untraced():  # the call is already being recorded, one level up
                text, usage = endpoint.complete(prompt, _demo.app.MAX_TOKENS)
                known[prompt] = text, usage.input_tokens, usage.output_tokens
        used[prompt] = known[prompt]
        return known[prompt]

    staged = _demo.stage(Chat.offline(model, complete))
    with tempfile.TemporaryDirectory() as folder:
        report = Audit(staged.app, Store(folder), AuditSettings()).run(staged.cases)
        priced = TrimSettings(prices=_demo.recorded().settings.prices)
        Trim(_demo.stage(Chat.offline(model, complete)).app, Store(folder), priced).run(
            staged.cases
        )
    lines = ",\n".join(
        f"{json.dumps(prompt)}: {json.dumps(used[prompt])}" for prompt in sorted(used)
    )
    header = f'"model": {json.dumps(model)},\n"source": {json.dumps(source)}'
    FILE.write_text(f'{{\n{header},\n"replies": {{\n{lines}\n}}\n}}\n', encoding="utf-8")
    print(len(used), "replies;", report.verdicts)


if __name__ == "__main__":
    main(*sys.argv[1:])
