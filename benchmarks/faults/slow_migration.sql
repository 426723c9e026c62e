-- Stands for a later format. It rewrites a table, takes its time, and would double labels if it ran twice.

INSERT INTO labels SELECT trace_id, NULL, 'value', 'migrated', 'yes', now() FROM runs;

CREATE TABLE steps_anew AS FROM steps;
DROP TABLE steps;
CREATE TABLE ballast AS SELECT md5(i::VARCHAR) AS filler FROM range(200000) AS numbers(i);
ALTER TABLE steps_anew RENAME TO steps;

ALTER TABLE spans ADD COLUMN name_length BIGINT;
UPDATE spans SET name_length = length(name);
