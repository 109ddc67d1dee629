"""A support desk that has grown: a Flow around a crew. It knows nothing of tracemask.

Three things in it are waste. Nobody reads `mood`, `company_news` has nothing to do with any
question, and `proofread` has little to correct.
"""

import logging
import os
import re

from crewai import LLM, Agent, Crew, Flow, Task
from crewai.flow import and_, listen, start
from pydantic import BaseModel

STATUSES = ["shipped on Monday", "still being packed", "delivered on Friday", "cancelled"]

logging.getLogger("crewai.llms").setLevel(logging.ERROR)  # it warns of token counts at each call

llm = LLM(
    model=os.environ.get("MODEL", "gpt-4o-mini"), provider="openai", temperature=0, max_tokens=40
)


def reply_crew():
    def member(role, goal):
        return Agent(role=role, goal=goal, backstory="You work for a bookshop.", llm=llm)

    mood = Task(
        name="mood",
        description="Is this customer calm or upset? {question}",
        expected_output="One word.",
        agent=member("Analyst", "Read the customer's mood"),
    )
    draft = Task(
        name="draft",
        description="Answer the customer.\nQuestion: {question}\nRecord: {order}\nNews: {news}",
        expected_output="One sentence.",
        agent=member("Clerk", "Answer from the record"),
        context=[],
    )
    proofread = Task(
        name="proofread",
        description="Correct any spelling mistakes in the reply, and change nothing else.",
        expected_output="The reply.",
        agent=member("Proofreader", "Leave correct text alone"),
        context=[draft],
    )
    tasks = [mood, draft, proofread]
    return Crew(agents=[task.agent for task in tasks], tasks=tasks)


class Ticket(BaseModel):
    question: str = ""
    order: str = ""
    news: str = ""


class SupportDesk(Flow[Ticket]):
    @start()
    def find_order(self):
        number = int(re.search(r"\d+", self.state.question)[0])
        self.state.order = f"Order {number} is {STATUSES[number % len(STATUSES)]}."

    @start()
    def company_news(self):
        self.state.news = "Our office dog has turned five."

    @listen(and_(find_order, company_news))
    def reply(self):
        return reply_crew().kickoff(inputs=self.state.model_dump()).raw


if __name__ == "__main__":
    print(SupportDesk().kickoff(inputs={"question": "Where is order 1001?"}))
