//! The rows that are kept whatever their age.

use foldhash::HashSet;
use rusqlite::{Connection, Result, Row};

use crate::flow::Mark;
use crate::store::chain::{first_write, labelled_writes, walk_back};
use crate::store::from_json;
use crate::store::lookup::rows::all;

/// What live confirmed marks and labels need.
#[derive(Default)]
pub struct Pinned {
    pub artifacts: HashSet<i64>,
    pub edges: HashSet<i64>,
    pub origins: HashSet<i64>,
    pub sessions: HashSet<i64>,
}

/// From the `origins` and `tags` columns of `marks`, which an outer join may have left null.
pub fn mark_at(row: &Row<'_>, column: usize) -> Result<Mark> {
    let origins: Option<_> = from_json(row, column)?;
    let tags: Option<_> = from_json(row, column + 1)?;
    Ok(Mark::new(origins.unwrap_or_default(), tags.unwrap_or_default()))
}

pub fn pinned(db: &Connection) -> Result<Pinned> {
    let mut pinned = Pinned::default();
    let sql = "SELECT a.id, a.evidence >= 3, a.writer, m.origins, m.tags FROM artifacts a JOIN marks m ON m.id = a.mark
               WHERE NOT a.gone AND (a.evidence >= 3 OR m.tags NOT IN ('[]', '[\"third_party\"]'))";
    all(db, sql, [], |row| {
        let (artifact, is_confirmed, mark): (i64, bool, _) = (row.get(0)?, row.get(1)?, mark_at(row, 3)?);
        pinned.artifacts.insert(artifact);
        pinned.sessions.extend(row.get::<_, Option<i64>>(2)?);
        let mut links = Vec::new();
        for origin in mark.origins().iter().filter(|_| is_confirmed) {
            pinned.origins.insert(origin.0);
            links.extend(walk_back(db, first_write(db, artifact, origin.0, i64::MAX)?, origin.0)?);
        }
        if !mark.travelling().tags().is_empty() {
            links.extend(labelled_writes(db, artifact)?);
        }
        for link in links {
            pinned.edges.insert(link.edge);
            pinned.artifacts.insert(link.artifact);
            pinned.sessions.extend(link.session);
        }
        Ok(())
    })?;
    Ok(pinned)
}
