//! A batch that was changed by hand withholds no other.

use futures_util::StreamExt;

use crate::support::*;

on_both!(
    a_reader_gets_every_batch_up_to_a_changed_or_missing_part,
    an_erase_in_an_unreadable_row_fails_and_ends,
);

async fn a_reader_gets_every_batch_up_to_a_changed_or_missing_part(flavor: Flavor) {
    let url = database(flavor).await;
    let writer = hinted_hub(&url).await;
    for (name, damage, part) in [
        ("edited", "UPDATE runnev_batches SET events = '[]'", 0),
        ("headless", "DELETE FROM runnev_batches", 0),
        ("holed", "DELETE FROM runnev_batches", 1),
    ] {
        let stream = writer.stream(name).unwrap();
        for event in ["a", &"b".repeat(300_000), "c"] {
            stream.publish([event]).await.unwrap();
        }
        let row = format!("stream = 'default/{name}' AND seq = 2 AND part = {part}");
        sql(&url, &format!("{damage} WHERE {row}")).await;

        let reader = hinted_hub(&url).await;
        let mut items = follow(&reader, name).await;
        assert_eq!(next(&mut items).await, (1, r#"["a"]"#.into()), "{name}");
        let error = items.next().await.unwrap().unwrap_err();
        assert!(error.damage().is_some(), "{name}: {error}");
    }
}

async fn an_erase_in_an_unreadable_row_fails_and_ends(flavor: Flavor) {
    let url = database(flavor).await;
    let hub = hinted_hub(&url).await;
    let stream = hub.stream("a").unwrap();
    stream.publish(["secret"]).await.unwrap();
    sql(
        &url,
        "UPDATE runnev_batches SET heads = '' WHERE stream = 'default/a'",
    )
    .await;
    let erased = tokio::time::timeout(SOON, stream.erase_batch(1)).await;
    assert!(erased.unwrap().unwrap_err().damage().is_some());
}
