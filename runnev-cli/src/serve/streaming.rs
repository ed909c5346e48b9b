//! Sends the rest of an HTTP/1 event stream, and keeps no buffer between deliveries.

use std::io::{self, IoSlice, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http_body::Body;
use hyper::body::Bytes;
use tokio::io::AsyncWrite;

use super::handover::Rest;
use super::socket::Socket;

/// A write stops gathering frames at either limit, which bounds what a stalled client holds. The
/// hub's send budget allows for this much, since hyper holds no less.
const MAX_FRAMES: usize = 16;
const MAX_BYTES: usize = 256 << 10;
const LAST_CHUNK: &[u8] = b"0\r\n\r\n";

pub(super) struct Streaming {
    rest: Rest,
    /// The frames that are being written, as one chunk.
    frames: Vec<Bytes>,
    /// How much of that chunk is written, its framing included.
    written: usize,
    has_ended: bool,
}

impl Streaming {
    pub(super) fn new(rest: Rest) -> Self {
        Self {
            rest,
            frames: Vec::new(),
            written: 0,
            has_ended: false,
        }
    }

    /// Ready once the whole response is written. After an error the socket must be closed, which
    /// shows the client that the response is incomplete.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        socket: &mut Socket,
    ) -> Poll<io::Result<()>> {
        socket.check_connected(cx)?;
        let is_writing = !self.frames.is_empty() || self.has_ended;
        let is_idle = !is_writing && self.gather(cx)?.is_pending();
        ready!(self.poll_write(cx, socket))?;
        if self.has_ended {
            return Poll::Ready(Ok(()));
        }
        if !is_idle {
            // One write a turn, so that a fast reader of a long backlog holds up nobody.
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    /// Takes frames from the body. It is pending if the body has no more for now.
    fn gather(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.frames.len() < MAX_FRAMES && self.length() < MAX_BYTES {
            let Some(frame) = ready!(Pin::new(&mut self.rest.body).poll_frame(cx)) else {
                self.has_ended = true;
                break;
            };
            let frame = frame.map_err(io::Error::other)?;
            self.frames.extend(frame.into_data());
        }
        Poll::Ready(Ok(()))
    }

    fn length(&self) -> usize {
        self.frames.iter().map(Bytes::len).sum()
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, socket: &mut Socket) -> Poll<io::Result<()>> {
        let (length, mut size_line) = (self.length(), io::Cursor::new([0; 18]));
        let mut slices = [IoSlice::new(&[]); MAX_FRAMES + 3];
        for (slice, frame) in slices[1..].iter_mut().zip(&self.frames) {
            *slice = IoSlice::new(frame);
        }
        let count = self.frames.len();
        // A chunk of no bytes would end the response.
        if self.rest.is_chunked && length > 0 {
            write!(size_line, "{length:X}\r\n")?;
            slices[0] = IoSlice::new(&size_line.get_ref()[..size_line.position() as usize]);
            slices[count + 1] = IoSlice::new(b"\r\n");
        }
        if self.rest.is_chunked && self.has_ended {
            slices[count + 2] = IoSlice::new(LAST_CHUNK);
        }
        let mut unwritten = &mut slices[..count + 3];
        IoSlice::advance_slices(&mut unwritten, self.written);
        while !unwritten.is_empty() {
            let bytes = ready!(Pin::new(&mut *socket).poll_write_vectored(cx, unwritten))?;
            if bytes == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            self.written += bytes;
            IoSlice::advance_slices(&mut unwritten, bytes);
        }
        (self.frames, self.written) = (Vec::new(), 0);
        Poll::Ready(Ok(()))
    }
}
