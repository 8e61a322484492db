//! A client's socket, which notes its traffic in the connection's activity, and sends a large reply in turns.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use smallvec::SmallVec;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::activity::Activity;

pub struct Socket<S> {
    pub stream: S,
    pub activity: Arc<Activity>,
    http1: bool,
    /// Bytes that it may still send before the worker's other connections get their turn.
    turn_left: usize,
}

impl<S> Socket<S> {
    pub fn new(stream: S, activity: Arc<Activity>, http1: bool) -> Self {
        Self { stream, activity, http1, turn_left: TURN }
    }
}

impl<S: AsyncWrite + Unpin> Socket<S> {
    fn send(&mut self, cx: &mut Context<'_>, pieces: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        if self.turn_left == 0 {
            self.turn_left = TURN;
            // Unlike a plain wake-up, this lets the runtime look for new requests first.
            ready!(pin!(tokio::task::yield_now()).poll(cx));
        }
        let (stream, length) = (Pin::new(&mut self.stream), pieces.iter().map(|piece| piece.len()).sum::<usize>());
        match pieces {
            _ if length > self.turn_left => stream.poll_write_vectored(cx, &first_bytes(pieces, self.turn_left)),
            [only] => stream.poll_write(cx, only),
            _ if length <= SMALL_WRITE => {
                let mut joined = [0; SMALL_WRITE];
                let length = io::Write::write_vectored(&mut &mut joined[..], pieces)?;
                stream.poll_write(cx, &joined[..length])
            }
            _ => stream.poll_write_vectored(cx, pieces),
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Socket<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        self.turn_left = TURN;
        if self.http1 {
            self.activity.note_http1_read(buffer.filled().get(before..).unwrap_or_default());
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Socket<S> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let polled = self.send(cx, pieces)?;
        self.activity.note_blocked(polled.is_pending());
        self.turn_left = match polled {
            Poll::Ready(bytes) => {
                self.activity.note_written(bytes);
                self.turn_left - bytes
            }
            Poll::Pending => TURN,
        };
        polled.map(Ok)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let polled = Pin::new(&mut self.stream).poll_flush(cx);
        self.activity.note_blocked(polled.is_pending());
        polled
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

fn first_bytes<'a>(pieces: &'a [IoSlice<'_>], mut left: usize) -> SmallVec<[IoSlice<'a>; 4]> {
    let cut = |piece: &'a IoSlice<'_>| {
        let taken = (left > 0).then(|| piece.len().min(left))?;
        left -= taken;
        Some(IoSlice::new(&piece[..taken]))
    };
    pieces.iter().map_while(cut).collect()
}

/// A socket takes megabytes in one write, and every other client of the worker would wait a millisecond for the copy.
const TURN: usize = 320 << 10;
/// Up to this size, pieces are joined on the stack for a plain `send`, which skips the kernel's file layer.
const SMALL_WRITE: usize = 2048;

#[cfg(test)]
mod tests {
    use bytes::Buf;
    use futures_util::FutureExt;
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[test]
    fn a_large_reply_goes_out_whole_but_in_turns() {
        let mut dice = fastrand::Rng::with_seed(1);
        let reply: Vec<_> = (0..3 * TURN + 7).map(|_| dice.u8(..)).collect();
        for cut in [0, 1, TURN - 1, TURN, TURN + 1, reply.len()] {
            let mut socket = Socket::new(Vec::new(), Arc::default(), true);
            let (mut unsent, mut sent_by_turn) = (Buf::chain(&reply[..cut], &reply[cut..]), Vec::new());
            while socket.write_all_buf(&mut unsent).now_or_never().is_none() {
                assert!(!socket.activity.is_flushed());
                sent_by_turn.push(socket.stream.len());
            }
            assert_eq!(sent_by_turn, [TURN, 2 * TURN, 3 * TURN]);
            assert!(socket.stream == reply && socket.activity.is_flushed());
        }
    }
}
