-- Deriving the runs again fills these columns.
ALTER TABLE steps ADD COLUMN system_bytes BIGINT;
ALTER TABLE steps ADD COLUMN system_hash VARCHAR;
ALTER TABLE steps ADD COLUMN history_bytes BIGINT;
