"""One trial: running the app again on a stored trace, under some interventions.

recording --calibration--> baseline --+
                                      +--> job --play--> played --assessment--> turn --> trial
                          condition --+

`replayer.py` drives these steps. `play.py` is the only one that runs the app, in this process or
in one of `processes/`. While the app runs, `run.py` decides each call with the parts in `calls/`.

- `calibration.py` replays a trace with nothing masked. An audit or a trim does that for every
  input. A lone replay does it only if the trace is not enough, and `verify` cannot. It also finds
  the app's own caches, which `app_caches.py` switches off.
- A job and its result are data, and a `Runtime` holds what belongs to the process: the app and the
  budget. So `play` serves the caller's process and the *hosts* in `processes/` alike, which run the
  app on a Dask worker or from a cold start.
- `boundary/` serves or withholds the calls of known clients. `calls/` masks the others, and answers
  them from `cache/` or pays for new ones. For `verify`, `edits/` tells whether a served call was
  edited. What gets past every seam meets a witness, and `_tracing/overseen.py` lays it to a
  component.
- `assessment.py` compares the result with the baseline, always in the caller's process.

A *condition* is a replay's interventions and its *mode*, which says what to do with a new request:
pay, stop or stub it. A *job* is a condition with the baselines of one input, one for each *turn* of
a conversation. A *variant* labels the replies that replays paid for, and a replay reuses only those
with its own label.

A masked stream is read to its end before its first chunk is handed on, and a stream that was left
early replays only that far. Results gathered as they finish replay, as do a fallback model after a
429, something fetched once a process, a pandas `DataFrame`, a streamed web route, and an httpx
client already used in a notebook. A token that a replay gave the app is removed afterwards, so that
real runs do not use it.
"""
