//! One client connection, from its first byte to its close.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Waker};
use std::time::Duration;

use hyper::rt::Executor;
use hyper::server::conn::{http1, http2};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy_bidirectional};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::activity::Activity;
use super::cork::Corked;
use super::limits::{
    CONNECTION_WINDOW, MAX_EARLY_RESETS, MAX_HEAD_BYTES, MAX_STREAM_ERRORS, MAX_STREAMS, STREAM_WINDOW,
};
use super::lines::WithLines;
use super::service::Service;
use super::socket::Socket;
use crate::turns::InTurns;

trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}
impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for S {}

/// The less common paths are boxed, so that a plain HTTP/1 connection does not carry their size.
pub async fn serve(stream: std::net::TcpStream, service: Service) -> io::Result<()> {
    let stream = TcpStream::from_std(stream)?;
    let activity = service.activity.clone();
    let first_byte = poll_fn(|cx| {
        activity.task.register(cx.waker());
        match stream.poll_read_ready(cx) {
            waiting if waiting.is_pending() && activity.is_draining() => Err(io::ErrorKind::TimedOut.into()).into(),
            polled => polled,
        }
    });
    first_byte.await?;
    let stream = InTurns::new(stream);
    if let Some(acceptor) = service.shared.tls.clone() {
        Box::pin(serve_tls(stream, acceptor, service)).await
    } else if timeout(service.shared.settings.head_timeout, opens_with_http2(&stream.stream)).await?? {
        Box::pin(serve_http2(stream, service)).await
    } else {
        // To an HTTP/1.0 client a plain close is the end of the body. Only a reset tells it that the body broke off.
        serve_http1(stream, service, |turns| SockRef::from(&turns.stream).set_linger(Some(Duration::ZERO))).await
    }
}

async fn serve_tls(stream: impl Stream, acceptor: TlsAcceptor, service: Service) -> io::Result<()> {
    let handshake = timeout(service.shared.settings.head_timeout, acceptor.accept(stream)).await;
    let stream = handshake.unwrap_or_else(|late| Err(late.into())).inspect_err(|_| service.shared.reject("tls"))?;
    if stream.get_ref().1.alpn_protocol() == Some(b"h2") {
        serve_http2(stream, service).await
    } else {
        serve_http1(stream, service, |_| Ok(())).await
    }
}

/// Looks without reading, so that nothing has to be put back in front of the socket.
async fn opens_with_http2(stream: &TcpStream) -> io::Result<bool> {
    const PREFACE: &[u8; 4] = b"PRI ";
    let mut start = [0; PREFACE.len()];
    loop {
        let length = stream.peek(&mut start).await?;
        if length == 0 || length == PREFACE.len() || start.get(..length) != PREFACE.get(..length) {
            return Ok(start == *PREFACE);
        }
        // The socket stays readable while the bytes lie in it, so there is no event to wait for.
        sleep(Duration::from_millis(50)).await;
    }
}

async fn serve_http1<S: Stream>(stream: S, service: Service, mark_broken: fn(&S) -> io::Result<()>) -> io::Result<()> {
    let activity = service.activity.clone();
    let socket = TokioIo::new(WithLines::new(Socket { stream, activity: activity.clone(), http1: true }));
    let mut connection = http1::Builder::new()
        .max_header_size(MAX_HEAD_BYTES)
        .max_buf_size(MOST_BUFFERED)
        // hyper cannot see one that is among ready-made lines.
        .auto_date_header(false)
        .serve_connection(socket, service);
    let outcome = run(&mut connection, &activity, http1::Connection::graceful_shutdown).await;
    let http1::Parts { io, read_buf, service, .. } = connection.into_parts();
    let mut socket = io.into_inner().socket;
    let tunnel = activity.tunnel.lock().take();
    match (outcome, tunnel) {
        (Ok(()), Some(origin)) => Box::pin(splice(socket, &read_buf, origin)).await,
        (Ok(()), None) if activity.may_be_sending.load(Relaxed) => linger(&mut socket.stream).await,
        (Err(error), _) if error.is_parse() => {
            service.shared.reject(if error.is_parse_too_large() { "head-size" } else { "malformed" });
            linger(&mut socket.stream).await
        }
        (Err(error), _) if error.is_user() && activity.needs_reset.load(Relaxed) => mark_broken(&socket.stream),
        _ => Ok(()),
    }
}

async fn serve_http2<S: Stream>(stream: S, service: Service) -> io::Result<()> {
    let activity = service.activity.clone();
    let socket = Corked::new(Socket { stream, activity: activity.clone(), http1: false });
    let mut connection = http2::Builder::new(Eager)
        .max_header_list_size(MAX_HEAD_BYTES as u32)
        .max_concurrent_streams(MAX_STREAMS)
        .max_pending_accept_reset_streams(MAX_EARLY_RESETS)
        .max_local_error_reset_streams(MAX_STREAM_ERRORS)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .serve_connection(TokioIo::new(socket.clone()), service);
    let mut running = pin!(run(&mut connection, &activity, http2::Connection::graceful_shutdown));
    poll_fn(|cx| {
        let polled = running.as_mut().poll(cx).map_err(io::Error::other);
        let _wakes_us_when_there_is_room = socket.poll_send(cx)?;
        polled
    })
    .await
}

/// Gives an HTTP/2 stream a task only if it has to wait. A hit does not.
#[derive(Clone, Copy)]
struct Eager;

impl<F: Future<Output = ()> + Send + 'static> Executor<F> for Eager {
    fn execute(&self, stream: F) {
        let mut stream = Box::pin(stream);
        if stream.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            tokio::spawn(stream);
        }
    }
}

/// Polls a connection to its end, and winds it down once the sweep asks for that.
async fn run<C: Future + Unpin>(connection: &mut C, activity: &Activity, wind_down: fn(Pin<&mut C>)) -> C::Output {
    let mut winding_down = false;
    poll_fn(|cx| {
        let polled = Pin::new(&mut *connection).poll(cx);
        if polled.is_ready() || winding_down || !activity.is_draining() {
            return polled;
        }
        winding_down = true;
        wind_down(Pin::new(connection));
        Pin::new(&mut *connection).poll(cx)
    })
    .await
}

/// After a 101: copies both ways until both sides have closed. `early` came right behind the client's head.
async fn splice<S: Stream>(mut client: Socket<S>, early: &[u8], origin: OnUpgrade) -> io::Result<()> {
    let _busy = client.activity.busy();
    let mut origin = TokioIo::new(origin.await.map_err(io::Error::other)?);
    origin.write_all(early).await?;
    origin.flush().await?;
    copy_bidirectional(&mut client, &mut origin).await.map(drop)
}

/// Closing with unread input resets the connection, and the client may lose the reply that says what was wrong.
async fn linger<S: Stream>(stream: &mut S) -> io::Result<()> {
    let mut scrap = vec![0; 16 * 1024];
    let discard = async {
        while timeout(LINGER_GAP, stream.read(&mut scrap)).await?? > 0 {}
        Ok(())
    };
    timeout(LINGER, discard).await?
}

/// Each way, for one HTTP/1 connection.
const MOST_BUFFERED: usize = MAX_HEAD_BYTES + 8192;
const LINGER: Duration = Duration::from_secs(30);
const LINGER_GAP: Duration = Duration::from_secs(2);
