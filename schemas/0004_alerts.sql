-- What `tracekit alert` remembers between looks. None of it can be rebuilt, and none of it quotes a run.

-- One row for each problem.
CREATE TABLE alerts (id VARCHAR NOT NULL, problem JSON NOT NULL);

-- What there was to say, and which destinations have had it.
CREATE TABLE alert_outbox (number BIGINT NOT NULL, notice JSON NOT NULL);

-- `target` is a problem's id or an agent's name. Without `until`, it is muted for good.
CREATE TABLE alert_mutes (target VARCHAR NOT NULL, until TIMESTAMPTZ);
