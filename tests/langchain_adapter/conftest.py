import httpx
import pytest
from langchain_openai import ChatOpenAI


@pytest.fixture(scope="session")
def clients():
    """Shared, since making a client loads every root certificate."""
    # Each `asyncio.run` has a new loop, on which a connection kept from the last one would fail.
    limits = httpx.Limits(max_keepalive_connections=0)
    with httpx.Client(limits=limits) as client:
        yield {"http_client": client, "http_async_client": httpx.AsyncClient(limits=limits)}


@pytest.fixture
def llm(model, clients):
    return ChatOpenAI(model="scripted", temperature=0, stream_usage=True, max_retries=0, **clients)
