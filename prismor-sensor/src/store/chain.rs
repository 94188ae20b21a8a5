//! Walks edges back to an origin.

use rusqlite::{Connection, Result, Row, params};

use super::lookup::rows::{all, evidence_at, one, path_at};
use crate::flow::Evidence;

/// The most hops that a walk follows.
const MAX_HOPS: usize = 10_000;
/// How far back among a session's reads a step looks.
const LOOK_BACK: u32 = 2_000;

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
    evidence: Evidence,
    causes: Option<String>,
}

impl Link {
    fn from_row(row: &Row<'_>) -> Result<Self> {
        Ok(Self {
            edge: row.get(0)?,
            is_read: row.get::<_, u8>(1)? == 0,
            artifact: row.get(2)?,
            session: row.get(3)?,
            evidence: evidence_at(row, 4)?,
            causes: row.get(5)?,
        })
    }

    pub fn load(db: &Connection, edge: i64) -> Result<Option<Self>> {
        one(db, &format!("SELECT {COLUMNS} FROM edges e WHERE id = ?1"), [edge], Self::from_row)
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
        let own = one(db, &sql, params![origin, self.causes], Self::from_row)?;
        if own.is_some() {
            return Ok(own);
        }
        let met_by: Option<i64> = one(db, "SELECT session FROM origins WHERE id = ?1", [origin], |row| row.get(0))?;
        match self.session {
            Some(session) if Some(session) != met_by => session_read(db, session, origin, self.edge),
            _ => Ok(None),
        }
    }

    pub fn is_confirmed(&self) -> bool {
        self.evidence >= Evidence::Confirmed
    }
}

/// The write that first put the origin into what the file held before the given edge.
pub fn first_write(db: &Connection, artifact: i64, origin: i64, before: i64) -> Result<Option<Link>> {
    let sql = format!(
        "SELECT {COLUMNS} FROM edges e WHERE artifact = ?2 AND kind = 1 AND id < ?3 AND {HOLDS_ORIGIN}
         AND id > coalesce((SELECT max(id) FROM edges WHERE artifact = ?2 AND kind = 2 AND id < ?3), 0)
         ORDER BY id LIMIT 1"
    );
    one(db, &sql, [origin, artifact, before], Link::from_row)
}

/// The read by which a session best came to hold an origin, before the given edge.
fn session_read(db: &Connection, session: i64, origin: i64, before: i64) -> Result<Option<Link>> {
    let sql = format!(
        "SELECT {COLUMNS} FROM (SELECT * FROM edges WHERE session = ?2 AND kind = 0 AND id < ?3 ORDER BY id DESC LIMIT {LOOK_BACK}) e
         WHERE {HOLDS_ORIGIN} ORDER BY e.evidence DESC, e.id DESC LIMIT 1"
    );
    one(db, &sql, [origin, session, before], Link::from_row)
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
}

/// A session's `agent:name`.
pub fn title(db: &Connection, session: i64) -> Result<String> {
    let found = one(db, "SELECT agent || ':' || name FROM sessions WHERE id = ?1", [session], |row| row.get(0))?;
    Ok(found.unwrap_or_else(|| "an expired session".into()))
}

pub fn story(db: &Connection, session: i64, origin: i64, edge: Option<i64>) -> Result<Story> {
    let mut statement = db.prepare_cached("SELECT session, source FROM origins WHERE id = ?1")?;
    let (met_by, source): (i64, String) = statement.query_row([origin], |row| Ok((row.get(0)?, row.get(1)?)))?;
    let last = match edge {
        Some(edge) => Link::load(db, edge)?,
        None if met_by == session => None,
        None => session_read(db, session, origin, i64::MAX)?,
    };
    let mut story = Story { source, steps: vec![title(db, met_by)?], last_edge: last.as_ref().map(|link| link.edge) };
    let mut current = met_by;
    for link in walk_back(db, last, origin)? {
        if link.is_read {
            let path = |row: &Row<'_>| Ok(path_at(row, 0)?.to_string_lossy().into_owned());
            story.steps.extend(one(db, "SELECT path FROM artifacts WHERE id = ?1", [link.artifact], path)?);
        } else if let Some(writer) = link.session.filter(|writer| *writer != current) {
            story.steps.push(title(db, writer)?);
            current = writer;
        }
    }
    Ok(story)
}
