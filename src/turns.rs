//! Moves a large body in turns. A socket takes or gives megabytes without waiting, and every other connection of the
//! worker would wait a millisecond for the copy.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::{Context, Poll, Wake, ready};

use futures_util::task::AtomicWaker;
use smallvec::SmallVec;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

pub struct InTurns<S> {
    pub stream: S,
    reading: Turn,
    writing: Turn,
}

#[derive(Default)]
struct Turn {
    moved: usize,
    pause: Option<Arc<Pause>>,
}

/// Lasts until the runtime has been round, however often it is polled. hyper asks twice in a row, and loses a pipelined
/// request if the second answer differs with no wake-up to follow.
#[derive(Default)]
struct Pause {
    is_over: AtomicBool,
    task: AtomicWaker,
}

impl<S> InTurns<S> {
    pub fn new(stream: S) -> Self {
        Self { stream, reading: Turn::default(), writing: Turn::default() }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for InTurns<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        ready!(self.reading.poll_ready(READ_TURN, cx));
        let before = buffer.filled().len();
        let polled = Pin::new(&mut self.stream).poll_read(cx, buffer);
        if polled.is_ready() {
            self.reading.moved += buffer.filled().len() - before;
            // Small replies on one connection must not add up to a turn.
            self.writing.moved = 0;
        } else {
            self.reading.moved = 0;
        }
        polled
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for InTurns<S> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(self: Pin<&mut Self>, cx: &mut Context<'_>, pieces: &[IoSlice]) -> Poll<io::Result<usize>> {
        let Self { stream, writing, .. } = self.get_mut();
        ready!(writing.poll_ready(WRITE_TURN, cx));
        let (stream, left) = (Pin::new(stream), WRITE_TURN - writing.moved);
        let polled = match pieces {
            _ if pieces.iter().map(|piece| piece.len()).sum::<usize>() > left => {
                stream.poll_write_vectored(cx, &first_bytes(pieces, left))
            }
            // A plain `send` skips the kernel's file layer.
            [only] => stream.poll_write(cx, only),
            _ => stream.poll_write_vectored(cx, pieces),
        };
        writing.moved = if let Poll::Ready(Ok(bytes)) = polled { writing.moved + bytes } else { 0 };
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

impl Turn {
    fn poll_ready(&mut self, length: usize, cx: &Context<'_>) -> Poll<()> {
        if self.moved >= length {
            let pause = self.pause.insert(Arc::default()).clone();
            // Unlike a plain wake-up, this lets the runtime look for new requests first.
            let _wakes_the_pause = pin!(tokio::task::yield_now()).poll(&mut Context::from_waker(&pause.into()));
            self.moved = 0;
        }
        if let Some(pause) = &self.pause {
            pause.task.register(cx.waker());
            if !pause.is_over.load(Acquire) {
                return Poll::Pending;
            }
            self.pause = None;
        }
        Poll::Ready(())
    }
}

impl Wake for Pause {
    fn wake(self: Arc<Self>) {
        self.is_over.store(true, Release);
        self.task.wake();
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

/// About one of hyper's buffers. What is read has also to be passed on.
const READ_TURN: usize = 60 << 10;
/// Longer, since each further write of a stored reply costs a system call: 128 KiB adds half to a hit of 1 MiB.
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

    #[tokio::test]
    async fn a_large_write_goes_out_whole_but_in_turns() {
        let body = noise(3 * WRITE_TURN + 7);
        for cut in [0, 1, WRITE_TURN - 1, WRITE_TURN, WRITE_TURN + 1, body.len()] {
            let mut socket = InTurns::new(Vec::new());
            let (mut unsent, mut sent_by_turn) = (Buf::chain(&body[..cut], &body[cut..]), Vec::new());
            while (0..2).all(|_| socket.write_all_buf(&mut unsent).now_or_never().is_none()) {
                sent_by_turn.push(socket.stream.len());
                socket.write_buf(&mut unsent).await.unwrap();
            }
            assert_eq!(sent_by_turn, [1, 2, 3].map(|turns| turns * WRITE_TURN));
            assert!(socket.stream == body);
        }
    }

    #[tokio::test]
    async fn a_large_read_comes_in_whole_but_in_turns() {
        let body = noise(3 * READ_TURN + 7);
        let (mut socket, mut piece) = (InTurns::new(&body[..]), [0; 1024]);
        let (mut got, mut read_by_turn) = (Vec::new(), Vec::new());
        while got.len() < body.len() {
            let length = match (0..2).find_map(|_| socket.read(&mut piece).now_or_never()) {
                Some(length) => length,
                None => {
                    read_by_turn.push(got.len());
                    socket.read(&mut piece).await
                }
            };
            got.extend_from_slice(&piece[..length.unwrap()]);
        }
        assert_eq!(read_by_turn, [1, 2, 3].map(|turns| turns * READ_TURN));
        assert!(got == body);
    }

    #[tokio::test]
    async fn small_exchanges_never_wait_for_a_turn() {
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
            assert!(matches!(tokio::task::coop::unconstrained(exchange).now_or_never(), Some(Ok(4096))));
        }
    }
}
