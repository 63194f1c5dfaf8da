CREATE TABLE counters (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    -- The grant whose quota the counter takes.
    owner TEXT NOT NULL,
    expiry_ms INTEGER NOT NULL,
    max INTEGER,
    tally BLOB NOT NULL
) STRICT;
CREATE INDEX counters_by_expiry ON counters (expiry_ms);

-- Kept by the triggers, so that checking a quota reads one row.
CREATE TABLE owners (
    owner TEXT PRIMARY KEY,
    counters INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TRIGGER counter_opened AFTER INSERT ON counters BEGIN
    INSERT INTO owners VALUES (new.owner, 1) ON CONFLICT DO UPDATE SET counters = counters + 1;
END;
CREATE TRIGGER counter_closed AFTER DELETE ON counters BEGIN
    UPDATE owners SET counters = counters - 1 WHERE owner = old.owner;
    DELETE FROM owners WHERE owner = old.owner AND counters = 0;
END;

CREATE TABLE records (
    key TEXT PRIMARY KEY,
    expiry_ms INTEGER NOT NULL,
    value TEXT NOT NULL
) STRICT;
CREATE INDEX records_by_expiry ON records (expiry_ms);
