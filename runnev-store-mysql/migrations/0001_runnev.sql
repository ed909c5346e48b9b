-- Runnev's format 1, for MySQL and MariaDB. Each statement commits by itself, and does nothing where
-- it has run before. The format's number comes last, so a run that was cut short is run again.

-- A stream is `project/name`. Columns are binary, since a collation may ignore case or trailing
-- spaces. Times are milliseconds since 1970.
CREATE TABLE IF NOT EXISTS runnev_streams (
    stream   VARBINARY(511) NOT NULL PRIMARY KEY,
    version  BIGINT NOT NULL,
    head     BIGINT NOT NULL,
    floor    BIGINT NOT NULL,
    deleted  BOOLEAN NOT NULL,
    due_at   BIGINT,
    hub_blob MEDIUMBLOB NOT NULL,
    KEY by_deleted (deleted, stream),
    KEY by_due_at (due_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- A row has the batches from `first_seq` to `seq`: one, or up to 32 small ones of one commit. Their
-- events follow one another, and `heads` has each one's time, length, key and blob.
--
-- A large batch takes several rows, so that no statement exceeds max_allowed_packet. `size` is that
-- of the events in all parts, and only part 0 has the heads.
CREATE TABLE IF NOT EXISTS runnev_batches (
    stream    VARBINARY(511) NOT NULL,
    seq       BIGINT NOT NULL,
    part      INT NOT NULL,
    first_seq BIGINT NOT NULL,
    size      BIGINT NOT NULL,
    heads     BLOB NOT NULL,
    events    MEDIUMBLOB NOT NULL,
    PRIMARY KEY (stream, seq, part)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- `seq` is that of the row which has the key's newest batch.
CREATE TABLE IF NOT EXISTS runnev_keys (
    stream          VARBINARY(511) NOT NULL,
    idempotency_key VARBINARY(255) NOT NULL,
    seq             BIGINT NOT NULL,
    PRIMARY KEY (stream, idempotency_key)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- Which streams the last few seconds' commits have changed.
CREATE TABLE IF NOT EXISTS runnev_hints (
    id      BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    message BLOB NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- A name's column is longer than any valid name, because a lax sql_mode cuts a value to fit.
--
-- The rules are constraints because a trigger needs SUPER where the binary log is on. A constraint
-- also judges updates, so the store sets `unchecked` when it rejects or erases a row.
CREATE TABLE IF NOT EXISTS runnev_outbox (
    id          BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    project     VARCHAR(256) NOT NULL DEFAULT 'default',
    stream      VARCHAR(256) NOT NULL,
    events      LONGTEXT NOT NULL,
    close       BOOLEAN NOT NULL DEFAULT FALSE,
    traceparent TEXT,
    inserted_at DATETIME(3) NOT NULL DEFAULT (UTC_TIMESTAMP(3)),
    error       VARCHAR(500),
    unchecked   BOOLEAN NOT NULL DEFAULT FALSE,
    size        BIGINT AS (LENGTH(events)) STORED,
    KEY by_error (error, id),

    CONSTRAINT runnev_stream_must_be_a_valid_name CHECK (
        unchecked <> 0 OR CAST(stream AS BINARY) = '*revoke' OR (
            LENGTH(stream) BETWEEN 1 AND 255
            AND CONVERT(HEX(stream) USING utf8mb4)
                NOT REGEXP _utf8mb4'^(2E|2E2E)$|^(..)*([01].|7F|C2[89].|2F|2A)'
        )
    ),
    CONSTRAINT runnev_project_must_be_a_valid_name CHECK (
        unchecked <> 0 OR (CAST(stream AS BINARY) = '*revoke' AND CAST(project AS BINARY) = '*') OR (
            LENGTH(project) BETWEEN 1 AND 255
            AND CONVERT(HEX(project) USING utf8mb4)
                NOT REGEXP _utf8mb4'^(2E|2E2E)$|^(..)*([01].|7F|C2[89].|2F|2A)'
            AND CAST(LEFT(project, 16) AS BINARY) <> 'runnev:internal:'
        )
    ),
    CONSTRAINT runnev_events_can_have_at_most_64_mib CHECK (
        unchecked <> 0 OR LENGTH(events) <= 67108864
    ),
    -- 15711167 is the three bytes of a byte order mark, which is skipped.
    CONSTRAINT runnev_events_must_be_a_json_array_with_at_least_one_event CHECK (
        unchecked <> 0 OR CASE
            WHEN JSON_VALID(SUBSTRING(events, 1 + (ORD(events) = 15711167))) = 0 THEN 0
            WHEN JSON_TYPE(SUBSTRING(events, 1 + (ORD(events) = 15711167))) <> 'ARRAY' THEN 0
            ELSE JSON_LENGTH(SUBSTRING(events, 1 + (ORD(events) = 15711167)))
        END > 0
    ),
    CONSTRAINT runnev_revocation_must_have_one_string_or_whole_number CHECK (
        unchecked <> 0 OR CAST(stream AS BINARY) <> '*revoke' OR CASE
            WHEN JSON_VALID(events) = 0 THEN 0
            WHEN JSON_LENGTH(events) <> 1 THEN 0
            WHEN JSON_TYPE(JSON_EXTRACT(events, _utf8mb4'$[0]')) = 'STRING'
                THEN LENGTH(JSON_UNQUOTE(JSON_EXTRACT(events, _utf8mb4'$[0]')))
            WHEN events NOT REGEXP _utf8mb4'^[[:space:]]*.[[:space:]]*-?[0-9]{1,19}[[:space:]]*.[[:space:]]*$'
                THEN 0
            ELSE CAST(JSON_UNQUOTE(JSON_EXTRACT(events, _utf8mb4'$[0]')) AS DECIMAL(20))
                BETWEEN -9223372036854775808 AND 9223372036854775807
        END > 0
    )
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;

CREATE TABLE IF NOT EXISTS runnev_format (
    id      INT NOT NULL PRIMARY KEY,
    version INT NOT NULL
) ENGINE = InnoDB;
INSERT IGNORE INTO runnev_format (id, version) VALUES (1, 1);
COMMIT;
