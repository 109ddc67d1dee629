-- Format 1. A span is one call of a component.
--
-- Values are stored as JSON, and nothing is pickled. What JSON lacks gets a tag, as in `{"$":
-- "tuple", "items": [1, 2]}`. A model call's `input` is its request as it was sent, and its
-- attribute `tracemask.dialect` names the format. Prompts and histories that repeat are compressed
-- together, so the database holds them about once.

-- One row, whose `version` is the number of the format.
CREATE TABLE format AS SELECT 1 AS version;

-- One row per span, of recordings and replays alike. Recordings have `baseline_id IS NULL`. So do
-- the calls to a judge or paraphraser, named `tracemask.judge` and `tracemask.paraphraser`, which
-- have no root. Of an audit's replay that changed nothing, only the root, the masked spans and the
-- calls that were not in the recording are kept; its root carries the tokens of the rest.
--
-- - `trace_id`, `span_id`, `parent_id`: OpenTelemetry ids, in hex.
-- - `name`: The component's name.
-- - `kind`: `step`, `agent`, `model`, `tool` or `retriever`.
-- - `role`: `root` (the app), `component` (gets a verdict) or `call` (charged to the component
--   around it). Another tool's span is `unplaced` until a command has read its trace.
-- - `path`: The components around it, outermost first.
-- - `start_ns`, `end_ns`: Unix time in nanoseconds.
-- - `adapter`: What recorded it: `component`, `http`, a client's or a framework's adapter, or
--   `foreign:` and another tool's vocabulary.
-- - `input`, `output`: JSON. A stream's output is its chunks; a masked span's is the masked value.
-- - `error`: What it raised, or a service's failure. On a replay's root, why the status is not
--   `ok`.
-- - `unreplayable`: Why a value was not stored whole.
-- - `side_effects`: True, false, or null if unknown.
-- - `model`: The model that was asked for.
-- - `model_calls`: 1 on a model call; 0 elsewhere, also on a model span that only wraps another.
-- - `input_tokens`, `output_tokens`, `cached_tokens`: The input includes what a cache read or
--   wrote, and the output includes reasoning. `tracemask.usage.estimated` among the attributes
--   marks an estimate.
-- - `baseline_id`: In a replay, the recording's `trace_id`.
-- - `source`: In a replay: `ran`, `recorded` (served from the recording), `new` (made now and
--   kept), `reused` (from an earlier replay) or `skipped`.
-- - `mask`: The mask applied to it.
-- - `attributes`: The other attributes, as JSON. A span's events are under `otel.events`.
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

-- One row per audit: `audit_id`, `created` (UTC), `app`, and `report`, the JSON report.
CREATE TABLE audits (
    audit_id VARCHAR NOT NULL,
    created TIMESTAMP NOT NULL,
    app VARCHAR NOT NULL,
    report JSON NOT NULL
);

-- One row per trace, recorded or replayed: `trace_id`, `spans`, `model_calls`, `new_model_calls`,
-- `tokens`.
CREATE VIEW trace_totals AS
SELECT
    trace_id,
    count(*) AS spans,
    sum(model_calls)::BIGINT AS model_calls,
    coalesce(sum(model_calls) FILTER (source IN ('new', 'ran')), 0)::BIGINT AS new_model_calls,
    (coalesce(sum(input_tokens), 0) + coalesce(sum(output_tokens), 0))::BIGINT AS tokens
FROM spans
GROUP BY trace_id;

-- One row per recording.
--
-- - `trace_id`, `app`: The trace, and the name of the app that made it.
-- - `case_id`, `conversation`: The case's id and the conversation's, if any.
-- - `started`, `seconds`: Start in UTC, and duration.
-- - `spans`, `model_calls`, `tokens`: Totals.
-- - `input`, `output`, `error`: The root span's.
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

-- One row per replay, beside its recording. An audit does not store its unmasked replays that
-- matched, nor the free ones that stopped at a new call.
--
-- - `audit_id`: Null for a replay outside an audit.
-- - `baseline_id`, `replay_id`: The two traces.
-- - `condition`: `critic=drop`, several of those, `unmasked`, or `control` for a second, unmasked
--   run.
-- - `status`, `error`: The status, and its reason.
-- - `changed`: Whether the answer or a side effect differs. Null if the replay gives no evidence.
-- - `input`: The recording's input.
-- - `unmasked_answer`, `masked_answer`: As text, with any side effects that differ.
-- - `unmasked_tokens`, `masked_tokens`: The tokens of each run. A served call counts at its
--   recorded size.
-- - `new_model_calls`: The calls that this replay paid for.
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
