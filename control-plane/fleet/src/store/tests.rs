//! Both backends, each with two processes on it.

use std::path::Path;

use redan_config::Config;
use redan_harness::Valkey;
use serde::{Deserialize, Serialize};

use super::*;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Count {
    count: u32,
}

impl Record for Count {
    const KIND: &str = "counts";
    const VERSION: u32 = 1;
}

fn put(name: &str, count: u32) -> Write {
    Write::put(name, &Count { count })
}

fn count(store: &Store, name: &str) -> Option<u32> {
    Some(store.get::<Count>(name).unwrap()?.count)
}

fn in_folder(folder: &Path) -> Store {
    Store::new(Location::File(folder.join("state/file")))
}

fn in_valkey(valkey: &Valkey) -> Store {
    let text = format!(
        "[server]\nlisten_http = ':1'\n[[route]]\npath = '/'\nredirect = '/a'\n{}",
        valkey.table()
    );
    Store::new(Config::from_text(&text).unwrap().store)
}

fn share_everything(stores: [Store; 2]) {
    std::thread::scope(|scope| {
        for store in &stores {
            let add_one =
                || store.update(|| Ok(vec![put("sum", count(store, "sum").unwrap_or(0) + 1)]));
            scope.spawn(move || (0..40).for_each(|_| add_one().unwrap()));
        }
    });
    let [first, second] = &stores;
    second.read().unwrap();
    assert_eq!(count(second, "sum"), Some(80));

    let follower = second.follow::<Count>();
    assert_eq!(follower.take(), ["sum".to_owned()].into());
    first
        .write(vec![
            put("a", 1),
            put("b", 2),
            Write::remove::<Count>("sum"),
        ])
        .unwrap();
    second.read().unwrap();
    assert_eq!(
        (follower.take().len(), second.names::<Count>()),
        (3, vec!["a".to_owned(), "b".to_owned()])
    );

    // So many removals follow that the first is forgotten before the second process looks.
    first.write(vec![Write::remove::<Count>("a")]).unwrap();
    let others = (0..backend::REMEMBERED_REMOVALS).map(|n| Write::remove::<Count>(&n.to_string()));
    first.write(others.collect()).unwrap();
    second.read().unwrap();
    assert_eq!(follower.take(), ["a".to_owned()].into());
    assert_eq!((count(second, "a"), count(second, "b")), (None, Some(2)));
}

#[test]
fn processes_on_one_folder_lose_no_update_and_miss_no_removal() {
    let folder = tempfile::tempdir().unwrap();
    let stores = [(); 2].map(|()| in_folder(folder.path()));
    stores[0].read().unwrap();
    assert!(!folder.path().join("state").exists());
    stores[0].write(vec![put("sum", 0)]).unwrap();
    share_everything(stores);
}

#[tokio::test]
async fn replicas_lose_no_update_and_miss_no_removal() {
    if let Some(valkey) = Valkey::start().await {
        share_everything([(); 2].map(|()| in_valkey(&valkey)));
    }
}

#[tokio::test]
async fn a_server_that_comes_back_empty_is_filled_again_beside_what_a_newcomer_wrote() {
    let Some(mut valkey) = Valkey::start().await else {
        return;
    };
    let old = in_valkey(&valkey);
    old.write(vec![put("kept", 1), put("both", 1)]).unwrap();
    valkey.kill().await;
    assert!(old.read().unwrap_err().is::<Unavailable>());
    assert_eq!(count(&old, "kept"), Some(1));
    valkey.start_empty().await;
    let new = in_valkey(&valkey);
    new.write(vec![put("both", 2)]).unwrap();
    for store in [&old, &new] {
        store.read().unwrap();
        assert_eq!(
            (count(store, "kept"), count(store, "both")),
            (Some(1), Some(2))
        );
    }
}

#[tokio::test]
async fn a_server_that_goes_back_in_time_or_evicts_a_key_is_repaired() {
    let options = ["--appendonly", "no"];
    let Some(mut valkey) = Valkey::with_options(redan_harness::free_address(), &options).await
    else {
        return;
    };
    let (old, url) = (in_valkey(&valkey), format!("redis://{}", valkey.address));
    let command = |name: &str, keys: &[&str]| {
        let mut connection = redis::Client::open(&*url)
            .unwrap()
            .get_connection()
            .unwrap();
        redis::cmd(name).arg(keys).exec(&mut connection).unwrap();
    };
    old.write(vec![put("removed", 1), put("changed", 1)])
        .unwrap();
    command("SAVE", &[]);
    let lost = vec![
        Write::remove::<Count>("removed"),
        put("changed", 2),
        put("added", 2),
        put("both", 2),
    ];
    old.write(lost).unwrap();
    let before = old.incarnation();
    valkey.kill().await;
    old.read().unwrap_err();
    valkey.start_again().await;
    let new = in_valkey(&valkey);
    (3..=9).for_each(|count| new.write(vec![put("both", count)]).unwrap());
    let expect_all = |store: &Store| {
        store.read().unwrap();
        let counts = ["removed", "changed", "added", "both"].map(|name| count(store, name));
        assert_eq!(counts, [None, Some(2), Some(2), Some(9)]);
    };
    [&old, &new].into_iter().for_each(expect_all);
    assert_ne!(old.incarnation(), before);
    command("DEL", &["redan:texts"]);
    [&old, &in_valkey(&valkey)].into_iter().for_each(expect_all);
}

#[tokio::test]
async fn an_embedded_store_moves_into_a_shared_one_once() {
    let (Some(valkey), folder) = (Valkey::start().await, tempfile::tempdir().unwrap()) else {
        return;
    };
    let (shared, file) = (in_valkey(&valkey), folder.path().join("state/file"));
    in_folder(folder.path())
        .write(vec![put("own", 1), put("both", 1)])
        .unwrap();
    shared.write(vec![put("both", 2)]).unwrap();
    shared.take_over(&file).unwrap();
    assert_eq!(
        (count(&shared, "own"), count(&shared, "both")),
        (Some(1), Some(2))
    );
    shared.write(vec![Write::remove::<Count>("own")]).unwrap();
    shared.take_over(&file).unwrap();
    assert_eq!(count(&shared, "own"), None);
}

#[test]
fn a_newer_format_is_named_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let (store, mut newer) = (in_folder(folder.path()), put("a", 0));
    newer.text = Some(r#"{"version": 2}"#.to_owned());
    store.write(vec![newer]).unwrap();
    assert!(matches!(
        store.get::<Count>("a"),
        Err(Unreadable::Foreign(_))
    ));
    let file = rusqlite::Connection::open(folder.path().join("state/file")).unwrap();
    file.pragma_update(None, "user_version", 2).unwrap();
    let refusal = in_folder(folder.path()).read().unwrap_err().to_string();
    assert!(
        refusal.contains("format version 2") && refusal.contains("upgrade"),
        "{refusal}"
    );
}
