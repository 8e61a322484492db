//! Puts ready-made header lines behind the status line that hyper writes. Building a header map for hyper to take
//! apart again would be the largest part of a hit that is ours.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use smallvec::SmallVec;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::socket::Socket;

/// Lines are left in the connection's activity only when hyper has nothing unsent, so its next write starts their reply.
pub struct WithLines<S> {
    pub socket: Socket<S>,
    /// What the socket has not yet taken of a status line and its lines. hyper's next write, the rest of the head, waits.
    owed: Bytes,
}

impl<S: AsyncWrite + Unpin> WithLines<S> {
    pub fn new(socket: Socket<S>) -> Self {
        Self { socket, owed: Bytes::new() }
    }

    /// Returns how much of `pieces` is dealt with, which is at least their status line.
    fn begin_reply(&mut self, cx: &mut Context<'_>, lines: &[u8], pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        let (head, body) =
            pieces.split_first().filter(|(head, _)| head.starts_with(b"HTTP/1.")).ok_or_else(misplaced)?;
        let (status, rest) = head.split_at(memchr::memchr(b'\n', head).ok_or_else(misplaced)? + 1);
        let all: SmallVec<[_; 4]> =
            [status, lines, rest].map(IoSlice::new).into_iter().chain(body.iter().copied()).collect();
        let written = match Pin::new(&mut self.socket).poll_write_vectored(cx, &all)? {
            Poll::Ready(written) => written,
            Poll::Pending => 0,
        };
        if written < status.len() + lines.len() {
            self.owed = Bytes::from([status, lines].concat()).slice(written..);
            return Ok(status.len());
        }
        Ok(written - lines.len())
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for WithLines<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(cx, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for WithLines<S> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(self: Pin<&mut Self>, cx: &mut Context<'_>, pieces: &[IoSlice]) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        if let Some(lines) = this.socket.activity.take_lines() {
            return Poll::Ready(this.begin_reply(cx, lines.bytes(), pieces));
        }
        while !this.owed.is_empty() {
            match ready!(Pin::new(&mut this.socket).poll_write(cx, &this.owed))? {
                0 => return Poll::Ready(Ok(0)),
                written => this.owed.advance(written),
            }
        }
        Pin::new(&mut this.socket).poll_write_vectored(cx, pieces)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}

fn misplaced() -> io::Error {
    io::Error::other("header lines were left for a write that does not start a reply")
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use http::header::{AGE, ETAG};
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;
    use crate::entry::Head;

    #[tokio::test]
    async fn the_lines_arrive_in_place_wherever_a_write_is_cut_short() {
        let expected = "HTTP/1.1 200 OK\r\nage: 1\r\netag: 2\r\ncontent-length: 4\r\n\r\nbody".repeat(3);
        for room in 1..=expected.len() {
            let (stream, mut client) = duplex(room);
            let mut socket = WithLines::new(Socket { stream, activity: Arc::default(), http1: true });
            let send = async move {
                for _ in 0..3 {
                    socket.socket.activity.leave_lines(Head::default().with(&[(&AGE, &1.into()), (&ETAG, &2.into())]));
                    let mut reply = Buf::chain(&b"HTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\n"[..], &b"body"[..]);
                    socket.write_all_buf(&mut reply).await.unwrap();
                }
            };
            let mut got = String::new();
            tokio::join!(send, client.read_to_string(&mut got)).1.unwrap();
            assert_eq!(got, expected, "with room for {room} bytes");
        }
    }
}
