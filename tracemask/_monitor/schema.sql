-- The monitor's part of the store. Times are in UTC.

-- Each round's report is in `audits`, and `round` is a Round of results.py.
CREATE TABLE IF NOT EXISTS monitor_rounds (
    audit_id VARCHAR NOT NULL,
    created TIMESTAMP NOT NULL,
    app VARCHAR NOT NULL,
    version VARCHAR,
    dead_share DOUBLE,
    round JSON NOT NULL
);

-- `delivered` is null without a webhook.
CREATE TABLE IF NOT EXISTS monitor_alerts (
    id VARCHAR NOT NULL,
    created TIMESTAMP NOT NULL,
    app VARCHAR NOT NULL,
    version VARCHAR,
    kind VARCHAR NOT NULL,
    alert JSON NOT NULL,
    delivered BOOLEAN
);

-- The new calls of each round, for --calls-per-hour. An id starts with what they were for.
CREATE TABLE IF NOT EXISTS monitor_spending (
    id VARCHAR NOT NULL,
    charged TIMESTAMP NOT NULL,
    app VARCHAR NOT NULL,
    calls BIGINT NOT NULL
);

-- A row for each conversation of a plan's holdout that was replayed with the plan. `conversation`
-- is a digest of its id, and `marks` are the Marks of harm.py.
CREATE TABLE IF NOT EXISTS monitor_evidence (
    app VARCHAR NOT NULL,
    plan VARCHAR NOT NULL,
    promised DOUBLE NOT NULL,
    conversation VARCHAR NOT NULL,
    created TIMESTAMP NOT NULL,
    version VARCHAR,
    trace_ids VARCHAR[] NOT NULL,
    marks JSON NOT NULL
);

-- A row for each component in each round. `verdict` is the one that stands, `latest` that round's.
CREATE VIEW IF NOT EXISTS monitor_verdicts AS
SELECT
    audit_id,
    created,
    app,
    version,
    standing ->> 'name' AS component,
    standing ->> 'verdict' AS verdict,
    standing ->> 'latest' AS latest,
    (standing ->> 'tried')::INTEGER AS tried
FROM (SELECT *, unnest(round -> '$.standings[*]') AS standing FROM monitor_rounds)
WHERE (standing ->> 'latest') IS NOT NULL;
