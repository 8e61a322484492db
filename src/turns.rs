//! Moves a large body in turns. A socket takes or gives megabytes without waiting, and every other connection of the
//! worker would wait a millisecond for the copy.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use smallvec::SmallVec;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

pub struct InTurns<S> {
    pub stream: S,
    /// Bytes in this turn, each way.
    read: usize,
    written: usize,
}

impl<S> InTurns<S> {
    pub fn new(stream: S) -> Self {
        Self { stream, read: 0, written: 0 }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for InTurns<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        ready!(await_turn(&mut self.read, READ_TURN, cx));
        let before = buffer.filled().len();
        let polled = Pin::new(&mut self.stream).poll_read(cx, buffer);
        if polled.is_ready() {
            // Small replies on one connection must not add up to a turn.
            (self.read, self.written) = (self.read + buffer.filled().len() - before, 0);
        } else {
            self.read = 0;
        }
        polled
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for InTurns<S> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(self: Pin<&mut Self>, cx: &mut Context<'_>, pieces: &[IoSlice]) -> Poll<io::Result<usize>> {
        let Self { stream, written, .. } = self.get_mut();
        ready!(await_turn(written, WRITE_TURN, cx));
        let (stream, left) = (Pin::new(stream), WRITE_TURN - *written);
        let polled = match pieces {
            _ if pieces.iter().map(|piece| piece.len()).sum::<usize>() > left => {
                stream.poll_write_vectored(cx, &first_bytes(pieces, left))
            }
            // A plain `send` skips the kernel's file layer.
            [only] => stream.poll_write(cx, only),
            _ => stream.poll_write_vectored(cx, pieces),
        };
        *written = if let Poll::Ready(Ok(bytes)) = polled { *written + bytes } else { 0 };
        polled
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

fn await_turn(moved: &mut usize, turn: usize, cx: &mut Context<'_>) -> Poll<()> {
    if *moved < turn {
        return Poll::Ready(());
    }
    *moved = 0;
    // Unlike a plain wake-up, this lets the runtime look for new requests first.
    pin!(tokio::task::yield_now()).poll(cx)
}

fn first_bytes<'a>(pieces: &'a [IoSlice<'_>], mut left: usize) -> SmallVec<[IoSlice<'a>; 4]> {
    let cut = |piece: &'a IoSlice<'_>| {
        let taken = (left > 0).then(|| piece.len().min(left))?;
        left -= taken;
        Some(IoSlice::new(&piece[..taken]))
    };
    pieces.iter().map_while(cut).collect()
}

/// About one of hyper's buffers. What is read has also to be passed on.
const READ_TURN: usize = 60 << 10;
/// Longer, since each further write of a stored reply costs a system call.
const WRITE_TURN: usize = 320 << 10;

#[cfg(test)]
mod tests {
    use bytes::Buf;
    use futures_util::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    fn noise(length: usize) -> Vec<u8> {
        let mut dice = fastrand::Rng::with_seed(1);
        (0..length).map(|_| dice.u8(..)).collect()
    }

    #[test]
    fn a_large_write_goes_out_whole_but_in_turns() {
        let body = noise(3 * WRITE_TURN + 7);
        for cut in [0, 1, WRITE_TURN - 1, WRITE_TURN, WRITE_TURN + 1, body.len()] {
            let mut socket = InTurns::new(Vec::new());
            let (mut unsent, mut sent_by_turn) = (Buf::chain(&body[..cut], &body[cut..]), Vec::new());
            while socket.write_all_buf(&mut unsent).now_or_never().is_none() {
                sent_by_turn.push(socket.stream.len());
            }
            assert_eq!(sent_by_turn, [1, 2, 3].map(|turns| turns * WRITE_TURN));
            assert!(socket.stream == body);
        }
    }

    #[test]
    fn a_large_read_comes_in_whole_but_in_turns() {
        let body = noise(3 * READ_TURN + 7);
        let (mut socket, mut piece) = (InTurns::new(&body[..]), [0; 1024]);
        let (mut got, mut read_by_turn) = (Vec::new(), Vec::new());
        while got.len() < body.len() {
            match socket.read(&mut piece).now_or_never() {
                Some(length) => got.extend_from_slice(&piece[..length.unwrap()]),
                None => read_by_turn.push(got.len()),
            }
        }
        assert_eq!(read_by_turn, [1, 2, 3].map(|turns| turns * READ_TURN));
        assert!(got == body);
    }

    #[test]
    fn small_exchanges_never_wait_for_a_turn() {
        let (ours, mut theirs) = duplex(4096);
        let (mut socket, mut message) = (InTurns::new(ours), [0; 4096]);
        for _ in 0..2 * WRITE_TURN / message.len() {
            assert!(socket.read(&mut message).now_or_never().is_none());
            let exchange = async {
                theirs.write_all(&message).await?;
                socket.read_exact(&mut message).await?;
                socket.write_all(&message).await?;
                theirs.read_exact(&mut message).await
            };
            assert!(matches!(exchange.now_or_never(), Some(Ok(4096))));
        }
    }
}
