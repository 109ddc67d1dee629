import pytest
from langchain_openai import ChatOpenAI


@pytest.fixture
def llm(model):
    # Each `asyncio.run` has a new loop, on which a connection kept from the last one would fail.
    return ChatOpenAI(
        model="scripted",
        temperature=0,
        stream_usage=True,
        max_retries=0,
        default_headers={"Connection": "close"},
    )
