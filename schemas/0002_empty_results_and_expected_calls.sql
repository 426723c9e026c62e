-- Deriving the runs again fills these columns.
ALTER TABLE steps ADD COLUMN empty BOOLEAN;
ALTER TABLE runs ADD COLUMN expected JSON;
ALTER TABLE runs ADD COLUMN outcome_source VARCHAR;
