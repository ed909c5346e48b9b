-- Format 1. Of these tables, only runnev_outbox is for others to write to.

-- The format that a release must know. An addition that older ones can ignore does not raise it.
CREATE TABLE runnev_schema (version INTEGER NOT NULL);
INSERT INTO runnev_schema VALUES (1);

CREATE TABLE runnev_streams (
    id INTEGER PRIMARY KEY,
    project TEXT NOT NULL,
    name TEXT NOT NULL,
    deleted INTEGER NOT NULL,
    due_at INTEGER,
    -- The rest is out of date while runnev_latest has a row for the stream.
    version INTEGER NOT NULL,
    head INTEGER NOT NULL,
    floor INTEGER NOT NULL,
    newest_id INTEGER NOT NULL,
    newest_seq INTEGER NOT NULL,
    unmarked INTEGER NOT NULL,
    blob BLOB NOT NULL,
    UNIQUE (project, name)
);
CREATE INDEX runnev_streams_live ON runnev_streams (project, name) WHERE deleted = 0;
CREATE INDEX runnev_streams_due ON runnev_streams (due_at) WHERE due_at IS NOT NULL;

-- The last few thousand states, in the order in which they were committed.
CREATE TABLE runnev_journal (
    id INTEGER PRIMARY KEY,
    writer INTEGER NOT NULL,
    stream INTEGER NOT NULL,
    version INTEGER NOT NULL,
    head INTEGER NOT NULL,
    floor INTEGER NOT NULL,
    newest_id INTEGER NOT NULL,
    newest_seq INTEGER NOT NULL,
    unmarked INTEGER NOT NULL,
    blob BLOB NOT NULL
);

-- Which row of the journal is a stream's present state.
CREATE TABLE runnev_latest (stream INTEGER PRIMARY KEY, entry INTEGER NOT NULL);

CREATE VIEW runnev_states AS
SELECT s.id, s.project, s.name, s.deleted, s.due_at,
    coalesce(j.version, s.version) AS version,
    coalesce(j.head, s.head) AS head,
    coalesce(j.floor, s.floor) AS floor,
    coalesce(j.newest_id, s.newest_id) AS newest_id,
    coalesce(j.newest_seq, s.newest_seq) AS newest_seq,
    coalesce(j.unmarked, s.unmarked) AS unmarked,
    coalesce(j.blob, s.blob) AS blob
FROM runnev_streams s
LEFT JOIN runnev_latest l ON l.stream = s.id
LEFT JOIN runnev_journal j ON j.id = l.entry;

-- The batches of all streams, in the order of arrival. Each links to its stream's previous one.
CREATE TABLE runnev_batches (
    id INTEGER PRIMARY KEY,
    stream INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    previous_id INTEGER NOT NULL,
    previous_seq INTEGER NOT NULL,
    ts INTEGER NOT NULL,
    key TEXT,
    blob BLOB NOT NULL,
    events BLOB NOT NULL
);

-- An index of one in every few batches of a stream.
CREATE TABLE runnev_marks (
    stream INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    batch INTEGER NOT NULL,
    PRIMARY KEY (stream, seq)
) WITHOUT ROWID;

CREATE TABLE runnev_keys (
    stream INTEGER NOT NULL,
    key TEXT NOT NULL,
    seq INTEGER NOT NULL,
    batch INTEGER NOT NULL,
    PRIMARY KEY (stream, key)
) WITHOUT ROWID;

CREATE TABLE runnev_outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    project TEXT NOT NULL DEFAULT 'default',
    stream TEXT NOT NULL,
    events TEXT NOT NULL,
    close BOOLEAN NOT NULL DEFAULT 0 CHECK (close IN (0, 1)),
    error TEXT
);
CREATE INDEX runnev_outbox_pending ON runnev_outbox (id) WHERE error IS NULL;
