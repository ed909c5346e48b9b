//! A client's socket, which gives up on a peer that has stopped reading.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep, timeout};

use super::handover::Handover;
use super::seats::{Busy, Seat};

/// How an HTTP/2 connection begins. No other method's name begins so.
const HTTP2_OPENING: &[u8] = b"PRI";
const SMALL_WRITE: usize = 1024;
const LINGER_SILENCE: Duration = Duration::from_millis(250);
const LINGER_LIMIT: Duration = Duration::from_secs(5);

pub(super) struct Socket {
    stream: TcpStream,
    /// What was read ahead, for example to tell the protocols apart, and is not handed on yet.
    ahead: Vec<u8>,
    stall_timeout: Duration,
    /// Runs while a write waits. Nothing else can notice that: its body is not polled meanwhile.
    stall: Option<Pin<Box<Sleep>>>,
    seat: Option<Arc<Seat>>,
    /// Held while a write waits, since the end of an answer is written after its body is dropped.
    writing: Option<Busy>,
    handover: Option<Arc<Handover>>,
}

impl Socket {
    /// Waits for the client's first bytes. It is boxed, since a connection's task would keep room for
    /// a copy in each function that it is passed to.
    pub(super) async fn open(
        mut stream: TcpStream,
        stall_timeout: Duration,
        seat: Option<Arc<Seat>>,
    ) -> io::Result<Box<Self>> {
        stream.set_nodelay(true)?;
        let mut opening = vec![0; HTTP2_OPENING.len()];
        stream.read_exact(&mut opening).await?;
        Ok(Box::new(Self {
            stream,
            ahead: opening,
            stall_timeout,
            stall: None,
            seat,
            writing: None,
            handover: None,
        }))
    }

    pub(super) fn is_http2(&self) -> bool {
        self.ahead == HTTP2_OPENING
    }

    pub(super) fn report_flushes_to(&mut self, handover: Option<Arc<Handover>>) {
        self.handover = handover;
    }

    /// Makes `bytes`, which were the last to be read, the next to be read again.
    pub(super) fn put_back(&mut self, bytes: &[u8]) {
        self.ahead = [bytes, &self.ahead].concat();
    }

    /// Fails if the client has closed the connection, and has the task woken when it does. That
    /// cannot be seen behind the bytes of a next request, so then only a failed write shows it.
    pub(super) fn check_connected(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        if !self.ahead.is_empty() {
            return Ok(());
        }
        let mut bytes = [0; 256];
        let mut read = ReadBuf::new(&mut bytes);
        let polled = Pin::new(&mut self.stream).poll_read(cx, &mut read)?;
        if polled.is_ready() && read.filled().is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.ahead.extend(read.filled());
        Ok(())
    }

    /// Discards what the client is still sending. Closing on unread bytes resets the connection,
    /// and the client of a refused upload would see that in place of the refusal.
    pub(super) async fn linger(mut self: Box<Self>) {
        let mut discarded = vec![0; 16 << 10];
        let discard = async {
            while let Ok(Ok(1..)) = timeout(LINGER_SILENCE, self.read(&mut discarded)).await {}
        };
        let _ = timeout(LINGER_LIMIT, discard).await;
    }

    fn watch<T>(
        &mut self,
        cx: &mut Context<'_>,
        write: Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if write.is_ready() {
            (self.stall, self.writing) = (None, None);
            return write;
        }
        if self.writing.is_none() {
            self.writing = self.seat.as_ref().map(Seat::busy);
        }
        let limit = self.stall_timeout;
        let stall = self.stall.get_or_insert_with(|| Box::pin(sleep(limit)));
        ready!(stall.as_mut().poll(cx));
        tracing::debug!("dropped a client that has stopped reading");
        // Or else the system would go on holding megabytes for it.
        self.stream.set_zero_linger()?;
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.ahead.is_empty() {
            return Pin::new(&mut self.stream).poll_read(cx, buf);
        }
        let count = self.ahead.len().min(buf.remaining());
        buf.put_slice(self.ahead.drain(..count).as_slice());
        // After a read of so few bytes, hyper would double its buffer for the next.
        if buf.remaining() > 0 {
            let _ = Pin::new(&mut self.stream).poll_read(cx, buf)?;
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.watch(cx, write)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let length: usize = slices.iter().map(|slice| slice.len()).sum();
        // A frame comes in three slices, and copying a small one is cheaper than a gathering write.
        if length <= SMALL_WRITE {
            let mut joined = [0; SMALL_WRITE];
            let length = io::Write::write_vectored(&mut &mut joined[..], slices)?;
            return self.poll_write(cx, &joined[..length]);
        }
        let write = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.watch(cx, write)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.handover.as_deref().inspect(|it| it.flushed());
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
