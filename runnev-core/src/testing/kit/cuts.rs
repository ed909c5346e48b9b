//! Connections that break during a commit.

use std::time::Duration;

use tokio::time::sleep;

use super::Place;
use super::fail::or_fail;
use super::handle::Handle;
use super::isolation::grow_large;
use super::model::{Stream, with_key};
use crate::store::{Change, Outcome};
use crate::testing::CutFactory;

/// Time for a store to notice its dead connections, or for the database to drop their locks.
const PAUSE: Duration = Duration::from_millis(20);

/// Whether the change that made `cut` is stored, which it must be whole or not at all. It may still
/// be on its way, until a rival that expects the same version settles the matter.
async fn is_stored(store: &Handle, before: &Stream, cut: &Stream) -> bool {
    let id = &cut.id;
    let mut rival = before.clone();
    // Its head brings to light any record that the cut change has left behind.
    let change = rival.append([with_key(cut.head() + 1, "rival")]);
    loop {
        store.try_commit(vec![change.clone()]).await;
        match store.raw.state(std::slice::from_ref(id)).await.as_deref() {
            Ok([state]) if *state == cut.state => {
                store.holds(cut).await;
                return true;
            }
            Ok([state]) if *state == rival.state => {
                store.holds(&rival).await;
                store.lacks_keys_of(cut, &rival).await;
                return false;
            }
            Ok([state]) if *state != before.state => fail!(
                "after a cut, `{id}` should have its old state or its new one, but has {state:?}"
            ),
            _ => sleep(PAUSE).await,
        }
    }
}

/// Loses reply number `reply` to the change that `grow` makes, and checks the outcome. Returns
/// whether the change is stored, or `None` if the commit had fewer replies.
async fn cut(
    place: &Place<impl CutFactory>,
    reply: usize,
    grow: impl FnOnce(&mut Stream) -> Change,
) -> Option<bool> {
    let store = place.store();
    let mut stream = Stream::new(&format!("s{reply}-{:x}", rand::random::<u32>()));
    // This also opens a connection in place of the one that was cut.
    store.apply([stream.grow(1)]).await;
    let before = stream.clone();
    let change = grow(&mut stream);

    let armed = place.factory.cut_at_reply(reply).await;
    or_fail("the factory's `cut_at_reply`", armed);
    let outcome = store.try_commit(vec![change]).await.remove(0);
    let was_cut = place.factory.stop_cutting().await;
    let was_cut = or_fail("the factory's `stop_cutting`", was_cut);

    let is_stored = is_stored(&store, &before, &stream).await;
    match &outcome {
        Outcome::Applied => check!(
            is_stored,
            "reply {reply} was lost and the change is not stored, but `commit` returned Applied"
        ),
        Outcome::Conflict(_) | Outcome::Refused(_) => check!(
            !is_stored,
            "reply {reply} was lost and the change is stored, so it should be Applied or Unknown, \
             but `commit` returned {outcome:?}"
        ),
        Outcome::Unknown(_) => {}
    }
    was_cut.then_some(is_stored)
}

fn never_cut() -> ! {
    fail!(
        "the factory never cut the reply to a stored commit; check that the store connects through it"
    )
}

pub async fn a_commit_whose_reply_is_lost_is_never_denied(place: Place<impl CutFactory>) {
    let mut has_lost_an_answer = false;
    for reply in 1.. {
        match cut(&place, reply, |stream| stream.grow(1)).await {
            Some(is_stored) => has_lost_an_answer |= is_stored,
            None => break,
        }
    }
    if !has_lost_an_answer {
        never_cut();
    }
}

pub async fn a_large_change_is_never_left_in_part(place: Place<impl CutFactory>) {
    let store = place.store();
    let is_cut_at = async |reply| {
        let grow = |stream: &mut Stream| grow_large(&store, stream, 6 << 20);
        cut(&place, reply, grow).await.is_some()
    };
    // There may be hundreds of replies. A part that is stored early is still there just before the
    // last of them, so this finds that one by doubling and halving.
    let (mut last, mut beyond) = (0, 1);
    while is_cut_at(beyond).await {
        last = beyond;
        beyond *= 2;
    }
    while beyond - last > 1 {
        let middle = last.midpoint(beyond);
        match is_cut_at(middle).await {
            true => last = middle,
            false => beyond = middle,
        }
    }
    if last == 0 {
        never_cut();
    }
    for reply in (1..last).rev().take(2) {
        is_cut_at(reply).await;
    }
}
