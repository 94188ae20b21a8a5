use super::*;
use crate::store::Store;
use crate::store::chain::{first_write, story, walk_back};
use crate::store::query::seed::{POSSIBLE, Seed};

const FAR_FUTURE: Time = i64::MAX / 2;

fn prune(store: &Store, limits: Retention, now: Time) {
    for _ in 0..8 {
        store.delete(&plan(store.connection(), limits, now).unwrap()).unwrap();
    }
}

fn count(store: &Store, rows: &str) -> i64 {
    store.connection().query_row(&format!("SELECT count(*) FROM {rows}"), [], |row| row.get(0)).unwrap()
}

#[test]
fn age_drops_what_is_only_possible_and_keeps_confirmed_marks_labels_and_their_chains() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(directory.path()).unwrap();
    let seed = Seed(store.connection());
    let handoff = seed.handoff([1, 2, 3]).unwrap();
    let other = seed.session(1, "claude", "other").unwrap();
    let (stale, actor) = (seed.origin(other, "WebFetch stale").unwrap(), seed.actor(Some(other), 1, "cc").unwrap());
    seed.write(actor, seed.file("/possible").unwrap(), seed.mark(&[stale], &[]).unwrap(), POSSIBLE, None).unwrap();
    seed.write(actor, seed.file("/labelled").unwrap(), seed.mark(&[], &["label.secret"]).unwrap(), 0, None).unwrap();
    let chain = || story(store.connection(), handoff.sessions[1], handoff.origin, Some(10)).unwrap().steps;
    let walk = || {
        walk_back(
            store.connection(),
            first_write(store.connection(), handoff.unpacked, handoff.origin, i64::MAX)?,
            handoff.origin,
        )
    };
    assert!(chain().len() > 5);
    let (edges_before, last_edge) = (walk().unwrap().len(), store.last_id("edges").unwrap());

    prune(&store, Retention::default(), FAR_FUTURE);

    assert_eq!(walk().unwrap().len(), edges_before);
    assert_eq!(count(&store, "artifacts WHERE path = CAST('/possible' AS BLOB)"), 0);
    assert_eq!(
        count(&store, "artifacts a JOIN edges e ON e.artifact = a.id WHERE path = CAST('/labelled' AS BLOB)"),
        1
    );
    assert_eq!(count(&store, &format!("origins WHERE id = {stale}")), 0);
    assert_eq!(count(&store, &format!("origins WHERE id = {}", handoff.origin)), 1);
    assert_eq!((store.last_id("edges").unwrap(), store.last_id("origins").unwrap()), (last_edge, stale));
}

#[test]
fn a_full_store_makes_room_at_the_cost_of_the_user_who_filled_it() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(directory.path()).unwrap();
    let seed = Seed(store.connection());
    store.connection().execute_batch("BEGIN").unwrap();
    for (uid, files) in [(1, 3), (2, 6_000)] {
        let session = seed.session(uid, "claude", "s").unwrap();
        let mark = seed.mark(&[seed.origin(session, "WebFetch page").unwrap()], &[]).unwrap();
        let actor = seed.actor(Some(session), uid, "cp").unwrap();
        for file in 0..files {
            seed.write(actor, seed.file(format!("/{uid}/{file:0200}")).unwrap(), mark, POSSIBLE, None).unwrap();
        }
    }
    store.connection().execute_batch("COMMIT").unwrap();
    let now = store.connection().query_row("SELECT max(at) FROM edges", [], |row| row.get(0)).unwrap();
    let limits = Retention { days: 30, max_megabytes: 1 };
    assert!(plan(store.connection(), Retention::default(), now).unwrap().is_empty());
    assert!(is_too_large(store.connection(), limits).unwrap());

    prune(&store, limits, now);

    assert!(!is_too_large(store.connection(), limits).unwrap());
    assert_eq!(count(&store, "artifacts a JOIN sessions s ON s.id = a.writer WHERE uid = 1 AND mark != 0"), 3);
    assert_eq!(count(&store, "origins o JOIN sessions s ON s.id = o.session WHERE uid = 1"), 1);
}
