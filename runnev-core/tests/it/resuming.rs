//! Wherever a connection is cut, resuming from the last id ends with what an unbroken one gets.

use runnev_core::Clock;
use serde_json::{Value, json};

use crate::support::{Frame, Rig, SECOND, frames};

/// What a client acts on. A position may come more often on a connection that is cut.
fn messages(frames: impl IntoIterator<Item = Frame>) -> Vec<Frame> {
    let counts = |frame: &Frame| {
        frame.data.is_some() && !matches!(frame.event.as_deref(), Some("position" | "end"))
    };
    frames.into_iter().filter(counts).collect()
}

#[tokio::test(start_paused = true)]
async fn a_cut_after_any_message_changes_nothing() {
    for seed in 0..120 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let cache_bytes = [0, 2000, 1 << 20][rng.usize(..3)];
        let rig = Rig::with(|hub| {
            let hub = hub.cache_bytes(cache_bytes);
            if seed % 2 == 0 {
                hub
            } else {
                hub.sequencer(Clock)
            }
        });
        let format = ["batches", "events", "events&control=true"][(seed / 2 % 3) as usize];
        let filter = ["", "where.k=0", "where.k=1&where.k=2"][(seed / 6 % 3) as usize];
        let target = format!("/streams/s?start=oldest&format={format}&{filter}");
        let mut unbroken = rig.follow(&target, "").await;

        let (mut sent, mut whole, mut got) = (Vec::new(), Vec::new(), Vec::new());
        let (mut last_id, mut batches_left) = (String::new(), rng.usize(1..25));
        loop {
            if batches_left > 0 {
                batches_left -= 1;
                let ids = (sent.len()..).take(rng.usize(1..6));
                let events: Vec<Value> =
                    ids.map(|id| json!({"id": id, "k": rng.u8(..4)})).collect();
                let publish = rig.stream("s").publish(&events);
                if batches_left == 0 {
                    publish.close()
                } else {
                    publish
                }
                .await
                .unwrap();
                sent.extend(events);
                whole.extend(frames(&unbroken.text().await));
            }
            let mut answer = rig.follow(&target, &last_id).await;
            if answer.status == 204 {
                break;
            }
            let offered = frames(&answer.text_for(SECOND * rng.u32(1..20)).await);
            for frame in offered.into_iter().take(rng.usize(..4)) {
                last_id = frame.id.clone().unwrap_or(last_id);
                got.push(frame);
            }
        }
        let whole = messages(whole);
        assert_eq!(messages(got), whole, "seed {seed}");

        let data = whole
            .iter()
            .map(|frame| serde_json::from_str::<Value>(frame.data.as_ref().unwrap()).unwrap());
        let events = data.flat_map(|data| data["events"].as_array().cloned().unwrap_or(vec![data]));
        sent.retain(|event| filter.is_empty() || filter.contains(&format!("k={}", event["k"])));
        assert_eq!(events.collect::<Vec<_>>(), sent, "seed {seed}");
    }
}
