import pytest
from llama_index.llms.openai import OpenAI


@pytest.fixture
def llm(model):
    usage = {"stream_options": {"include_usage": True}}
    return OpenAI(model="gpt-4o-mini", temperature=0, max_retries=0, additional_kwargs=usage)
