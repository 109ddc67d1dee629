-- Format 1. docs/store.md describes each table and view.

CREATE TABLE format AS SELECT 1 AS version;

CREATE TABLE spans (
    trace_id VARCHAR NOT NULL,
    span_id VARCHAR NOT NULL,
    parent_id VARCHAR,
    name VARCHAR NOT NULL,
    kind VARCHAR NOT NULL,
    role VARCHAR NOT NULL,
    start_ns BIGINT NOT NULL,
    end_ns BIGINT NOT NULL,
    path VARCHAR[] NOT NULL,
    adapter VARCHAR,
    input VARCHAR USING COMPRESSION zstd,
    output VARCHAR USING COMPRESSION zstd,
    error VARCHAR,
    unreplayable VARCHAR,
    side_effects BOOLEAN,
    model VARCHAR,
    model_calls BIGINT NOT NULL,
    input_tokens BIGINT,
    output_tokens BIGINT,
    cached_tokens BIGINT,
    baseline_id VARCHAR,
    source VARCHAR,
    mask VARCHAR,
    attributes JSON NOT NULL USING COMPRESSION zstd
);

CREATE TABLE audits (
    audit_id VARCHAR NOT NULL,
    created TIMESTAMP NOT NULL,
    app VARCHAR NOT NULL,
    report JSON NOT NULL
);

CREATE VIEW trace_totals AS
SELECT
    trace_id,
    count(*) AS spans,
    sum(model_calls)::BIGINT AS model_calls,
    coalesce(sum(model_calls) FILTER (source IN ('new', 'ran')), 0)::BIGINT AS new_model_calls,
    (coalesce(sum(input_tokens), 0) + coalesce(sum(output_tokens), 0))::BIGINT AS tokens
FROM spans
GROUP BY trace_id;

CREATE VIEW traces AS
SELECT
    trace_id,
    coalesce(root.attributes ->> '$."tracemask.app"', root.name) AS app,
    root.attributes ->> '$."tracemask.case.id"' AS case_id,
    root.attributes ->> '$."gen_ai.conversation.id"' AS conversation,
    make_timestamp(root.start_ns // 1000) AS started,
    (root.end_ns - root.start_ns) / 1e9 AS seconds,
    totals.spans,
    totals.model_calls,
    totals.tokens,
    root.input,
    root.output,
    root.error
FROM spans AS root
JOIN trace_totals AS totals USING (trace_id)
WHERE root.role = 'root' AND root.baseline_id IS NULL;

CREATE VIEW masked_vs_unmasked AS
SELECT
    masked.attributes ->> '$."tracemask.replay.audit"' AS audit_id,
    masked.baseline_id,
    masked.trace_id AS replay_id,
    masked.attributes ->> '$."tracemask.replay.condition"' AS condition,
    masked.attributes ->> '$."tracemask.replay.status"' AS status,
    (masked.attributes ->> '$."tracemask.replay.changed"')::BOOLEAN AS changed,
    baseline.input,
    masked.attributes ->> '$."tracemask.replay.baseline_answer"' AS unmasked_answer,
    masked.attributes ->> '$."tracemask.replay.answer"' AS masked_answer,
    masked.error,
    baseline_totals.tokens AS unmasked_tokens,
    masked_totals.tokens AS masked_tokens,
    masked_totals.new_model_calls
FROM spans AS masked
JOIN spans AS baseline ON baseline.trace_id = masked.baseline_id AND baseline.role = 'root'
JOIN trace_totals AS masked_totals ON masked_totals.trace_id = masked.trace_id
JOIN trace_totals AS baseline_totals ON baseline_totals.trace_id = masked.baseline_id
WHERE masked.role = 'root';
