"""The collector: OTLP over HTTP and gRPC, into a store."""
