//! What the daemon reads back for itself.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use prismor_policy::ledger::Ledger;
use prismor_policy::phrase::{PhraseKey, PhraseSet};
use rusqlite::{Connection, OptionalExtension, Params, Result, Row, params};

use super::{Store, from_json};
use crate::capture::FileId;
use crate::flow::{
    Archive, ArtifactId, ArtifactRow, Beginning, EdgeId, Evidence, Exposure, Gap, LastIds, Mark, OriginId, ProcessId,
    SessionId, SessionKey, SessionRow, StoredSession, Time, Whole,
};
use crate::protocol::{RecordedCall, RecordedSession};

const SESSION_COLUMNS: &str = "id, uid, agent, name, parent, directory, started, last_seen, ended, host, held";

pub(super) fn all<T>(
    db: &Connection,
    sql: &str,
    values: impl Params,
    each: impl FnMut(&Row<'_>) -> Result<T>,
) -> Result<Vec<T>> {
    db.prepare_cached(sql)?.query_map(values, each)?.collect()
}

pub(super) fn path_at<'a>(row: &'a Row<'_>, column: usize) -> Result<&'a Path> {
    Ok(Path::new(OsStr::from_bytes(row.get_ref(column)?.as_bytes()?)))
}

pub(super) fn file_at(row: &Row<'_>, column: usize) -> Result<FileId> {
    let number = |column| row.get::<_, i64>(column).map(|bits| bits as u64);
    Ok(FileId { filesystem: number(column)?, inode: number(column + 1)?, generation: row.get(column + 2)? })
}

pub fn evidence(row: &Row<'_>, column: usize) -> Result<Evidence> {
    Ok(match row.get::<_, u8>(column)? {
        0 => Evidence::None,
        1 => Evidence::Possible,
        2 => Evidence::Incomplete,
        3 => Evidence::Confirmed,
        _ => Evidence::Whole,
    })
}

fn phrases_at(row: &Row<'_>, column: usize) -> Result<Option<PhraseSet>> {
    Ok(row.get_ref(column)?.as_bytes_or_null()?.map(PhraseSet::from_bytes))
}

fn session_row(row: &Row<'_>) -> Result<SessionRow> {
    let parent = Some(SessionId(row.get(4)?)).filter(|parent| parent.0 != 0);
    Ok(SessionRow {
        id: SessionId(row.get(0)?),
        key: SessionKey { uid: row.get(1)?, agent: row.get(2)?, name: row.get(3)?, parent },
        directory: path_at(row, 5)?.into(),
        started: row.get(6)?,
        last_seen: row.get(7)?,
        ended: row.get(8)?,
        host: from_json(row, 9)?,
        held: from_json(row, 10)?,
    })
}

impl Store {
    fn one<T>(&self, sql: &str, values: impl Params, read: impl FnOnce(&Row<'_>) -> Result<T>) -> Result<Option<T>> {
        self.db.prepare_cached(sql)?.query_row(values, read).optional()
    }

    /// Retention notes the highest id before it deletes, so that none is ever used twice.
    pub fn last_id(&self, table: &str) -> Result<i64> {
        let sql = format!(
            "SELECT max(coalesce(max(id), 0), coalesce((SELECT value FROM meta WHERE key = '{table}'), 0)) FROM {table}"
        );
        self.db.query_row(&sql, [], |row| row.get(0))
    }

    pub fn beginning(&self) -> Result<Beginning> {
        let key = self.db.query_row("SELECT value FROM meta WHERE key = 'phrase_key'", [], |row| row.get(0))?;
        Ok(Beginning {
            key: PhraseKey::from_bytes(key),
            last: LastIds {
                session: SessionId(self.last_id("sessions")?),
                origin: OriginId(self.last_id("origins")?),
                artifact: ArtifactId(self.last_id("artifacts")?),
                edge: EdgeId(self.last_id("edges")?),
                process: ProcessId(self.last_id("processes")?),
            },
            origins: all(&self.db, "SELECT id FROM origins WHERE NOT trusted", [], |row| row.get(0).map(OriginId))?,
            gaps: all(&self.db, "SELECT start, finish FROM gaps", [], |row| {
                Ok(Gap { start: row.get(0)?, finish: row.get(1)? })
            })?,
        })
    }

    pub fn last_alive(&self) -> Result<Option<Time>> {
        self.one("SELECT value FROM meta WHERE key = 'alive'", [], |row| row.get(0))
    }

    /// Each stored file, and whether it is marked.
    pub fn each_artifact(&self, mut each: impl FnMut(FileId, bool)) -> Result<()> {
        let mut statement =
            self.db.prepare("SELECT filesystem, inode, generation, iif(gone, 0, mark) FROM artifacts")?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            each(file_at(row, 0)?, self.mark(row.get(3)?)?.spreads());
        }
        Ok(())
    }

    pub fn live_sessions(&self) -> Result<Vec<SessionRow>> {
        all(
            &self.db,
            &format!("SELECT {SESSION_COLUMNS} FROM sessions WHERE ended IS NULL ORDER BY id"),
            [],
            session_row,
        )
    }

    /// The newest sessions that the user may see and that go by a name, `agent:name`, or a prefix of either.
    pub fn sessions_named(db: &Connection, uid: u32, name: Option<&str>, most: usize) -> Result<Vec<SessionRow>> {
        let sql = format!(
            "SELECT {SESSION_COLUMNS} FROM sessions WHERE ?1 IN (0, uid)
             AND (?2 IS NULL OR instr(name, ?2) = 1 OR instr(agent || ':' || name, ?2) = 1)
             ORDER BY ?2 IN (name, agent || ':' || name) DESC, last_seen DESC, id DESC LIMIT ?3"
        );
        all(db, &sql, params![uid, name, most.min(10_000) as i64], session_row)
    }

    pub fn recorded(db: &Connection, session: SessionRow) -> Result<RecordedSession> {
        let sql = "SELECT position, facts, json_quote(verdict) FROM calls WHERE session = ?";
        let call = |row: &Row<'_>| {
            Ok(RecordedCall {
                index: row.get::<_, i64>(0)? as u64,
                facts: from_json(row, 1)?,
                verdict: from_json(row, 2)?,
            })
        };
        Ok(RecordedSession {
            calls: all(db, sql, [session.id.0], call)?,
            agent: session.key.agent,
            name: session.key.name,
        })
    }

    pub fn ledger(&self, session: SessionId) -> Result<Ledger> {
        let mut ledger = Ledger::default();
        all(&self.db, "SELECT facts ->> 'tool', tags FROM calls WHERE session = ?", [session.0], |row| {
            ledger.record(row.get_ref(0)?.as_str()?, &from_json(row, 1)?);
            Ok(())
        })?;
        Ok(ledger)
    }

    pub fn owner_of_origin(&self, origin: OriginId) -> Result<Option<u32>> {
        self.one("SELECT uid FROM origins o JOIN sessions s ON s.id = o.session WHERE o.id = ?", [origin.0], |row| {
            row.get(0)
        })
    }

    /// The sessions of a user (for root, of anyone) that read or wrote a file.
    pub fn sessions_that_met(&self, artifact: ArtifactId, uid: u32) -> Result<Vec<SessionId>> {
        let sql = "SELECT DISTINCT s.id FROM edges e JOIN sessions s ON s.id = e.session WHERE artifact = ? AND ? IN (0, uid)";
        all(&self.db, sql, params![artifact.0, uid], |row| row.get(0).map(SessionId))
    }

    fn mark(&self, id: i64) -> Result<Mark> {
        if let Some(mark) = (id == 0).then(Mark::default).or_else(|| self.marks.borrow_mut().get(&id).cloned()) {
            return Ok(mark);
        }
        let read = |row: &Row<'_>| Ok(Mark::new(from_json(row, 0)?, from_json(row, 1)?));
        let mark = self.one("SELECT origins, tags FROM marks WHERE id = ?", [id], read)?.unwrap_or_default();
        self.marks.borrow_mut().insert(id, mark.clone());
        Ok(mark)
    }

    fn stored_session(&self, key: &SessionKey) -> Result<Option<StoredSession>> {
        let sql =
            format!("SELECT {SESSION_COLUMNS} FROM sessions WHERE uid = ? AND agent = ? AND name = ? AND parent = ?");
        let Some(row) =
            self.one(&sql, params![key.uid, key.agent, key.name, key.parent.unwrap_or_default().0], session_row)?
        else {
            return Ok(None);
        };
        let (mut exposures, mut prompts) = (Vec::new(), Vec::new());
        all(&self.db, "SELECT origin, edge, phrases FROM session_phrases WHERE session = ?", [row.id.0], |found| {
            let (edge, phrases) = (found.get::<_, Option<i64>>(1)?.map(EdgeId), phrases_at(found, 2)?.map(Arc::new));
            match found.get::<_, Option<i64>>(0)? {
                Some(origin) => exposures.push(Exposure { origin: OriginId(origin), edge, at: row.started, phrases }),
                None => prompts.extend(phrases),
            }
            Ok(())
        })?;
        Ok(Some(StoredSession { row, exposures, prompts }))
    }

    fn reporting<T: Default>(&self, found: Result<T>) -> T {
        found.unwrap_or_else(|error| {
            tracing::error!("the store cannot be read: {error}");
            self.note_failure(&error);
            T::default()
        })
    }
}

