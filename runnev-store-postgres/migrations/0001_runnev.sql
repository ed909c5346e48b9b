-- Runnev's format 1. This is one statement, and does nothing where it has run before.
DO $migration$ BEGIN

PERFORM pg_advisory_xact_lock(1920298606, 1);
IF EXISTS (
    SELECT FROM pg_tables
    WHERE tablename = 'runnev_format' AND schemaname = ANY (current_schemas(false))
) THEN
    RETURN;
END IF;

CREATE TABLE runnev_format (version integer PRIMARY KEY);
INSERT INTO runnev_format VALUES (1);

-- Times are milliseconds since 1970. The spare room in each page lets a publish update its
-- stream's row without touching an index.
CREATE TABLE runnev_streams (
    id      bigint GENERATED ALWAYS AS IDENTITY,
    version bigint NOT NULL,
    head    bigint NOT NULL,
    floor   bigint NOT NULL,
    due_at  bigint,
    deleted boolean NOT NULL,
    project text COLLATE "C" NOT NULL,
    name    text COLLATE "C" NOT NULL,
    blob    bytea NOT NULL,
    PRIMARY KEY (project, name)
) WITH (fillfactor = 70);
CREATE INDEX runnev_streams_live ON runnev_streams (project, name) WHERE NOT deleted;
CREATE INDEX runnev_streams_due ON runnev_streams (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE runnev_batches (
    stream_id bigint NOT NULL,
    seq       bigint NOT NULL,
    ts        bigint NOT NULL,
    key       text COLLATE "C",
    blob      bytea NOT NULL,
    events    bytea NOT NULL,
    PRIMARY KEY (stream_id, seq)
);
-- Searching by `stream_id + 0` keeps the planner from walking a whole stream by the primary key.
CREATE INDEX runnev_batches_key ON runnev_batches ((stream_id + 0), key) WHERE key IS NOT NULL;

-- `events` is text because json, jsonb and text can all be assigned to that without a cast.
-- Vacuum must not shorten the table: it would lock out the application's inserts to do so.
CREATE TABLE runnev_outbox (
    id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project text NOT NULL DEFAULT 'default',
    stream  text NOT NULL,
    events  text NOT NULL,
    close   boolean NOT NULL DEFAULT false,
    error   text
) WITH (vacuum_truncate = false);
CREATE INDEX runnev_outbox_waiting ON runnev_outbox (id) WHERE error IS NULL;

-- Transactions that notify commit one at a time. So of those that are committing at one moment
-- only one notifies, and none waits for another. The nodes look again shortly after, for the rest.
CREATE FUNCTION runnev_outbox_hint() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF pg_try_advisory_xact_lock(1920298606, 2) THEN
        PERFORM pg_notify('runnev_outbox', '');
    END IF;
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER runnev_outbox_hint AFTER INSERT ON runnev_outbox
    INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION runnev_outbox_hint();

-- The hot paths are functions, so that their plans are kept even behind a transaction pooler.
-- Their settings hold those plans to the indexes, whatever the tables' size was at the time.

-- Applies a group of changes, and returns the place and present state of each one that conflicts.
-- The three sets of arrays are the changes, their records and their receipts.
CREATE FUNCTION runnev_commit(
    projects text[], names text[], expected bigint[], versions bigint[], heads bigint[],
    floors bigint[], deleteds boolean[], due_ats bigint[], blobs bytea[], receipt_ends integer[],
    record_changes integer[], record_seqs bigint[], record_times bigint[], record_keys text[],
    record_blobs bytea[], record_events bytea[],
    receipts bigint[]
) RETURNS TABLE (
    version bigint, head bigint, floor bigint, deleted boolean, due_at bigint, blob bytea,
    place bigint
) LANGUAGE plpgsql
SET lock_timeout = '5s' SET enable_seqscan = off SET jit = off
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    c record;
    taken bigint[];
    applied boolean;
    stream bigint;
    streams bigint[] := array_fill(NULL::bigint, ARRAY[cardinality(names)]);
BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;

    -- Every node takes its locks in this order, so no two groups deadlock.
    FOR c IN
        SELECT * FROM unnest(
            projects, names, expected, versions, heads, floors, deleteds, due_ats, blobs
        ) WITH ORDINALITY
            AS u (project, name, expected, version, head, floor, deleted, due_at, blob, place)
        ORDER BY u.project COLLATE "C", u.name COLLATE "C"
    LOOP
        taken := receipts[coalesce(receipt_ends[c.place - 1], 0) + 1 : receipt_ends[c.place]];
        applied := true;
        stream := NULL;
        IF cardinality(taken) > 0 THEN
            SELECT count(*) = cardinality(taken) INTO applied FROM (
                SELECT FROM runnev_outbox o WHERE o.id = ANY (taken) AND o.error IS NULL
                ORDER BY o.id FOR UPDATE
            ) AS locked;
        END IF;

        IF NOT applied THEN
            NULL;
        ELSIF c.version IS NOT NULL AND c.expected IS NOT NULL THEN
            UPDATE runnev_streams s
            SET version = c.version, head = c.head, floor = c.floor, deleted = c.deleted,
                due_at = c.due_at, blob = c.blob
            WHERE s.project = c.project AND s.name = c.name AND s.version = c.expected
            RETURNING s.id INTO stream;
            applied := FOUND;
        ELSIF c.version IS NOT NULL THEN
            INSERT INTO runnev_streams (project, name, version, head, floor, deleted, due_at, blob)
            VALUES (c.project, c.name, c.version, c.head, c.floor, c.deleted, c.due_at, c.blob)
            ON CONFLICT DO NOTHING
            RETURNING id INTO stream;
            applied := FOUND;
        ELSIF c.expected IS NOT NULL THEN
            DELETE FROM runnev_streams s
            WHERE s.project = c.project AND s.name = c.name AND s.version = c.expected
            RETURNING s.id INTO stream;
            applied := FOUND;
            DELETE FROM runnev_batches b WHERE b.stream_id = stream;
        ELSE
            applied := NOT EXISTS (
                SELECT FROM runnev_streams s WHERE s.project = c.project AND s.name = c.name
            );
        END IF;

        IF NOT applied THEN
            SELECT s.version, s.head, s.floor, s.deleted, s.due_at, s.blob
            INTO version, head, floor, deleted, due_at, blob
            FROM runnev_streams s WHERE s.project = c.project AND s.name = c.name;
            place := c.place;
            RETURN NEXT;
            CONTINUE;
        END IF;
        streams[c.place] := stream;
        IF cardinality(taken) > 0 THEN
            DELETE FROM runnev_outbox o WHERE o.id = ANY (taken);
        END IF;
    END LOOP;

    INSERT INTO runnev_batches (stream_id, seq, ts, key, blob, events)
    SELECT streams[r.change], r.seq, r.ts, r.key, r.blob, r.events
    FROM unnest(record_changes, record_seqs, record_times, record_keys, record_blobs, record_events)
        AS r (change, seq, ts, key, blob, events)
    WHERE streams[r.change] IS NOT NULL;
END $$;

-- Returns the stream's state in a first row, and then a row for each record after or before
-- `bound`. A STABLE function sees one snapshot throughout.
CREATE FUNCTION runnev_read(
    in_project text, in_name text, forward boolean, bound bigint, max_rows bigint, max_bytes bigint
) RETURNS TABLE (
    version bigint, head bigint, floor bigint, deleted boolean, due_at bigint, blob bytea,
    seq bigint, ts bigint, record_blob bytea, events bytea
) LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    stream bigint;
    low bigint;
    high bigint;
    batches refcursor;
BEGIN
    SELECT s.id, s.version, s.head, s.floor, s.deleted, s.due_at, s.blob
    INTO stream, version, head, floor, deleted, due_at, blob
    FROM runnev_streams s WHERE s.project = in_project AND s.name = in_name;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    RETURN NEXT;
    blob := NULL;

    IF forward THEN
        low := greatest(floor, bound);
        high := head;
        OPEN batches NO SCROLL FOR SELECT b.seq, b.ts, b.blob, b.events FROM runnev_batches b
            WHERE b.stream_id = stream AND b.seq > low AND b.seq <= high ORDER BY b.seq;
    ELSE
        low := floor;
        high := least(head, bound - 1);
        OPEN batches NO SCROLL FOR SELECT b.seq, b.ts, b.blob, b.events FROM runnev_batches b
            WHERE b.stream_id = stream AND b.seq > low AND b.seq <= high ORDER BY b.seq DESC;
    END IF;
    LOOP
        FETCH batches INTO seq, ts, record_blob, events;
        EXIT WHEN NOT FOUND;
        RETURN NEXT;
        max_rows := max_rows - 1;
        max_bytes := max_bytes - octet_length(events);
        EXIT WHEN max_rows <= 0 OR max_bytes <= 0;
    END LOOP;
    CLOSE batches;
END $$;

-- Deletes the oldest records at or below the floor, and returns whether there may be more.
-- It takes no lock that a commit needs.
CREATE FUNCTION runnev_trim(in_project text, in_name text, max_rows bigint, max_bytes bigint)
RETURNS boolean LANGUAGE plpgsql
SET lock_timeout = '5s' SET enable_seqscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    stream bigint;
    gone bigint;
    batch record;
    more boolean := false;
BEGIN
    SELECT s.id, s.floor INTO stream, gone
    FROM runnev_streams s WHERE s.project = in_project AND s.name = in_name;
    FOR batch IN
        SELECT b.seq, octet_length(b.events) AS bytes FROM runnev_batches b
        WHERE b.stream_id = stream AND b.seq <= gone ORDER BY b.seq
    LOOP
        max_rows := max_rows - 1;
        max_bytes := max_bytes - batch.bytes;
        more := batch.seq < gone AND (max_rows <= 0 OR max_bytes <= 0);
        IF more THEN
            gone := batch.seq;
            EXIT;
        END IF;
    END LOOP;
    DELETE FROM runnev_batches b WHERE b.stream_id = stream AND b.seq <= gone;
    RETURN more;
END $$;

END $migration$;
