-- Sorts the idempotency keys by their text first, and then by stream. The columns and what is
-- unique stay the same, so this is still format 1.
CREATE TEMP TABLE runnev_saved AS SELECT stream, key, seq, batch FROM runnev_keys;
DROP TABLE runnev_keys;
CREATE TABLE runnev_keys (
    stream INTEGER NOT NULL,
    key TEXT NOT NULL,
    seq INTEGER NOT NULL,
    batch INTEGER NOT NULL,
    PRIMARY KEY (key, stream)
) WITHOUT ROWID;
INSERT INTO runnev_keys SELECT * FROM temp.runnev_saved ORDER BY key, stream;
DROP TABLE temp.runnev_saved;
