-- Which tools fail, which find nothing, and which are slow? The failure rate is over calls with a known outcome:
-- those that were requested and never answered are counted apart. An empty result is no failure.
SELECT
    name AS tool,
    count(*) AS calls,
    count(*) FILTER (status = 'failed') AS failed,
    count(*) FILTER (status = 'requested') AS unanswered,
    avg((status = 'failed')::INTEGER) FILTER (status <> 'requested') AS failure_rate,
    median(duration_ms) AS median_ms,
    quantile_disc(duration_ms, 0.95) AS p95_ms,
    min(run_id) FILTER (status = 'failed') AS example_failure,
    count(*) FILTER (empty) AS empty
FROM steps
WHERE kind = 'tool'
GROUP BY name
ORDER BY failed DESC, calls DESC, tool;
