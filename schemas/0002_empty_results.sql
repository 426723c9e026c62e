-- Whether a tool call found nothing. Deriving the runs again fills it.
ALTER TABLE steps ADD COLUMN empty BOOLEAN;
