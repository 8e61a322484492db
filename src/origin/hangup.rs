//! Lets an origin that has hung up still be heard.
//!
//! An origin may refuse an upload and close at once. Our next write then fails while its reply lies unread, and hyper
//! would report the failure instead of the reply.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

use super::dial::Stream;

/// Holds back a write's error until reading has come to its end too, which after such an error is soon.
pub struct HearOut {
    stream: Box<dyn Stream>,
    read_all: bool,
    failed_writer: Option<Waker>,
}

impl HearOut {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        Self { stream, read_all: false, failed_writer: None }
    }

    fn hold_error<T>(&mut self, polled: Poll<io::Result<T>>, cx: &Context<'_>) -> Poll<io::Result<T>> {
        if self.read_all || !matches!(polled, Poll::Ready(Err(_))) {
            return polled;
        }
        self.failed_writer = Some(cx.waker().clone());
        Poll::Pending
    }
}

impl AsyncRead for HearOut {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        let read = ready!(Pin::new(&mut (&mut self.stream).take(LONGEST_READ)).poll_read(cx, buffer));
        if buffer.remaining() == room {
            self.read_all = true;
            self.failed_writer.take().into_iter().for_each(Waker::wake);
        }
        Poll::Ready(read)
    }
}

impl AsyncWrite for HearOut {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let polled = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.hold_error(polled, cx)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let polled = Pin::new(&mut self.stream).poll_write_vectored(cx, pieces);
        self.hold_error(polled, cx)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let polled = Pin::new(&mut self.stream).poll_flush(cx);
        self.hold_error(polled, cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

/// hyper doubles its buffer after each read that fills it, up to 400 KiB for every connection. This stops it at 64.
const LONGEST_READ: u64 = 63 << 10;
