use runnev_core::Start;

use crate::support::{HOUR, Rig, SECOND, next_seq};

#[tokio::test(start_paused = true)]
async fn a_subscription_outlives_forty_hours_of_keepalives() {
    let rig = Rig::with(|hub| hub.poll_interval(30 * SECOND));
    let mut answer = rig.follow("/streams/s?cursor=0", "").await;
    assert_eq!(
        (answer.status, answer.text().await.as_str()),
        (200, ": runnev\n\n")
    );
    assert!(answer.text_for(40 * HOUR).await == ": keepalive\n\n".repeat(40 * 240));

    let ts = rig.stream("s").publish(["late"]).await.unwrap().ts();
    let frame = format!(r#"{{"seq":1,"ts":"{ts}","events":["late"]}}"#);
    let position = format!(r#"{{"cursor":1,"cursor_ts":"{ts}"}}"#);
    let id = format!("c1-{}", ts.as_millis());
    assert_eq!(
        answer.text().await,
        format!(
            "id: 1\nevent: batch\ndata: {frame}\n\nid: {id}\nevent: position\ndata: {position}\n\n"
        )
    );
}

#[tokio::test(start_paused = true)]
async fn a_batch_puts_the_keepalive_off() {
    let rig = Rig::new();
    let mut answer = rig.follow("/streams/s?cursor=0", "").await;
    answer.text_for(10 * SECOND).await;
    rig.fill("s", 1).await;
    assert!(!answer.text_for(14 * SECOND).await.contains("keepalive"));
    assert_eq!(answer.text_for(2 * SECOND).await, ": keepalive\n\n");
}

#[tokio::test(start_paused = true)]
async fn a_body_that_moves_to_another_task_still_gets_its_keepalive() {
    let rig = Rig::new();
    let mut answer = rig.follow("/streams/s?cursor=0", "").await;
    answer.text().await;
    let moved = tokio::spawn(async move { answer.next_text().await });
    let text = tokio::time::timeout(16 * SECOND, moved).await;
    assert_eq!(text.unwrap().unwrap(), ": keepalive\n\n");
}

#[tokio::test(start_paused = true)]
async fn a_lost_hint_costs_at_most_the_poll_interval() {
    let rig = Rig::new();
    rig.store.drop_hints();
    let mut items = rig.stream("s").subscribe(Start::Head).await.unwrap();
    let began = rig.clock.now();
    rig.second_node().fill("s", 1).await;
    assert_eq!(next_seq(&mut items).await, 1);
    assert!(rig.clock.now().as_millis() - began.as_millis() <= 1001);
}

#[tokio::test(start_paused = true)]
async fn a_long_poll_is_held_until_its_time_is_up() {
    let rig = Rig::new();
    let began = tokio::time::Instant::now();
    let page = rig.get("/streams/s/batches?cursor=0&wait=20").await;
    assert_eq!(
        page.to_string(),
        r#"{"batches":[],"closed":false,"cursor":0,"more":false}"#
    );
    assert_eq!(began.elapsed().as_secs(), 20);
}
