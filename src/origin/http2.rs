//! An HTTP/2 connection to an origin, which carries many calls at once.

use std::error::Error;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use h2::Reason;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::TrySendError;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};

use super::dial::Stream;
use super::http1::MAX_HEAD_BYTES;
use crate::body::Body;

/// The pool holds one `Arc` of it, and each call another until its reply has ended.
pub struct Http2 {
    sender: SendRequest<Body>,
    max_streams: Arc<AtomicUsize>,
    retired: AtomicBool,
    pub idle_seconds: AtomicU32,
}

impl Http2 {
    pub async fn handshake(stream: Box<dyn Stream>) -> hyper::Result<Arc<Self>> {
        let (sender, mut connection) = Builder::new(TokioExecutor::new())
            .max_header_list_size(MAX_HEAD_BYTES as u32)
            .initial_stream_window_size(STREAM_WINDOW)
            // Room for every stream's window, so that clients who do not read hold up nobody else.
            .initial_connection_window_size(STREAM_WINDOW * (MAX_STREAMS as u32 + 1))
            .handshake(TokioIo::new(stream))
            .await?;
        let max_streams = Arc::new(AtomicUsize::new(MAX_STREAMS));
        let allowed = max_streams.clone();
        tokio::spawn(std::future::poll_fn(move |cx| {
            let polled = Pin::new(&mut connection).poll(cx);
            allowed.store(connection.current_max_send_streams().min(MAX_STREAMS), Relaxed);
            polled
        }));
        Ok(Arc::new(Self { sender, max_streams, retired: false.into(), idle_seconds: 0.into() }))
    }

    /// The error holds the request if none of it was written.
    pub async fn send(&self, request: Request<Body>) -> Result<Response<Incoming>, TrySendError<Request<Body>>> {
        self.idle_seconds.store(0, Relaxed);
        self.sender.clone().try_send_request(request).await
    }

    pub fn streams(self: &Arc<Self>) -> usize {
        Arc::strong_count(self) - 1
    }

    pub fn has_room(self: &Arc<Self>) -> bool {
        self.is_usable() && self.streams() < self.max_streams.load(Relaxed)
    }

    pub fn is_usable(&self) -> bool {
        !self.sender.is_closed() && !self.retired.load(Relaxed)
    }

    /// Gives it no more calls. Those under way go on.
    pub fn retire(&self) {
        self.retired.store(true, Relaxed);
    }
}

/// Whether the origin has said that it did nothing with the stream, as it does when it winds a connection down.
pub fn was_turned_down(error: &hyper::Error) -> bool {
    let error = error.source().and_then(|source| source.downcast_ref::<h2::Error>()).filter(|error| error.is_remote());
    error.is_some_and(|error| {
        error.reason() == Some(if error.is_go_away() { Reason::NO_ERROR } else { Reason::REFUSED_STREAM })
    })
}

const MAX_STREAMS: usize = 100;
const STREAM_WINDOW: u32 = 512 * 1024;
