//! Idempotency keys.

use super::Place;
use super::model::{Stream, keyed, record, with_key};
use crate::testing::StoreFactory;

pub async fn keys_are_found_in_the_order_asked(place: Place<impl StoreFactory>) {
    let store = place.store();
    let [mut a, mut b, missing] = ["a", "b", "missing"].map(Stream::new);
    store.add(&mut a, [keyed(1), record(2), keyed(3)]).await;
    store.add(&mut b, [with_key(7, "k1")]).await;
    let wanted = [
        (&b.id, "k1", b.records.first()),
        (&a.id, "k3", a.records.last()),
        (&missing.id, "k1", None),
        (&a.id, "k2", None),
        (&a.id, "k1", a.records.first()),
        (&b.id, "k3", None),
        (&b.id, "k1", b.records.first()),
    ];
    store.finds(&wanted).await;
}

pub async fn keys_are_compared_byte_for_byte(place: Place<impl StoreFactory>) {
    let (store, mut stream) = (place.store(), Stream::new("a"));
    let short = r#"key KEY ke k_y k% * ? a/b {k} \ \\ ' " , 1 01 1.0 1e0 null NULL head version"#;
    let mut keys = Vec::from_iter(short.split(' ').map(str::to_owned));
    keys.push(('!'..='~').collect());
    keys.extend(["a", "b"].map(|last| format!("{last:k>255}")));
    let records = (1..).zip(&keys).map(|(seq, key)| with_key(seq, key));
    store.add(&mut stream, records).await;
    store.holds(&stream).await;
    let absent = ["Key", "k", "%", "___", "k*", "001", &"k".repeat(254)].map(str::to_owned);
    store
        .finds(
            &absent
                .each_ref()
                .map(|key| (&stream.id, key.as_str(), None)),
        )
        .await;
}

pub async fn a_retaken_key_outlasts_the_trim_of_its_first_record(place: Place<impl StoreFactory>) {
    let (store, mut stream) = (place.store(), Stream::new("a"));
    store.add(&mut stream, (1..=3).map(keyed)).await;
    // One is taken from a record that can still be read, and one from a record under the floor.
    store
        .apply([stream.change([with_key(4, "k3")], |state| state.floor = 1)])
        .await;
    store.apply([stream.append([with_key(5, "k1")])]).await;
    store.holds(&stream).await;

    store.apply([stream.edit(|state| state.floor = 3)]).await;
    store.trim(&stream.id).await;
    store.holds(&stream).await;
    store.finds(&[(&stream.id, "k2", None)]).await;

    store
        .apply([stream.change([with_key(6, "k2")], |state| state.floor = 5)])
        .await;
    store.trim(&stream.id).await;
    store.holds(&stream).await;
    store
        .finds(&[(&stream.id, "k1", None), (&stream.id, "k3", None)])
        .await;
}
