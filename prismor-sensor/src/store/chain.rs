//! Walks edges back to an origin.

use std::path::PathBuf;

use rusqlite::{Connection, OptionalExtension, Result, Row, params};

use super::lookup::{all, path_at};

/// The most hops that a walk follows.
const MAX_HOPS: usize = 10_000;
/// How far back among one file's or one session's edges a step looks.
const LOOK_BACK: u32 = 2_000;
const CONFIRMED: u8 = 3;

const COLUMNS: &str = "e.id, e.kind, e.artifact, e.session, e.evidence, e.causes";
const HOLDS_ORIGIN: &str =
    "EXISTS (SELECT 1 FROM marks m, json_each(m.origins) o WHERE m.id = e.mark AND o.value = ?1)";

/// An edge on the way from an origin.
#[derive(Clone, Debug)]
pub struct Link {
    pub edge: i64,
    pub is_read: bool,
    pub artifact: i64,
    pub session: Option<i64>,
    evidence: u8,
    causes: Option<String>,
}

impl Link {
    fn from_row(row: &Row<'_>) -> Result<Self> {
        Ok(Self {
            edge: row.get(0)?,
            is_read: row.get::<_, u8>(1)? == 0,
            artifact: row.get(2)?,
            session: row.get(3)?,
            evidence: row.get(4)?,
            causes: row.get(5)?,
        })
    }

    pub fn load(db: &Connection, edge: i64) -> Result<Option<Self>> {
        db.prepare_cached(&format!("SELECT {COLUMNS} FROM edges e WHERE id = ?1"))?
            .query_row([edge], Self::from_row)
            .optional()
    }

    /// The edge that brought the origin to this one. `None` means that it came from the origin itself.
    pub fn parent(&self, db: &Connection, origin: i64) -> Result<Option<Self>> {
        if self.is_read { first_write(db, self.artifact, origin, self.edge) } else { self.read_behind(db, origin) }
    }

    /// A read that is known to have held the text explains a write better than one that only might have.
    fn read_behind(&self, db: &Connection, origin: i64) -> Result<Option<Self>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM json_each(?2) c JOIN edges e ON e.id = c.value WHERE {HOLDS_ORIGIN}
             ORDER BY e.evidence DESC, e.id DESC LIMIT 1"
        );
        let own = db.prepare_cached(&sql)?.query_row(params![origin, self.causes], Self::from_row).optional()?;
        if own.is_some() {
            return Ok(own);
        }
        let met_by: Option<i64> = db
            .prepare_cached("SELECT session FROM origins WHERE id = ?1")?
            .query_row([origin], |row| row.get(0))
            .optional()?;
        match self.session {
            Some(session) if Some(session) != met_by => session_read(db, session, origin, self.edge),
            _ => Ok(None),
        }
    }

    pub fn is_confirmed(&self) -> bool {
        self.evidence >= CONFIRMED
    }
}

/// The write that first put the origin into what the file held before the given edge.
pub fn first_write(db: &Connection, artifact: i64, origin: i64, before: i64) -> Result<Option<Link>> {
    let sql = format!(
        "SELECT {COLUMNS} FROM edges e WHERE artifact = ?2 AND kind = 1 AND id < ?3 AND {HOLDS_ORIGIN}
         AND id > coalesce((SELECT max(id) FROM edges WHERE artifact = ?2 AND kind = 2 AND id < ?3), 0)
         ORDER BY id LIMIT 1"
    );
    db.prepare_cached(&sql)?.query_row([origin, artifact, before], Link::from_row).optional()
}

/// The read by which a session best came to hold an origin, before the given edge.
pub fn session_read(db: &Connection, session: i64, origin: i64, before: i64) -> Result<Option<Link>> {
    let sql = format!(
        "SELECT {COLUMNS} FROM (SELECT * FROM edges WHERE session = ?2 AND kind = 0 AND id < ?3 ORDER BY id DESC LIMIT {LOOK_BACK}) e
         WHERE {HOLDS_ORIGIN} ORDER BY e.evidence DESC, e.id DESC LIMIT 1"
    );
    db.prepare_cached(&sql)?.query_row([origin, session, before], Link::from_row).optional()
}

/// The edges from the origin to `last`, in the order that they happened.
pub fn walk_back(db: &Connection, last: Option<Link>, origin: i64) -> Result<Vec<Link>> {
    let mut links = Vec::new();
    let mut next = last;
    while let Some(link) = next.filter(|_| links.len() < MAX_HOPS) {
        next = link.parent(db, origin)?;
        links.push(link);
    }
    links.reverse();
    Ok(links)
}

/// The writes that put tags into a file, with the marked reads just behind them.
pub fn labelled_writes(db: &Connection, artifact: i64) -> Result<Vec<Link>> {
    let sql = format!(
        "WITH w AS (SELECT min(id) AS id, causes FROM edges WHERE artifact = ?1 AND kind = 1 AND mark != 0 GROUP BY mark)
         SELECT {COLUMNS} FROM edges e WHERE id IN (SELECT id FROM w UNION SELECT c.value FROM w, json_each(w.causes) c)"
    );
    all(db, &sql, [artifact], Link::from_row)
}

/// How an origin reached a session.
#[derive(Debug, Default)]
pub struct Story {
    pub source: String,
    /// Sessions and files, from the session that met the origin to the last file that was read.
    pub steps: Vec<String>,
    pub last_edge: Option<i64>,
    pub last_file: Option<PathBuf>,
}

pub fn title(db: &Connection, session: i64) -> Result<String> {
    let mut statement = db.prepare_cached("SELECT agent || ':' || name FROM sessions WHERE id = ?1")?;
    Ok(statement.query_row([session], |row| row.get(0)).optional()?.unwrap_or_else(|| "an expired session".into()))
}

pub fn story(db: &Connection, session: i64, origin: i64, edge: Option<i64>) -> Result<Story> {
    let mut statement = db.prepare_cached("SELECT session, source FROM origins WHERE id = ?1")?;
    let (met_by, source): (i64, String) = statement.query_row([origin], |row| Ok((row.get(0)?, row.get(1)?)))?;
    let last = match edge {
        Some(edge) => Link::load(db, edge)?,
        None if met_by == session => None,
        None => session_read(db, session, origin, i64::MAX)?,
    };
    let mut story = Story {
        source,
        steps: vec![title(db, met_by)?],
        last_edge: last.as_ref().map(|link| link.edge),
        last_file: None,
    };
    let mut current = met_by;
    for link in walk_back(db, last, origin)? {
        if link.is_read {
            let mut statement = db.prepare_cached("SELECT path FROM artifacts WHERE id = ?1")?;
            story.last_file =
                statement.query_row([link.artifact], |row| path_at(row, 0).map(PathBuf::from)).optional()?;
            story.steps.extend(story.last_file.iter().map(|path| path.to_string_lossy().into_owned()));
        } else if let Some(writer) = link.session.filter(|writer| *writer != current) {
            story.steps.push(title(db, writer)?);
            current = writer;
        }
    }
    Ok(story)
}
