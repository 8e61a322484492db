//! Gathers an HTTP/2 connection's frames into one write. Left to itself, h2 makes a system call for each body.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// Ignores flushes. Whoever polls the connection keeps a clone, and calls `poll_send` after each poll.
pub struct Corked<S>(Arc<Mutex<Held<S>>>);

struct Held<S> {
    stream: S,
    unsent: BytesMut,
    is_flushed: bool,
}

impl<S: AsyncWrite + Unpin> Corked<S> {
    pub fn new(stream: S) -> Self {
        Self(Arc::new(Mutex::new(Held { stream, unsent: BytesMut::new(), is_flushed: true })))
    }

    pub fn poll_send(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let held = &mut *self.0.lock();
        if !held.is_flushed {
            ready!(held.poll_empty(cx))?;
            ready!(Pin::new(&mut held.stream).poll_flush(cx))?;
            // An idle connection holds no buffer.
            (held.unsent, held.is_flushed) = (BytesMut::new(), true);
        }
        Poll::Ready(Ok(()))
    }
}

impl<S> Clone for Corked<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S: AsyncWrite + Unpin> Held<S> {
    fn poll_empty(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.unsent.is_empty() {
            match ready!(Pin::new(&mut self.stream).poll_write(cx, &self.unsent))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                sent => self.unsent.advance(sent),
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Corked<S> {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.lock().stream).poll_read(cx, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Corked<S> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(self: Pin<&mut Self>, cx: &mut Context<'_>, pieces: &[IoSlice]) -> Poll<io::Result<usize>> {
        let held = &mut *self.0.lock();
        if held.unsent.len() >= MOST_UNSENT {
            ready!(held.poll_empty(cx))?;
        }
        if std::mem::take(&mut held.is_flushed) {
            held.unsent.reserve(FIRST_CAPACITY);
        }
        let before = held.unsent.len();
        for piece in pieces {
            held.unsent.extend_from_slice(piece.get(..MOST_UNSENT).unwrap_or(piece));
            if held.unsent.len() >= MOST_UNSENT {
                break;
            }
        }
        Poll::Ready(Ok(held.unsent.len() - before))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send(cx))?;
        Pin::new(&mut self.0.lock().stream).poll_shutdown(cx)
    }
}

const FIRST_CAPACITY: usize = 16 << 10;
const MOST_UNSENT: usize = 48 << 10;
