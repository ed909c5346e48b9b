use serde::Deserialize;

use super::{Place, Reader};
use crate::frames::{Frames, Step};
use crate::transport::Call;
use crate::{Batch, Error, Start, Stream, wire};

/// Follows a stream over Server-Sent Events.
pub(super) struct Live {
    frames: Frames,
    call: Call,
    place: Place,
}

#[derive(Deserialize)]
struct Position {
    cursor: u64,
}

impl Live {
    pub(super) fn new(stream: Stream, place: Place) -> Self {
        Self {
            frames: Frames::new(stream.transport),
            call: stream.call.query("position", true),
            place,
        }
    }
}

impl Reader for Live {
    type Item = Batch;

    async fn next(&mut self) -> Result<Step<Batch>, Error> {
        loop {
            let resume = || Ok(self.place.resume(self.call.clone()));
            let frame = match self.frames.next(resume).await? {
                Step::Item(frame) => frame,
                Step::End(end) => return self.place.finish(&end).map(|()| Step::End(end)),
            };
            let data = frame.data.as_bytes();
            let position = || wire::parse(data).map(|Position { cursor }| cursor);
            let has_just_opened = self.frames.has_just_opened();
            match &*frame.event {
                "batch" => {
                    let batch = wire::parse(data)?;
                    if self.place.advance(&batch) {
                        return Ok(Step::Item(batch));
                    }
                }
                "position" if has_just_opened => self.place.open_at(position()?)?,
                "position" => self.place.cursor = Start::After(position()?),
                "gap" => self.place.cross(&wire::parse(data)?)?,
                // A newer server may have more to say.
                _ => {}
            }
            if has_just_opened {
                self.place.options.announce_open();
            }
        }
    }
}
