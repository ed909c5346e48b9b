use super::*;
use crate::vocabulary::{Events, Name};

fn draft(json: &str) -> Draft {
    Draft::new(Events::parse(json.as_bytes(), Config::default().events).unwrap())
}

fn keyed(json: &str) -> Op {
    Op::Publish(Draft {
        key: Some("k".into()),
        ..draft(json)
    })
}

/// Each answer in a word, and the change with the state that it leaves.
fn plan(before: &MaybeState, ops: &[Op]) -> (Vec<String>, Option<(Change, MaybeState)>) {
    let config = Config::default();
    let id = StreamId::new(Name::default_project(), Name::new("s").unwrap());
    let basis = Basis {
        state: before.clone(),
        ..Basis::default()
    };
    let mut planner = Planner::new(&config, &id, &basis, config.time.now());
    let answers = ops.iter().map(|op| match planner.decide(op) {
        Ok(Done::Published(receipt)) if receipt.duplicate => format!("{} again", receipt.seq),
        Ok(Done::Published(receipt)) => receipt.seq.to_string(),
        Ok(_) => "done".into(),
        Err(error) => error.kind().code().into(),
    });
    (answers.collect(), planner.finish())
}

fn state_after(before: &MaybeState, ops: &[Op]) -> MaybeState {
    plan(before, ops).1.unwrap().1
}

#[test]
fn waiting_publishes_share_one_change_against_the_version_that_was_seen() {
    let before = state_after(&None, &[Op::Publish(draft("[1]"))]);
    let ops = [Op::Publish(draft("[2]")), Op::Publish(draft("[3]"))];
    let (answers, planned) = plan(&before, &ops);
    let (change, _) = planned.unwrap();
    assert_eq!(answers, ["2", "3"]);
    assert_eq!(change.expected, Some(before.unwrap().version));
    assert_eq!((change.records.len(), change.state.unwrap().head), (2, 3));
}

#[test]
fn a_key_is_found_among_the_requests_of_the_same_change() {
    let (answers, planned) = plan(&None, &[keyed("[1]"), keyed("[1]"), keyed("[2]")]);
    assert_eq!(answers, ["1", "1 again", "idempotency_mismatch"]);
    assert_eq!(planned.unwrap().0.records.len(), 1);
}

#[test]
fn each_request_sees_the_effect_of_those_before_it() {
    let expecting = |cursor| Draft {
        expected_cursor: Some(cursor),
        ..draft("[1]")
    };
    let ops = [
        Op::Publish(expecting(0)),
        Op::Publish(expecting(0)),
        Op::Close(Closing::default(), Fence::default()),
        Op::Publish(expecting(1)),
    ];
    let expected = ["1", "cursor_conflict", "done", "stream_closed"];
    assert_eq!(plan(&None, &ops).0, expected);
}

#[test]
fn refusals_alone_make_no_change() {
    let closed = state_after(&None, &[Op::Close(Closing::default(), Fence::default())]);
    let (answers, planned) = plan(&closed, &[Op::Publish(draft("[1]"))]);
    assert_eq!(answers, ["stream_closed"]);
    assert!(planned.is_none());
}

#[test]
fn a_recreated_stream_numbers_on_and_refuses_the_writer_of_the_old_one() {
    let old = state_after(&None, &[Op::Publish(draft("[1]"))]);
    let deleted = state_after(&old, &[Op::Delete]);
    let new = state_after(&deleted, &[Op::Configure(Settings::new())]);
    let late = Draft {
        fence: Fence {
            incarnation: Some(old.unwrap().blob.incarnation),
            lease: None,
        },
        ..draft("[2]")
    };
    let ops = [Op::Publish(late), Op::Publish(draft("[3]"))];
    assert_eq!(plan(&new, &ops).0, ["stream_deleted", "2"]);
}
