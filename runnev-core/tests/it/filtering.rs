//! What a filter matches, however it is given.

use runnev_core::{Filter, Item, Start};
use serde_json::{Value, json};

use crate::support::{Rig, next};

fn owner(value: Value) -> Filter {
    Filter::new().require("owner", [value]).unwrap()
}

#[test]
fn a_string_never_matches_a_boolean_or_null() {
    for (word, value) in [("null", json!(null)), ("true", json!(true))] {
        let (typed, text) = (json!({"owner": value}), json!({"owner": word}));
        assert!(!owner(json!(word)).matches(&typed.to_string()));
        assert!(owner(json!(word)).matches(&text.to_string()));
        assert!(owner(value.clone()).matches(&typed.to_string()));
        assert!(!owner(value).matches(&text.to_string()));
    }
    assert!(Filter::new().require("a", [[1]]).is_err());
}

#[test]
fn a_number_matches_its_value_and_its_digits() {
    for filter in [owner(json!(30)), owner(json!("30"))] {
        for value in ["30", "30.0", "3e1", r#""30""#] {
            assert!(
                filter.matches(&format!(r#"{{"owner":{value}}}"#)),
                "{value}"
            );
        }
        assert!(!filter.matches(r#"{"owner":"30.0"}"#));
    }
    let large = owner(json!(9_007_199_254_740_993_u64));
    assert!(large.matches(r#"{"owner":9007199254740993.0}"#));
    assert!(!large.matches(r#"{"owner":9007199254740992}"#));
    assert!(!owner(json!("12e3")).matches(r#"{"owner":12000}"#));
}

#[test]
fn a_path_reaches_any_name() {
    let filter = |path| Filter::new().require(path, ["u1"]).unwrap();
    assert!(filter(r"user\.id").matches(r#"{"user.id":"u1"}"#));
    assert!(!filter(r"user\.id").matches(r#"{"user":{"id":"u1"}}"#));
    assert!(filter(r"a\\.b").matches(r#"{"a\\":{"b":"u1"}}"#));
    assert!(filter("user.id").matches(r#"{"user":null,"user":{"id":"u1"}}"#));
    assert!(!filter("user.id").matches(r#"{"user":{"id":"u1"},"user":[]}"#));
}

#[test]
fn a_filter_is_the_same_after_it_was_stored() {
    let filter = owner(json!(null)).has(r"a\.b.c\\", ["1.50", "x"]).unwrap();
    let stored = serde_json::to_string(&filter).unwrap();
    assert_eq!(serde_json::from_str::<Filter>(&stored).unwrap(), filter);
}

#[tokio::test(start_paused = true)]
async fn every_further_filter_narrows() {
    let rig = Rig::new();
    let stream = rig.stream("s");
    let events = [1, 2, 3].map(|id| json!({"owner": id}));
    stream.publish(events).await.unwrap();
    let of = |ids: [u8; 2]| Filter::new().require("owner", ids).unwrap();
    let expected = r#"[{"owner":2}]"#;

    let page = stream.history().filter(of([1, 2])).filter(of([2, 3]));
    assert_eq!(page.await.unwrap().batches[0].json(), expected);
    let items = stream.subscribe(Start::Oldest).filter(of([1, 2]));
    let item = next(&mut items.filter(of([2, 3])).await.unwrap()).await;
    assert!(matches!(item, Item::Batch(batch) if batch.json() == expected));
    let query = "where=%7B%22owner%22:[1,2]%7D&where=[%7B%22owner%22:[2,3]%7D]";
    let page = rig.get(&format!("/streams/s/batches?{query}")).await;
    assert_eq!(page["batches"][0]["events"].to_string(), expected);
}

#[tokio::test(start_paused = true)]
async fn only_a_query_string_without_json_has_no_types() {
    let rig = Rig::new();
    let events = json!([{"owner": null}, {"owner": "null"}]);
    rig.stream("s")
        .publish_json(events.to_string())
        .await
        .unwrap();
    let found = async |query| {
        let page = rig.get(&format!("/streams/s/batches?{query}")).await;
        page["batches"][0]["events"].clone()
    };
    assert_eq!(found("where.owner=null").await, events);
    let typed = found("where=%7B%22owner%22:%22null%22%7D").await;
    assert_eq!(typed, json!([events[1]]));

    let erase = r#"{"where":{"owner":["null"]}}"#;
    let headers = [("content-type", "application/json")];
    rig.send("POST /streams/s/erase", &headers, erase).await;
    assert_eq!(found("where.owner=null").await, json!([events[0]]));
}

#[tokio::test(start_paused = true)]
async fn an_event_that_the_parser_gives_up_on_hides_none_of_its_neighbours() {
    let odd = [
        "1e999",
        r#""\ud800""#,
        r#"{"a":1e999}"#,
        "[{}]",
        "-1",
        "null",
    ];
    let kept = format!(r#"{{"a":{{"b":1}},"text":"],\"{}"}}"#, "x".repeat(200));
    let events = odd.map(|odd| format!("{odd},{kept},{odd}")).join(",");
    let stream = Rig::new().stream("s");
    let _keeps_the_cache = stream.subscribe(Start::Head).await.unwrap();
    stream.publish_json(format!("[{events}]")).await.unwrap();
    let history = || (stream.history()).filter(Filter::new().require("a.b", [1]).unwrap());
    // The second read builds an index.
    for history in [history(), history(), history().newest_first()] {
        let page = history.await.unwrap();
        let expected = format!("[{}]", odd.map(|_| kept.as_str()).join(","));
        assert_eq!(page.batches[0].json(), expected);
    }
}

#[test]
fn each_of_many_conditions_must_hold_though_their_paths_or_names_overlap() {
    let event = json!({"a": {"b": 1}, "ab": 1, "a!": 1, "a\0": 1, "é": 1, "t": [3, 1, 1, 2]});
    let mut filter = Filter::new();
    for path in ["é", "ab", "a.b", "a!", "a\0"] {
        filter = filter.require(path, [1]).unwrap();
    }
    for value in 1..=3 {
        filter = filter.has("t", [value, 9]).unwrap();
    }
    assert!(filter.matches(&event.to_string()));
    for name in event.as_object().unwrap().keys() {
        let mut other = event.clone();
        other[name] = json!([1, 1, 3]);
        assert!(!filter.matches(&other.to_string()), "{name}");
    }
}
