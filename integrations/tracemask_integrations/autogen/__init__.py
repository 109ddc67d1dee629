"""The adapters for AutoGen's two APIs, which are installed and proved apart.

See docs/frameworks.md.

The classic API, from `autogen` or `pyautogen` 0.2, has its own adapter, `autogen_classic`. Agents
and tools go by their names. If `speaker_selector` can be skipped, round-robin would do.

- A summary made by a model or a function is the answer. Each end of a `GraphFlow` gives one.
- A dropped agent keeps its place, and says a blank. `bypass` has it repeat the last message that it
  heard.
- Masks keep stop words, edge keywords and handoff targets. When you delete a dead agent, its
  handoff must move to another.
- Of a stop condition that is a function, only the words in capitals in its code are kept. If it
  tests anything else, the agent comes out `live`.
- What a person types is served. If a mask changes what they would have read, the verdict is
  `inconclusive`.
- Each run of a team starts with no history. A memory's `add` and `clear` are side effects. Code is
  served, and new code needs `--allow-tools`.
- Classic apps, and teams with classes of your own, run one input at a time.

Agents written directly on `autogen_core`, or on a `runtime` started elsewhere, are not seen.
Classic chats with `clear_history=False` do not replay. Name a function as the app if the task holds
an `Image`, or if a classic chat has a `summary_method` function or async replies.
"""

from tracemask_integrations.autogen.agentchat import AGENTCHAT
from tracemask_integrations.autogen.classic import CLASSIC

__all__ = ["AGENTCHAT", "CLASSIC"]
