//! One worker's connections to one address.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use parking_lot::Mutex;

use super::dial::{Dialed, Target};
use super::error::OriginError;
use super::http1::Http1;
use super::http2::Http2;
use super::report::Reporter;
use crate::config::OriginProtocol;

/// Aligned so that no two workers write to one cache line.
#[repr(align(128))]
pub struct Pool {
    pub backend: Arc<Backend>,
    /// The last one used goes first, so that those beyond the need grow old and close.
    idle: Mutex<Vec<Http1>>,
    multiplexed: Mutex<Vec<Arc<Http2>>>,
    /// Held while opening what may be an HTTP/2 connection, so that a burst of calls shares one.
    dialing: tokio::sync::Mutex<()>,
}

/// One address of an origin.
pub struct Backend {
    pub target: Arc<Target>,
    pub address: SocketAddr,
    pub reporter: Arc<Reporter>,
    /// Calls in a row that got no reply.
    strikes: AtomicU32,
    /// What ALPN gave last time.
    picks_http2: AtomicBool,
}

pub enum Link {
    Http1(Http1),
    Http2(Arc<Http2>),
}

impl Pool {
    pub fn new(backend: Arc<Backend>) -> Self {
        Self { backend, idle: Mutex::default(), multiplexed: Mutex::default(), dialing: tokio::sync::Mutex::default() }
    }

    pub fn take(&self, protocol: OriginProtocol) -> Option<Link> {
        if self.expects_http2(protocol) {
            self.multiplexed.lock().iter().find(|link| link.has_room()).cloned().map(Link::Http2)
        } else {
            let mut idle = self.idle.lock();
            std::iter::from_fn(|| idle.pop()).find_map(|mut link| link.is_still_ready().then_some(Link::Http1(link)))
        }
    }

    pub async fn connect(&self, protocol: OriginProtocol) -> Result<Link, OriginError> {
        let mut turn = None;
        if self.expects_http2(protocol) {
            turn = Some(self.dialing.lock().await).filter(|_| self.expects_http2(protocol));
        }
        if let Some(link) = turn.as_ref().and_then(|_| self.take(protocol)) {
            return Ok(link);
        }
        let Dialed { stream, http2 } = self.backend.target.dial(self.backend.address, protocol).await?;
        if protocol == OriginProtocol::Auto {
            self.backend.picks_http2.store(http2, Relaxed);
        }
        let link = if http2 {
            Http2::handshake(stream).await.inspect(|link| self.multiplexed.lock().push(link.clone())).map(Link::Http2)
        } else {
            Http1::handshake(stream).await.map(Link::Http1)
        };
        link.map_err(|error| OriginError::from_hyper(&error))
    }

    /// Keeps the connection if it can take another request.
    pub fn put_back(&self, mut link: Http1) {
        let mut idle = self.idle.lock();
        if link.is_ready() && idle.len() < MAX_IDLE {
            link.rest();
            idle.push(link);
        }
    }

    /// Called once a second. Drops what the origin has closed and what has been idle for too long.
    pub fn sweep(&self) {
        self.idle.lock().retain_mut(|link| {
            link.work();
            link.is_ready() && link.age() <= IDLE_SECONDS
        });
        self.multiplexed.lock().retain(|link| {
            link.is_usable() && (link.streams() > 0 || link.idle_seconds.fetch_add(1, Relaxed) < IDLE_SECONDS)
        });
    }

    fn expects_http2(&self, protocol: OriginProtocol) -> bool {
        match protocol {
            OriginProtocol::Auto => self.backend.picks_http2.load(Relaxed),
            fixed => fixed == OriginProtocol::Http2,
        }
    }
}

impl Backend {
    pub fn new(target: Arc<Target>, address: SocketAddr, reporter: Arc<Reporter>) -> Self {
        Self { picks_http2: target.url.tls.into(), target, address, reporter, strikes: 0.into() }
    }

    pub fn is_set_aside(&self) -> bool {
        self.strikes.load(Relaxed) >= MAX_STRIKES
    }

    pub fn answered(&self) {
        if self.strikes.load(Relaxed) != 0 {
            self.strikes.store(0, Relaxed);
        }
    }

    pub fn strike(&self) {
        if !self.is_set_aside() {
            self.strikes.fetch_add(1, Relaxed);
        }
    }

    pub fn set_aside(&self) {
        self.strikes.store(MAX_STRIKES, Relaxed);
    }

    /// It accepts connections again. One more failure sets it aside once more.
    pub fn give_another_chance(&self) {
        self.strikes.fetch_min(MAX_STRIKES - 1, Relaxed);
    }
}

const MAX_STRIKES: u32 = 3;
const MAX_IDLE: usize = 1024;
const IDLE_SECONDS: u32 = 30;
