import pytest
from crewai import LLM


@pytest.fixture
def llm(model):
    return LLM(model="gpt-4o-mini", temperature=0, max_retries=0)
