-- Deriving the runs again fills these columns.
ALTER TABLE runs ADD COLUMN user_id VARCHAR;
ALTER TABLE runs ADD COLUMN attributes JSON;
