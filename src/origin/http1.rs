//! An HTTP/1 connection to an origin. It has no task: whoever waits for its reply or body drives it.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::future::{FusedFuture, FutureExt};
use futures_util::task::AtomicWaker;
use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::client::conn::TrySendError;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;

use super::dial::Stream;
use super::hangup::HearOut;
use crate::body::Body;

pub struct Http1 {
    sender: SendRequest<Body>,
    connection: Pin<Box<dyn FusedFuture<Output = hyper::Result<()>> + Send>>,
    relay: Arc<Relay>,
    waker: Waker,
    idle_seconds: u32,
}

/// The connection's waker. It wakes the task that drives it only while that task waits, so hyper's hand-overs between
/// connection, reply and body cost no extra poll, and a pooled connection does not wake its last user.
#[derive(Default)]
struct Relay {
    state: AtomicU8,
    task: AtomicWaker,
}

impl Http1 {
    pub async fn handshake(stream: Box<dyn Stream>) -> hyper::Result<Self> {
        let (sender, connection) = Builder::new()
            .max_headers(MAX_HEADERS)
            .max_header_size(MAX_HEAD_BYTES)
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .handshake(TokioIo::new(HearOut::new(stream)))
            .await?;
        let relay = Arc::<Relay>::default();
        let connection = Box::pin(connection.with_upgrades().fuse());
        Ok(Self { sender, connection, waker: relay.clone().into(), relay, idle_seconds: 0 })
    }

    /// The error holds the request if none of it was written.
    pub fn send(
        &mut self,
        request: Request<Body>,
    ) -> impl Future<Output = Result<Response<Incoming>, TrySendError<Request<Body>>>> {
        // Were tokio's task budget to interrupt it, it would have no waker to come back by.
        let reply = tokio::task::coop::unconstrained(self.sender.try_send_request(request));
        async move {
            let mut reply = pin!(reply);
            let reply = std::future::poll_fn(|cx| self.drive(cx, |_, quiet| reply.as_mut().poll(quiet))).await?;
            if reply.status() == StatusCode::SWITCHING_PROTOCOLS {
                // Only as it ends does the connection hand its socket to the reply.
                std::future::poll_fn(|cx| self.drive(cx, |link, _| ready_if(link.connection.is_terminated()))).await;
            }
            Ok(reply)
        }
    }

    /// Lets the connection work, then polls `outcome`, which nothing but that work can bring about.
    pub fn drive<T>(
        &mut self,
        cx: &mut Context<'_>,
        outcome: impl FnOnce(&Self, &mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        self.work();
        let polled = outcome(self, &mut Context::from_waker(Waker::noop()));
        if polled.is_pending() {
            self.relay.task.register(cx.waker());
            if self.relay.state.compare_exchange(DRIVEN, AWAITED, AcqRel, Acquire).is_err() {
                cx.waker().wake_by_ref();
            }
        }
        polled
    }

    /// Whether it can take another request.
    pub fn is_ready(&self) -> bool {
        self.sender.is_ready()
    }

    pub fn rest(&mut self) {
        self.idle_seconds = 0;
        self.relay.state.store(DRIVEN, Release);
    }

    /// Adds a second to its rest, and says how long that has lasted.
    pub fn age(&mut self) -> u32 {
        self.idle_seconds += 1;
        self.idle_seconds
    }

    /// False once the origin has closed a resting connection, or sent something unasked.
    pub fn is_still_ready(&mut self) -> bool {
        if self.relay.state.load(Acquire) == WOKEN {
            self.work();
        }
        self.is_ready()
    }

    /// Waits until a request whose reply has come early is written too.
    pub async fn finish_upload(&mut self) {
        let done = |link: &Self, _: &mut Context<'_>| ready_if(link.is_ready() || link.connection.is_terminated());
        std::future::poll_fn(|cx| self.drive(cx, done)).await;
    }

    /// Errors reach the reply or its body by themselves.
    pub fn work(&mut self) {
        self.relay.state.store(DRIVEN, Release);
        let _ = self.connection.as_mut().poll(&mut Context::from_waker(&self.waker));
    }
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.swap(WOKEN, AcqRel) == AWAITED {
            self.task.wake();
        }
    }
}

fn ready_if(done: bool) -> Poll<()> {
    if done { Poll::Ready(()) } else { Poll::Pending }
}

const DRIVEN: u8 = 0;
const AWAITED: u8 = 1;
const WOKEN: u8 = 2;

const MAX_HEADERS: usize = 256;
pub const MAX_HEAD_BYTES: usize = 256 * 1024;
