# For the OpenTelemetry Collector's contrib distribution, whose `loadbalancing` exporter sends all
# of a trace to one `tracemask serve`. It follows that exporter's README, and is untested.
receivers:
  otlp:
    protocols:
      http:
        endpoint: 127.0.0.1:4318
exporters:
  loadbalancing:
    routing_key: traceID
    protocol:
      otlp:
        headers:
          authorization: Bearer ${env:TRACEMASK_TOKEN}
        tls:
          insecure: true
    resolver:
      static:
        hostnames: [collector-1:4317, collector-2:4317]
service:
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [loadbalancing]
