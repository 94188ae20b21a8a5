//! Drops old history, but never a live confirmed mark or label, or the chain that explains it.
//!
//! Working out what may go reads whole tables, so that happens on a worker's connection. The deletions are then made
//! in small batches by the one writer.

mod delete;
mod pinned;
#[cfg(test)]
mod tests;

use prismor_policy::policy::Retention;
use rusqlite::{Connection, Result, params};

use self::pinned::{mark_at, pinned};
use super::lookup::rows::{all, file_at};
use crate::capture::FileId;
use crate::flow::{OriginId, SECOND, Time};

const DAY: Time = 86_400 * SECOND;
/// The most rows of one table that a round drops.
const ROUND: u32 = 200_000;
/// When the store is too large, a round drops the oldest part of its edges: one in this many.
const SHARE: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletion {
    Edge(i64),
    /// Unless it has changed since `updated`.
    Artifact {
        id: i64,
        updated: Time,
        file: FileId,
        marked: bool,
    },
    Origin(OriginId),
    Session {
        id: i64,
        last_seen: Time,
    },
    Process(i64),
    Mark(i64),
    /// Gaps and trust records.
    RecordsBefore(Time),
}

fn bytes_used(db: &Connection) -> Result<i64> {
    let sql = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    db.query_row(sql, [], |row| row.get(0))
}

pub fn is_too_large(db: &Connection, limits: Retention) -> Result<bool> {
    Ok(bytes_used(db)? as u64 > limits.max_megabytes << 20)
}

/// One round of deletions.
pub fn plan(db: &Connection, limits: Retention, now: Time) -> Result<Vec<Deletion>> {
    let expired = now - limits.days as Time * DAY;
    let crowded = is_too_large(db, limits)?;
    let oldest_share =
        format!("SELECT coalesce((SELECT at FROM edges LIMIT 1 OFFSET (SELECT count(*) / {SHARE} FROM edges)) + 1, ?)");
    let old: Time = if crowded { expired.max(db.query_row(&oldest_share, [now], |row| row.get(0))?) } else { expired };
    let first =
        "SELECT min(coalesce((SELECT at FROM edges LIMIT 1), ?1), coalesce((SELECT min(started) FROM sessions), ?1))";
    if db.query_row(first, [now], |row| row.get::<_, Time>(0))? >= old {
        return Ok(Vec::new());
    }
    // Room is made at the cost of the user who takes the most, so that nobody can flush another's marks.
    let heaviest = "SELECT s.uid FROM artifacts a JOIN sessions s ON s.id = a.writer WHERE a.mark != 0 GROUP BY 1 ORDER BY count(*) DESC LIMIT 1";
    let heaviest: Option<u32> = if crowded { all(db, heaviest, [], |row| row.get(0))?.pop() } else { None };
    let mut pinned = pinned(db)?;
    let ids = |sql: &str, before: Time| all(db, sql, [before], |row| row.get::<_, i64>(0));
    let limit = ROUND as usize + pinned.edges.len();
    let edges = ids(&format!("SELECT id FROM edges WHERE at < ? LIMIT {limit}"), old)?;
    let mut plan: Vec<_> = edges.into_iter().filter(|id| !pinned.edges.contains(id)).map(Deletion::Edge).collect();

    let sql = format!(
        "SELECT a.id, a.updated, a.filesystem, a.inode, a.generation, a.gone, m.origins, m.tags FROM artifacts a
         LEFT JOIN marks m ON m.id = a.mark LEFT JOIN sessions s ON s.id = a.writer
         WHERE a.updated < ?1 OR (a.updated < ?2 AND (a.gone OR a.evidence = 0 OR s.uid = ?3)) LIMIT {}",
        ROUND as usize + pinned.artifacts.len()
    );
    let artifacts = all(db, &sql, params![expired, old, heaviest], |row| {
        let (id, marked) = (row.get(0)?, mark_at(row, 6)?.spreads() && !row.get::<_, bool>(5)?);
        let deletion = Deletion::Artifact { id, updated: row.get(1)?, file: file_at(row, 2)?, marked };
        Ok((!pinned.artifacts.contains(&id)).then_some(deletion))
    })?;
    plan.extend(artifacts.into_iter().flatten());

    let sql = "SELECT o.id, o.session, s.ended IS NOT NULL AND (o.at < ?1 OR (o.at < ?2 AND s.uid = ?3)) AND o.id NOT IN (
                   SELECT origin FROM session_phrases p JOIN sessions r ON r.id = p.session WHERE origin IS NOT NULL AND r.ended IS NULL)
               FROM origins o JOIN sessions s ON s.id = o.session";
    all(db, sql, params![expired, old, heaviest], |row| {
        let id = row.get(0)?;
        if row.get::<_, Option<bool>>(2)? == Some(true) && !pinned.origins.contains(&id) {
            plan.push(Deletion::Origin(OriginId(id)));
        } else {
            pinned.sessions.insert(row.get(1)?);
        }
        Ok(())
    })?;
    // A mark is charged to the user of the session that wrote it, so that session stays as long as the mark.
    let writers = "SELECT DISTINCT writer FROM artifacts WHERE mark != 0 AND writer IS NOT NULL";
    pinned.sessions.extend(all(db, writers, [], |row| row.get::<_, i64>(0))?);
    let sessions =
        all(db, "SELECT id, last_seen FROM sessions WHERE ended < ?", [old], |row| Ok((row.get(0)?, row.get(1)?)))?;
    let sessions = sessions.into_iter().filter(|(id, _)| !pinned.sessions.contains(id));
    plan.extend(sessions.map(|(id, last_seen)| Deletion::Session { id, last_seen }));

    // These lag by a round: they go once nothing names them.
    let unused = "SELECT id FROM processes EXCEPT SELECT process FROM edges EXCEPT SELECT process FROM origins LIMIT ?";
    plan.extend(ids(unused, ROUND.into())?.into_iter().map(Deletion::Process));
    let unused = "SELECT id FROM marks EXCEPT SELECT mark FROM edges EXCEPT SELECT mark FROM artifacts EXCEPT SELECT mark FROM versions LIMIT ?";
    plan.extend(ids(unused, ROUND.into())?.into_iter().map(Deletion::Mark));
    plan.extend((!plan.is_empty()).then_some(Deletion::RecordsBefore(expired)));
    Ok(plan)
}
