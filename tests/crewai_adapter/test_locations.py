from crewai import Agent, Crew, Task
from crewai.flow import start
from crewai.tools import tool
from crewai_kit import Echo, LightFlow
from kit import located

import tracemask


@tool
def lookup(query: str) -> str:
    """Look it up."""
    return query


def research_crew():
    clerk = Agent(role="Clerk", goal="File", backstory="None", llm=Echo())
    tasks = [
        Task(description="Find geese in {place}", expected_output="Text", agent=clerk),
        Task(description="Count the geese", expected_output="Text", agent=clerk),
    ]
    return Crew(agents=[clerk], tasks=tasks)


class Steps(LightFlow):
    @start()
    def begin(self):
        editor = Agent(role="Goose editor", goal="Edit", backstory="None", llm=Echo())
        lookup.run(query="geese")
        return editor.kickoff(research_crew().kickoff({"place": "Kent"}).raw).raw


def test_where_components_are():
    tracemask.record(Steps, [{}])

    assert {name: line[:28] for name, line in located().items()} == {
        "begin": "def begin(self):",
        "lookup": "def lookup(query: str) -> st",
        "Clerk 1": 'Task(description="Find geese',
        "Clerk 2": 'Task(description="Count the ',
        "Goose editor": 'editor = Agent(role="Goose e',
    }
