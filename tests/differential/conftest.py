from functools import partial

import pytest
from differential_kit import check_unchanged


@pytest.fixture
def unchanged(model, caplog):
    return partial(check_unchanged, model=model, caplog=caplog)
