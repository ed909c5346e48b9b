//! Trouble with one stream's rows holds up no other stream.

use futures_util::future::join_all;
use runnev_core::store::{Change, Outcome, Store, Trim};

use crate::support::*;

on_both!(
    a_locked_row_is_a_conflict_for_its_change_alone,
    a_change_that_the_server_refuses_fails_no_other,
    groups_in_opposite_orders_never_fail,
    a_trim_takes_every_part_of_a_batch_and_waits_for_no_lock,
);

async fn a_locked_row_is_a_conflict_for_its_change_alone(flavor: Flavor) {
    let url = database(flavor).await;
    let store = open(&url).await;
    for name in ["a", "held", "held-removed", "relayed", "z"] {
        apply(&store, append(name, 1)).await;
    }
    let row = "INSERT INTO runnev_outbox (stream, events) VALUES ('relayed', '[1]')";
    sql(&url, row).await;
    let locks = "SELECT * FROM runnev_streams WHERE stream = 'default/held' FOR UPDATE;
        SELECT * FROM runnev_streams WHERE stream = 'default/held-removed' FOR UPDATE;
        SELECT * FROM runnev_outbox FOR UPDATE;
        INSERT INTO runnev_streams VALUES ('default/new', 7, 0, 0, FALSE, NULL, '')";
    let mut holder = hold(&url, locks).await;

    let mut relayed = append("relayed", 2);
    relayed.receipts = vec![1];
    let removal = Change::new(id("held-removed"), Some(1), None);
    let blocked = [append("held", 2), removal, append("new", 1), relayed];
    let free = [append("a", 2), append("b", 1), append("z", 2)];
    let outcomes = store.commit([&blocked[..], &free].concat()).await.unwrap();
    for (change, outcome) in blocked.iter().zip(&outcomes) {
        let Outcome::Conflict(state) = outcome else {
            panic!("{}: {outcome:?}", change.stream);
        };
        assert_eq!(state.as_ref().map(|state| state.version), change.expected);
    }
    let applied = |outcome| matches!(outcome, &Outcome::Applied);
    assert!(outcomes[4..].iter().all(applied), "{outcomes:?}");
    assert_eq!(count(&url, "runnev_batches").await, 8);
    store.reject_outbox_row(1, "no").await.unwrap_err();

    try_sql(&mut holder, "ROLLBACK").await.unwrap();
    for change in blocked {
        apply(&store, change).await;
    }
}

async fn a_change_that_the_server_refuses_fails_no_other(flavor: Flavor) {
    let url = database(flavor).await;
    let store = open(&url).await;
    let stray = "INSERT INTO runnev_batches VALUES ('default/3', 1, 0, 1, 0, '', '')";
    sql(&url, stray).await;
    let changes = (0..7).map(|name| append(&name.to_string(), 1)).collect();
    for (name, outcome) in store.commit(changes).await.unwrap().iter().enumerate() {
        match outcome {
            Outcome::Refused(_) if name == 3 => {}
            Outcome::Applied if name != 3 => {}
            _ => panic!("{name}: {outcome:?}"),
        }
    }
    assert_eq!(count(&url, "runnev_streams").await, 6);
}

async fn groups_in_opposite_orders_never_fail(flavor: Flavor) {
    let url = database(flavor).await;
    let store = open(&url).await;
    for seq in 1..=15 {
        let group = Vec::from_iter((0..100).map(|name| append(&name.to_string(), seq)));
        let groups = [group.iter().rev().cloned().collect(), group.clone()];
        let outcomes = join_all(groups.map(|group| store.commit(group))).await;
        let mut outcomes = Vec::from_iter(outcomes.into_iter().flat_map(Result::unwrap));
        // Each group may have skipped a row while the other was giving up its wait.
        outcomes.extend(store.commit(group).await.unwrap());
        let mut applied = 0;
        for outcome in outcomes {
            match outcome {
                Outcome::Applied => applied += 1,
                Outcome::Conflict(_) => {}
                other => panic!("{other:?}"),
            }
        }
        assert_eq!(applied, 100);
    }
}

async fn a_trim_takes_every_part_of_a_batch_and_waits_for_no_lock(flavor: Flavor) {
    let url = database(flavor).await;
    let store = open(&url).await;
    let mut change = append("a", 1);
    change.records[0].events = vec![b'1'; 300_000].into();
    change.state.as_mut().unwrap().floor = 1;
    apply(&store, change).await;
    assert_eq!(count(&url, "runnev_batches").await, 3);
    let _holder = hold(&url, "SELECT * FROM runnev_streams FOR UPDATE").await;
    assert_eq!(store.trim(&id("a")).await.unwrap(), Trim::Done);
    assert_eq!(count(&url, "runnev_batches").await, 0);
}