impl Archive for Store {
    fn artifact(&self, file: FileId) -> Option<ArtifactRow> {
        let sql = "SELECT id, path, mark, evidence, whole, hops, writer, updated, gone FROM artifacts
                   WHERE inode = ? AND generation = ? AND filesystem = ?";
        self.reporting(self.one(sql, params![file.inode as i64, file.generation, file.filesystem as i64], |row| {
            Ok(ArtifactRow {
                id: ArtifactId(row.get(0)?),
                file,
                path: path_at(row, 1)?.into(),
                mark: self.mark(row.get(2)?)?,
                evidence: evidence(row, 3)?,
                whole: from_json(row, 4)?,
                hops: row.get(5)?,
                writer: row.get::<_, Option<i64>>(6)?.map(SessionId),
                updated: row.get(7)?,
                gone: row.get(8)?,
            })
        }))
    }

    fn origin_phrases(&self, origin: OriginId) -> Vec<PhraseSet> {
        let runs =
            all(&self.db, "SELECT phrases FROM origin_phrases WHERE origin = ?", [origin.0], |row| phrases_at(row, 0));
        self.reporting(runs).into_iter().flatten().collect()
    }

    fn marked_content(&self, sha256: &[u8; 32]) -> Option<(Mark, Option<Box<Whole>>)> {
        let sql = "SELECT v.mark, a.whole FROM versions v JOIN artifacts a ON a.id = v.artifact WHERE sha256 = ?
                   AND NOT EXISTS (SELECT 1 FROM trusts t WHERE t.artifact = a.id AND t.at >= v.at) ORDER BY v.at DESC LIMIT 1";
        self.reporting(self.one(sql, [sha256], |row| Ok((self.mark(row.get(0)?)?, from_json(row, 1)?))))
    }

    fn session(&self, key: &SessionKey) -> Option<StoredSession> {
        self.reporting(self.stored_session(key))
    }

    fn agent_of(&self, session: SessionId) -> Option<String> {
        self.reporting(self.one("SELECT agent FROM sessions WHERE id = ?", [session.0], |row| row.get(0)))
    }
}
