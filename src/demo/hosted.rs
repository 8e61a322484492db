//! Serves a handler on a thread of its own.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::config::ServerSettings;
use crate::server::{Handler, Server, Workers};
use crate::telemetry::Metrics;

pub const ANY_LOCAL_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// Dropping it closes the port.
pub struct Hosted<H> {
    pub handler: Arc<H>,
    pub address: SocketAddr,
    _thread: Workers,
}

impl<H: Handler> Hosted<H> {
    pub fn start(handler: H, listen: SocketAddr) -> anyhow::Result<Self> {
        let server = Server::bind(&ServerSettings { listen, ..ServerSettings::default() })?;
        let (handler, address, thread) = (Arc::new(handler), server.address(), Workers::start(1)?);
        let runtime = &thread.handles()[0];
        let workers = vec![(runtime.clone(), handler.clone() as _)];
        runtime.spawn(server.serve(workers, Arc::new(Metrics::new(1)?), CancellationToken::new()));
        Ok(Self { handler, address, _thread: thread })
    }
}
