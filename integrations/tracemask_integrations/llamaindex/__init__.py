"""The adapter for LlamaIndex. See docs/frameworks.md.

A component is named by its class, after the variable that holds it, or else after the component
around it: `faq/VectorIndexRetriever`, `search/reranker/LLMRerank`. Selectors, evaluators, node
parsers, local embedding models and direct calls of a docstore or graph store are not components,
and run again in a replay.

- A masked node loses its text and metadata, and keeps its id and score.
- A workflow step's mask covers its events and its writes to `ctx.store`. Each event keeps its
  class, so when you delete a dead step, the next one must take its event.
- A tool that takes a `Context` has a new request once a mask has changed the state.
  `QueryEngineTool`, `RetrieverTool` and a lone `SELECT` are taken to be safe.
- Runs that share a memory or a `Context` are one conversation, until `reset()`. An agent's `state`
  is part of the outcome when the agent is the app.
- Writes to a lasting index, vector store or memory block, and `persist`, are side effects.

A step gets no verdict if its event holds a stream or an index, if it calls `wait_for_event`, or if
it writes to a resource or to a reused workflow. Nor does a function that reuses one `Context`: name
the agent itself. A trace does not replay if its answer depends on the order in which parallel steps
ended, on node ids that each process makes anew, or on the blocks of a `Memory` passed to the agent.
"""

from tracemask.adapter import Adapter
from tracemask_integrations.llamaindex import (
    chats,
    effects,
    entries,
    indexes,
    memory,
    models,
    queries,
    steps,
    tools,
)
from tracemask_integrations.llamaindex.parts import PARTS
from tracemask_integrations.llamaindex.runner import runner

ADAPTER = Adapter(
    seams=[
        *queries.SEAMS,
        *models.SEAMS,
        *tools.SEAMS,
        *steps.SEAMS,
        *effects.SEAMS,
        *entries.SEAMS,
        *chats.SEAMS,
        *memory.SEAMS,
        *indexes.SEAMS,
    ],
    packages=["llama-index-core", "llama-index-workflows"],
    parts=PARTS,
    runner=runner,
)
