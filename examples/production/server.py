"""uvicorn server:api --workers 4"""

from app import answer
from fastapi import FastAPI

api = FastAPI()


@api.post("/answers")
def answers(questions: list[str]) -> list[str]:
    """Each call of `answer` is a trace."""
    return [answer(question) for question in questions]
