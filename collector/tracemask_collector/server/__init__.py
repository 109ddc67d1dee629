"""The collector: a server that receives OTLP over HTTP and gRPC, and writes it to a store.

HTTP takes protobuf and JSON, plain, gzip or deflate, and gRPC gives the codes that match these:

- 200, with `partial_success`: Some spans have an invalid id or time. The rest are stored.
- 400, 415: The body is not OTLP, or nests too deep: 100 levels, or 64 in JSON.
- 401: The token is missing or wrong.
- 413: The body is over `--max-request` (64 MiB) when unpacked. One near that takes several times
  its size in memory.
- 503, which senders retry: 256 MiB wait for the database, under 128 MiB of disk is free, or the
  body takes over 30 s.
"""
