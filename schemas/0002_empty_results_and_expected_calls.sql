-- Deriving the runs again fills these columns.
ALTER TABLE steps ADD COLUMN empty BOOLEAN;
ALTER TABLE runs ADD COLUMN expected JSON;
ALTER TABLE runs ADD COLUMN outcome_source VARCHAR;

-- The readers of these formats now keep expected calls and verdicts, so do not skip their files as unchanged.
UPDATE files SET fingerprint = NULL, read_bytes = NULL
WHERE format IN ('tau-bench', 'tau2', 'messages', 'table', 'langfuse', 'langsmith', 'mlflow', 'phoenix');
