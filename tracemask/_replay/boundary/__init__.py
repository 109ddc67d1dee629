"""Keeping a replay from changing anything real.

A *crossing* is one read or write of a database, file or service, and a *known client* is one whose
crossings an adapter describes.

- When a replay skips a write, the app gets the result that the real write gave, such as the new
  row's id.
- Writes are compared with an unmasked replay's, in any order. Times, ids and counters that differ
  between unmasked runs are ignored. If other text differs, nothing is `dead` on that input: use
  `--ignore`.
- A replay that reads back a write which differs is stopped, since its answer is unknown.
- Threads and tasks that a run starts belong to it. A write up to 2 s after the answer is still
  compared, and a later one only withheld. A worker that was already running belongs to the run
  whose item it took last.
- A trace stores up to 5,000 rows of a read, and a text file of up to 256 KiB that the app both
  reads and writes. Beyond that, or beside a word such as `password`, a replay reads the real thing.
  So does a listing of a folder.

A replay's Prometheus, OpenTelemetry, statsd and DogStatsD measurements are dropped. A
`QueueHandler` or `MemoryHandler` is given none of its records, and those are not compared. A worker
that sends in batches may drop the last recorded items along with a replay's.
"""
