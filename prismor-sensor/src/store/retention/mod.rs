//! Drops old history, but never a live confirmed mark or label, or the chain that explains it.
//!
//! Working out what may go reads whole tables, so that happens on a worker's connection. The deletions are then made
//! in small batches by the one writer.

use foldhash::HashSet;
use prismor_policy::policy::Retention;
use rusqlite::{Connection, Result, Row, params};

use super::chain::{first_write, walk_back};
use super::lookup::{all, file_at};
use super::{Store, from_json};
use crate::capture::FileId;
use crate::flow::{Mark, OriginId, SECOND, Time};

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

pub fn bytes_used(db: &Connection) -> Result<i64> {
    let sql = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    db.query_row(sql, [], |row| row.get(0))
}

pub fn is_too_large(db: &Connection, limits: Retention) -> Result<bool> {
    Ok(bytes_used(db)? as u64 > limits.max_megabytes << 20)
}

/// What live confirmed marks and labels need.
#[derive(Default)]
struct Pinned {
    artifacts: HashSet<i64>,
    edges: HashSet<i64>,
    origins: HashSet<i64>,
    sessions: HashSet<i64>,
}

fn mark_at(row: &Row<'_>, column: usize) -> Result<Mark> {
    let origins: Option<_> = from_json(row, column)?;
    let tags: Option<_> = from_json(row, column + 1)?;
    Ok(Mark::new(origins.unwrap_or_default(), tags.unwrap_or_default()))
}

fn pinned(db: &Connection) -> Result<Pinned> {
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
            links.extend(super::chain::labelled_writes(db, artifact)?);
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

impl Store {
    /// Returns the deletions that were made.
    pub fn delete(&self, batch: &[Deletion]) -> Result<Vec<Deletion>> {
        let transaction = self.db.unchecked_transaction()?;
        for table in ["sessions", "origins", "artifacts", "edges", "processes", "findings"] {
            self.run("INSERT OR REPLACE INTO meta VALUES (?, ?)", params![table, self.last_id(table)?])?;
        }
        let mut made = Vec::new();
        for deletion in batch {
            made.extend(self.delete_one(*deletion)?.then_some(*deletion));
        }
        transaction.commit()?;
        all(&self.db, "PRAGMA incremental_vacuum(256)", [], |_| Ok(()))?;
        Ok(made)
    }

    fn delete_one(&self, deletion: Deletion) -> Result<bool> {
        let (id, guard, sql, dependents): (_, _, _, &[&str]) = match deletion {
            Deletion::Edge(id) => (id, 0, "DELETE FROM edges WHERE id = ? AND ? = 0", &[]),
            Deletion::Process(id) => (id, 0, "DELETE FROM processes WHERE id = ? AND ? = 0", &[]),
            Deletion::Mark(id) if self.marks.borrow().contains_key(&id) => return Ok(false),
            Deletion::Mark(id) => (id, 0, "DELETE FROM marks WHERE id = ? AND ? = 0", &[]),
            Deletion::Artifact { id, updated, .. } => (
                id,
                updated,
                "DELETE FROM artifacts WHERE id = ? AND updated = ?",
                &["DELETE FROM versions WHERE artifact = ?", "DELETE FROM edges WHERE artifact = ?"],
            ),
            Deletion::Origin(id) => (
                id.0,
                0,
                "DELETE FROM origins WHERE id = ? AND ? = 0",
                &["DELETE FROM origin_phrases WHERE origin = ?"],
            ),
            Deletion::Session { id, last_seen } => (
                id,
                last_seen,
                "DELETE FROM sessions WHERE id = ? AND last_seen = ? AND ended IS NOT NULL",
                &[
                    "DELETE FROM calls WHERE session = ?",
                    "DELETE FROM findings WHERE session = ?",
                    "DELETE FROM session_phrases WHERE session = ?",
                ],
            ),
            Deletion::RecordsBefore(at) => {
                let sql = "DELETE FROM trusts WHERE at < ?1 AND coalesce(artifact NOT IN (SELECT id FROM artifacts), origin NOT IN (SELECT id FROM origins))";
                return self
                    .run(sql, [at])
                    .and_then(|()| self.run("DELETE FROM gaps WHERE finish < ?", [at]))
                    .map(|()| true);
            }
        };
        let deleted = self.db.prepare_cached(sql)?.execute([id, guard])? > 0;
        dependents.iter().filter(|_| deleted).try_for_each(|sql| self.run(sql, [id]))?;
        Ok(deleted)
    }
}

#[cfg(test)]
mod tests;
