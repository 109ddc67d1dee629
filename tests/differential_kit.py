"""Running an app with and without tracemask. `make matrix` does this on old frameworks too."""

import json
import logging
import re

from kit import spans

import tracemask

_GENERATED = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|call_\d+")


def check_unchanged(app, model, caplog):
    """`app` is given a list for what it sees, in order. Returns the spans of its recorded run."""

    def observed():
        model.requests.clear()
        seen = []
        result = app(seen)
        requests = [json.dumps(request.body, sort_keys=True) for request in model.requests]
        return [_GENERATED.sub("id", str(part)) for part in (result, *seen, *requests)]

    alone = observed()
    with caplog.at_level(logging.WARNING, "tracemask"):
        tracemask.instrument(sample=0)
        assert observed() == alone, "it differs at sample=0"
        tracemask.instrument()
        assert observed() == alone, "it differs when recorded"
        tracemask.uninstrument()
    assert not [record.getMessage() for record in caplog.records if record.name == "tracemask"]
    recorded = spans()
    assert recorded, "nothing was recorded"
    assert sum(span.model_calls for span in recorded) >= len(model.requests)
    return recorded
