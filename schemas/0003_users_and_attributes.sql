-- Deriving the runs again fills these columns.
ALTER TABLE runs ADD COLUMN user_id VARCHAR;
ALTER TABLE runs ADD COLUMN attributes JSON;

-- The readers of these formats now keep the user id, so do not skip their files as unchanged.
UPDATE files SET fingerprint = NULL, read_bytes = NULL WHERE format IN ('messages', 'langfuse', 'mlflow');
