//! What an erase leaves of a batch.
//!
//! An id inside a batch counts its events as they were published, and clients keep such ids. So each
//! erased event leaves one space before the next event that is kept. A stored batch has no other white
//! space between its events, and the array stays JSON that any release and any client can read.

use serde::de::IgnoredAny;

use super::{Batch, EventArray, scan};

impl Batch {
    /// Its array without the events that `goes` holds for, and how many those are. `None` if the
    /// array is unreadable.
    pub(crate) fn without_events(&self, goes: impl Fn(&str) -> bool) -> Option<(String, u64)> {
        // A scan just stops where an array is malformed, and the rest must not be dropped.
        serde_json::from_str::<Vec<IgnoredAny>>(self.json()).ok()?;
        let (mut kept, mut count) = (EventArray::default(), 0);
        for (index, event) in scan(self.json()) {
            if goes(event) {
                count += 1;
            } else {
                kept.push_at(index, event);
            }
        }
        Some((kept.finish().unwrap_or_else(|| "[]".into()), count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vocabulary::Timestamp;

    fn batch(array: &str) -> Batch {
        Batch::new(1, Timestamp::default(), array.as_bytes())
    }

    fn without(array: &str, gone: &[&str]) -> Option<(String, u64)> {
        batch(array).without_events(|event| gone.contains(&event))
    }

    #[test]
    fn events_keep_their_indexes_through_several_erases() {
        let (once, count) = without(r#"[0,"  ",2,3,[4],5]"#, &["0", "2"]).unwrap();
        assert_eq!((once.as_str(), count), (r#"[ "  ", 3,[4],5]"#, 2));
        let twice = batch(&without(&once, &["3", "5"]).unwrap().0);
        assert_eq!(
            Vec::from_iter(scan(twice.json())),
            [(1, r#""  ""#), (4, "[4]")]
        );
        assert_eq!(twice.without_events(|_| true), Some(("[]".into(), 2)));
    }

    #[test]
    fn an_unreadable_array_does_not_pass_for_an_empty_one() {
        assert_eq!(without("[1,", &[]), None);
        assert_eq!(without("[]", &[]), Some(("[]".into(), 0)));
    }
}
