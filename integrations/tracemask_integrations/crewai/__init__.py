"""The adapter for CrewAI. See docs/frameworks.md.

A task goes by its `name`, or else its agent's role: `Desk/reply` in a named crew. Others are named
like `coworker/Researcher`, `crew/knowledge` and `memory`. A flow's routers are not components.

- A task is masked after its guardrails. The mask reaches later tasks, `task.output` and callbacks.
- Dropping the last task leaves a blank answer, where CrewAI would fall back on the task before.
  `bypass` asks that question.
- A flow step's mask covers what it returns and what it changes in the state. Its listeners still
  run. A flow that returns nothing answers with its whole state.
- Writes to memory, knowledge, `output_file` and `@persist` are side effects. Human input is served.
  Logs, checkpoints and `max_rpm` are off, and the tool cache is empty.
- What a task hands to its own `callback` counts as outcome, though that code does run again. So
  does what a step reads, if it returns nothing or calls something like `save`.
- A crew named as the app is copied for each run. A function that reuses one crew needs `--workers
  1`, and one that reuses a Flow object cannot be replayed.

A trace does not replay if an earlier run's cache answered a tool, or if the answer is read back
from an `output_file`. `inject_date=True` needs `--ignore 'Current Date: .*'`. To keep
`input_files`, `from_checkpoint` or `resume`, name a function that passes them. Functions in
`llm.call(available_functions=...)` are not seen.
"""

from tracemask.adapter import Adapter
from tracemask_integrations.crewai import (
    agents,
    effects,
    entries,
    flows,
    knowledge,
    memory,
    models,
    outputs,
    tasks,
    threads,
    tools,
)
from tracemask_integrations.crewai.parts import PARTS
from tracemask_integrations.crewai.runner import runner

ADAPTER = Adapter(
    seams=[
        *tasks.SEAMS,
        *agents.SEAMS,
        *flows.SEAMS,
        *tools.SEAMS,
        *knowledge.SEAMS,
        *memory.SEAMS,
        *models.SEAMS,
        *threads.SEAMS,
        *effects.SEAMS,
        *outputs.SEAMS,  # after the effects, which are then given what these have masked
        *entries.SEAMS,  # after the agents, so that a root opens around a turn on the same method
    ],
    packages=["crewai"],
    parts=PARTS,
    runner=runner,
)
