"""Replays in other processes: on a Dask cluster, or in a new one on this machine (`fresh`).

    replayer, connection   the audit's process: it keeps the store and the budget, and assesses
    relay                  a Dask task: it passes messages on, and never imports the app
    host                   a process that the relay starts: it runs the app, one replay at a time

The app gets a process of its own because a worker outlives an audit. It would keep an old version
of the app imported, and would run replays side by side that may not be thread-safe.

On a cluster, workers replay with their own keys. Recording, scoring, the store and the budget stay
with the caller. A worker with other code, packages or settings ends the command, and the replies so
far are kept. If one is lost, its new calls are made again, those of allowed tools too.
"""
