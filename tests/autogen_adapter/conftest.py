import pytest
from autogen_kit import Cast


@pytest.fixture
def cast(model):
    return Cast(model)
