"""The adapter for LangChain and LangGraph. See docs/frameworks.md.

How components are named:

- Graph node: `critic`; in a subgraph, `team/critic`; in `create_agent(name="support")`,
  `support/model`.
- Middleware hook: `PIIMiddleware[email].before_model`. Wrapping hooks are part of `model` and
  `tools`.
- Lambda or sequence: By its `run_name`, function or map key; else `step2/lambda`.
- Retriever, reranker, or a model outside any step: By its name or class, after its variable:
  `faq/VectorStoreRetriever`.

Prompts, parsers and routing functions are not components, nor is a `RunnableGenerator` or a direct
search of a vector store. They run again in a replay.

- A node's mask covers the keys that it changed. `drop` is no update, and a `Command` keeps its
  `goto`. Where a node adds to a list that it was given, only the addition is masked.
- `bypass` gives each key the value that it had, or the one in the state that it most resembles: a
  rewriter's `query` becomes the `question`.
- LangChain's own middleware is masked only where it acts. A PII filter that never did is
  `inconclusive`.
- A graph with a checkpointer gets a new thread for each input. `interrupt()` pauses as it did, and
  what it asks is compared.
- Writes to a store, a message history or a lasting vector store are side effects. Node and LLM
  caches are neither read nor written.
- Under `instrument()`, a `batch` is a trace for each input, or one in all if a step takes them
  together.

A trace does not replay if its answer depends on `get_state_history`, on a history's `messages` read
directly, on `RunnableWithMessageHistory` without `history_messages_key`, or on a tool's callbacks.

A *side effect* is a write that a replay compares and never makes. A call is *served* when a replay
answers it from the recording; it then fires no callbacks.
"""

from tracemask.adapter import Adapter
from tracemask_integrations.langchain import (
    batches,
    caches,
    chains,
    checkpoints,
    entries,
    histories,
    indexes,
    models,
    nodes,
    retries,
    retrievers,
    stores,
    tools,
)
from tracemask_integrations.langchain.parts import PARTS
from tracemask_integrations.langchain.runner import runner

ADAPTER = Adapter(
    seams=[
        *nodes.SEAMS,
        *tools.SEAMS,
        *retrievers.SEAMS,
        *models.SEAMS,
        *chains.SEAMS,
        *batches.SEAMS,
        *entries.SEAMS,  # after the chains, so that a root opens around a step on the same method
        *checkpoints.SEAMS,
        *stores.SEAMS,
        *histories.SEAMS,
        *indexes.SEAMS,
        *caches.SEAMS,
        *retries.SEAMS,
    ],
    packages=["langchain-core", "langgraph", "langgraph-checkpoint", "langgraph-prebuilt"],
    parts=PARTS,
    runner=runner,
)
