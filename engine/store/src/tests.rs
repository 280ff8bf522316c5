use serde_json::{Value, json};

use crate::{NewEntry, NewSession, Store, StoreError};

fn create(store: &Store, id: &str, forked_from: Option<(&str, Option<i64>)>) {
    store.create(&NewSession { id, cwd: "/w", forked_from, ..NewSession::default() }).unwrap();
}

fn append(store: &Store, session: &str, body: Value) -> i64 {
    let parent = store.session(session).unwrap().unwrap().head;
    store.append(NewEntry { session, parent, kind: "prompt", body: body.to_string(), state: &[] }).unwrap()
}

fn history(store: &Store, session: &str) -> Vec<Value> {
    let path = store.path(store.session(session).unwrap().unwrap().head, |_| false).unwrap();
    store.bodies(&path).map(Result::unwrap).collect()
}

fn count(store: &Store, table: &str) -> i64 {
    store.connection.lock().query_one(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap()
}

#[test]
fn forks_share_history_and_outlive_their_source() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let image = json!({"a/b": ["x".repeat(20_000)], "again": "x".repeat(20_000)});
    create(&store, "a", None);
    let shared = append(&store, "a", image.clone());
    append(&store, "a", json!("only in a"));
    store.set_state("a", "mode", "1").unwrap();
    store.set_state("a", "own/queue", "2").unwrap();
    create(&store, "b", Some(("a", Some(shared))));
    create(&store, "c", Some(("a", Some(shared))));
    append(&store, "c", image.clone());
    assert_eq!((count(&store, "entries"), count(&store, "blobs")), (3, 1));
    assert_eq!((store.state("b", "mode").unwrap(), store.state("b", "own/queue").unwrap()), (Some("1".into()), None));

    store.delete("a").unwrap();
    store.delete("b").unwrap();
    assert_eq!(history(&store, "c"), [image.clone(), image]);
    assert_eq!(count(&store, "entries"), 2);
    store.delete("c").unwrap();
    assert_eq!(["sessions", "entries", "blobs", "state"].map(|table| count(&store, table)), [0; 4]);
}

#[test]
fn a_claim_lasts_until_it_is_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let claim = store.claim("../a").unwrap();
    assert!(claim.is_some() && store.claim("../a").unwrap().is_none());
    drop(claim);
    assert!(store.claim("../a").unwrap().is_some());
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    Store::open(folder.path()).unwrap().connection.lock().pragma_update(None, "user_version", 99).unwrap();
    let before = std::fs::read(folder.path().join("sessions.db")).unwrap();
    assert!(matches!(Store::open(folder.path()), Err(StoreError::Newer { found: 99, .. })));
    assert_eq!(std::fs::read(folder.path().join("sessions.db")).unwrap(), before);
}
