//! Builds a batch's JSON array from events that are already JSON.

/// A JSON array that is not closed yet.
#[derive(Default)]
pub(crate) struct EventArray {
    json: String,
    next_index: usize,
}

impl EventArray {
    pub(crate) fn push(&mut self, event: &str) {
        self.push_at(self.next_index, event);
    }

    /// Adds `event` after one space for each index that was skipped, so that a scan finds it at `index`.
    pub(crate) fn push_at(&mut self, index: usize, event: &str) {
        self.json.reserve(event.len() + 2);
        self.json.push(if self.json.is_empty() { '[' } else { ',' });
        self.json.extend((self.next_index..index).map(|_| ' '));
        self.json.push_str(event);
        self.next_index = index + 1;
    }

    /// The array, unless it has no events.
    pub(crate) fn finish(self) -> Option<String> {
        (!self.json.is_empty()).then(|| self.json + "]")
    }
}
