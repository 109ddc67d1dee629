"""A researcher and a writer, as in CrewAI's first tutorial. It knows nothing of tracemask."""

import logging
import os

from crewai import LLM, Agent, Crew, Task

logging.getLogger("crewai.llms").setLevel(logging.ERROR)  # it warns of token counts at each call

llm = LLM(
    model=os.environ.get("MODEL", "gpt-4o-mini"), provider="openai", temperature=0, max_tokens=40
)

researcher = Agent(
    role="Researcher", goal="Find facts about {topic}", backstory="You are exact.", llm=llm
)
writer = Agent(role="Writer", goal="Explain things simply", backstory="You are brief.", llm=llm)

research = Task(
    name="research",
    description="Give two facts about {topic}.",
    expected_output="Two short facts.",
    agent=researcher,
)
write = Task(
    name="write",
    description="Turn the facts about {topic} into one sentence for a child.",
    expected_output="One sentence.",
    agent=writer,
)

crew = Crew(agents=[researcher, writer], tasks=[research, write])

if __name__ == "__main__":
    print(crew.kickoff(inputs={"topic": "volcanoes"}))
