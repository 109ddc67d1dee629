import pytest
from langchain_openai import ChatOpenAI


@pytest.fixture
def llm(model):
    return ChatOpenAI(model="scripted", temperature=0, stream_usage=True, max_retries=0)
