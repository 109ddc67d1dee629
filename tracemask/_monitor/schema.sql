-- The monitor's part of the store. docs/monitor.md describes it. Times are in UTC.

CREATE TABLE IF NOT EXISTS monitor_rounds (
    audit_id VARCHAR NOT NULL,
    created TIMESTAMP NOT NULL,
    app VARCHAR NOT NULL,
    version VARCHAR,
    dead_share DOUBLE,
    round JSON NOT NULL
);

CREATE TABLE IF NOT EXISTS monitor_alerts (
    id VARCHAR NOT NULL,
    created TIMESTAMP NOT NULL,
    app VARCHAR NOT NULL,
    version VARCHAR,
    kind VARCHAR NOT NULL,
    alert JSON NOT NULL,
    delivered BOOLEAN
);

CREATE TABLE IF NOT EXISTS monitor_spending (
    id VARCHAR NOT NULL,
    charged TIMESTAMP NOT NULL,
    app VARCHAR NOT NULL,
    calls BIGINT NOT NULL
);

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
