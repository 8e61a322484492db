//! The listening side, given any handler.
//!
//! `accept` gives each connection to a worker's `lane`. There `connection` speaks its protocol, and `service` takes
//! each request through `screen` to the handler. No request sets a timer: the `socket` notes its `activity`, and the
//! lane's sweep asks `patience` what to do about it.

mod accept;
mod activity;
mod answer;
mod client;
mod connection;
mod cork;
mod lane;
mod limits;
mod lines;
mod patience;
mod screen;
mod service;
mod socket;
mod tls;
mod workers;

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::Context;
use http::Request;
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::accept::Acceptor;
pub use self::answer::{Answer, Later, Packed};
pub use self::client::client_address;
use self::lane::Lane;
use self::tls::Certificate;
pub use self::workers::Workers;
use crate::body::Body;
use crate::config::ServerSettings;
use crate::telemetry::Metrics;

pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    settings: ServerSettings,
    certificate: Option<Arc<Certificate>>,
    tls: Option<TlsAcceptor>,
}

/// Gets only well-formed requests, without hop-by-hop headers but for `TE: trailers` and a real `Upgrade`.
///
/// A 101 reply must come `Later` and hold the other end's `OnUpgrade` in its extensions; the server joins the two.
pub trait Handler: Send + Sync + 'static {
    fn handle(&self, request: Request<Body>, peer: Peer) -> Answer;
}

#[derive(Clone, Copy, Debug)]
pub struct Peer {
    /// The socket's address. [`client_address`] looks behind trusted proxies.
    pub address: IpAddr,
    pub tls: bool,
    pub worker: usize,
}

struct Shared {
    settings: ServerSettings,
    tls: Option<TlsAcceptor>,
    metrics: Arc<Metrics>,
}

impl Server {
    pub fn bind(settings: &ServerSettings) -> anyhow::Result<Self> {
        let certificate = settings.tls.as_ref().map(Certificate::load).transpose()?;
        let tls = certificate.as_ref().map(Certificate::acceptor).transpose()?;
        let listener =
            accept::listen(settings.listen).with_context(|| format!("cannot listen on {}", settings.listen))?;
        Ok(Self { address: listener.local_addr()?, listener, settings: settings.clone(), certificate, tls })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until `stop`, and returns once every connection has ended or `shutdown_grace` has passed.
    pub async fn serve(self, workers: Vec<(Handle, Arc<dyn Handler>)>, metrics: Arc<Metrics>, stop: CancellationToken) {
        let shared = Arc::new(Shared { settings: self.settings, tls: self.tls, metrics });
        let _renewals = self.certificate.map(|certificate| AbortOnDropHandle::new(tokio::spawn(certificate.follow())));
        let (mut lanes, mut entrances) = (JoinSet::new(), Vec::new());
        for (worker, (runtime, handler)) in workers.into_iter().enumerate() {
            let (entrance, lane) = Lane::open(worker, handler, shared.clone());
            entrances.push(entrance);
            lanes.spawn_on(lane, &runtime);
        }
        if let Err(error) = Acceptor::new(entrances, shared.clone()).run(self.listener, &stop).await {
            tracing::error!(%error, address = %self.address, "cannot accept connections");
        }
        let drained = async { while lanes.join_next().await.is_some() {} };
        if tokio::time::timeout(shared.settings.shutdown_grace, drained).await.is_err() {
            tracing::warn!(address = %self.address, "shutdown_grace has passed; closing the connections still open");
            lanes.shutdown().await;
        }
    }
}

/// Loads what the settings name, without binding.
pub fn check(settings: &ServerSettings) -> anyhow::Result<()> {
    settings.tls.iter().try_for_each(|files| Certificate::load(files).map(drop))
}

impl Shared {
    fn reject(&self, cause: &'static str) {
        self.metrics.rejected.with_label_values(&[cause]).inc();
    }
}
