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

-- The new calls of each round, for --calls-per-hour.
CREATE TABLE IF NOT EXISTS monitor_spending (
    id VARCHAR NOT NULL,
    charged TIMESTAMP NOT NULL,
    app VARCHAR NOT NULL,
    calls BIGINT NOT NULL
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
