-- Times are nanoseconds since the epoch. Paths are bytes. No column holds untrusted text, commands or secrets.

CREATE TABLE meta (key TEXT PRIMARY KEY, value ANY NOT NULL) STRICT;

CREATE TABLE sessions (
    id INTEGER PRIMARY KEY,
    uid INTEGER NOT NULL,
    agent TEXT NOT NULL,
    name TEXT NOT NULL,
    parent INTEGER NOT NULL, -- the session that started this agent, or 0
    directory BLOB NOT NULL,
    started INTEGER NOT NULL,
    last_seen INTEGER NOT NULL,
    ended INTEGER,
    host TEXT, -- JSON: the hosting process, so that a restarted daemon finds it again
    held TEXT NOT NULL, -- JSON: the origins and tags that it may pass on
    UNIQUE (uid, agent, name, parent)
) STRICT;
CREATE INDEX live_sessions ON sessions (id) WHERE ended IS NULL;

-- Keyed hashes of the phrases that a session has met: an origin's, or with no origin its user's.
CREATE TABLE session_phrases (
    session INTEGER NOT NULL,
    origin INTEGER,
    edge INTEGER, -- the read that brought them
    phrases BLOB -- NULL: all of the origin's
) STRICT;
CREATE INDEX session_phrases_by_session ON session_phrases (session);

-- One arrival of untrusted text.
CREATE TABLE origins (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    session INTEGER NOT NULL,
    process INTEGER, -- the downloader; NULL for a tool's result
    source TEXT NOT NULL, -- the tool or program, and where from, without query or credentials
    trusted INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE TABLE origin_phrases (origin INTEGER NOT NULL, phrases BLOB NOT NULL) STRICT;
CREATE INDEX origin_phrases_by_origin ON origin_phrases (origin);

-- Interned sets of origins and tags. The id is a hash of the two; 0 is the empty mark and has no row.
CREATE TABLE marks (id INTEGER PRIMARY KEY, origins TEXT NOT NULL, tags TEXT NOT NULL) STRICT;

-- A program that has an edge. A process that execs gets a new row.
CREATE TABLE processes (
    id INTEGER PRIMARY KEY,
    pid INTEGER NOT NULL,
    uid INTEGER NOT NULL,
    program TEXT NOT NULL
) STRICT;

-- Evidence is 0 none, 1 possible, 2 incomplete, 3 confirmed, 4 whole.
CREATE TABLE artifacts (
    id INTEGER PRIMARY KEY,
    filesystem INTEGER NOT NULL,
    inode INTEGER NOT NULL,
    generation INTEGER NOT NULL,
    path BLOB NOT NULL, -- where it was last seen
    mark INTEGER NOT NULL,
    evidence INTEGER NOT NULL, -- as last settled
    whole TEXT, -- JSON: what makes it whole
    hops INTEGER NOT NULL, -- unconfirmed copies since it left a session
    writer INTEGER, -- the last session that wrote it
    updated INTEGER NOT NULL,
    gone INTEGER NOT NULL,
    UNIQUE (inode, generation, filesystem)
) STRICT;

-- Each content of a marked file that was settled.
CREATE TABLE versions (
    artifact INTEGER NOT NULL,
    sha256 BLOB NOT NULL,
    at INTEGER NOT NULL,
    size INTEGER NOT NULL,
    mark INTEGER NOT NULL,
    evidence INTEGER NOT NULL,
    confirmed TEXT NOT NULL, -- JSON: the origins whose text it holds
    PRIMARY KEY (artifact, sha256)
) STRICT, WITHOUT ROWID;
CREATE INDEX versions_by_hash ON versions (sha256);

-- Ids rise with time. Reads are kept when the file was marked or another session's.
CREATE TABLE edges (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    kind INTEGER NOT NULL, -- 0 read, 1 write, 2 emptied
    artifact INTEGER NOT NULL,
    process INTEGER NOT NULL,
    session INTEGER, -- NULL: outside every session
    mark INTEGER NOT NULL, -- what the file held (read) or the process carried (write)
    evidence INTEGER NOT NULL, -- raised once the text is confirmed
    writer INTEGER, -- for a read, the other session that wrote the file
    causes TEXT -- for a write, JSON: the marked reads behind it, through pipes and forks
) STRICT;
CREATE INDEX edges_by_artifact ON edges (artifact);
CREATE INDEX marked_edges ON edges (mark) WHERE mark != 0;
CREATE INDEX reads_by_session ON edges (session) WHERE kind = 0;

CREATE TABLE calls (
    session INTEGER NOT NULL,
    position INTEGER NOT NULL,
    at INTEGER NOT NULL,
    facts TEXT NOT NULL, -- JSON: what the decision was made from
    tags TEXT NOT NULL, -- JSON: what entered the ledger
    verdict TEXT NOT NULL,
    PRIMARY KEY (session, position)
) STRICT, WITHOUT ROWID;

CREATE TABLE findings (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    session INTEGER NOT NULL,
    name TEXT NOT NULL, -- the finding's own id
    tool TEXT NOT NULL,
    verdict TEXT NOT NULL,
    origin INTEGER,
    edge INTEGER, -- the read that led to it; NULL when the session met the origin itself
    finding TEXT NOT NULL -- JSON, with Prismor's fields
) STRICT;
CREATE INDEX findings_by_session ON findings (session);

-- A person cleared a mark or lowered a label.
CREATE TABLE trusts (
    at INTEGER NOT NULL,
    uid INTEGER NOT NULL,
    artifact INTEGER,
    origin INTEGER,
    cleared TEXT NOT NULL -- JSON: the tags
) STRICT;

-- When the daemon was down or lost events.
CREATE TABLE gaps (start INTEGER PRIMARY KEY, finish INTEGER NOT NULL) STRICT;
