//! The listening side, given any handler.

mod client;
mod workers;

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;

use anyhow::Context;
use http::{Request, Response};
use http_body::Body as _;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

pub use self::client::client_address;
pub use self::workers::Workers;
use crate::body::{Body, strip_hop_by_hop};
use crate::config::ServerSettings;
use crate::telemetry::Metrics;

#[derive(Clone, Copy, Debug)]
pub struct Peer {
    pub address: IpAddr,
    pub tls: bool,
    pub worker: usize,
}

pub enum Answer {
    Now(Response<Body>),
    Later(Pin<Box<dyn Future<Output = Response<Body>> + Send>>),
}

pub trait Handler: Send + Sync + 'static {
    fn handle(&self, request: Request<Body>, peer: Peer) -> Answer;
}

pub struct Server {
    listener: std::net::TcpListener,
    address: SocketAddr,
}

impl Server {
    pub fn bind(settings: &ServerSettings) -> anyhow::Result<Self> {
        let listener = std::net::TcpListener::bind(settings.listen)
            .with_context(|| format!("cannot listen on {}", settings.listen))?;
        listener.set_nonblocking(true)?;
        Ok(Self { address: listener.local_addr()?, listener })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub async fn serve<H: Handler>(self, workers: Vec<(Handle, Arc<H>)>, _: Arc<Metrics>, stop: CancellationToken) {
        let Ok(listener) = TcpListener::from_std(self.listener) else { return };
        for (worker, (runtime, handler)) in workers.iter().enumerate().cycle() {
            let Some(accepted) = stop.run_until_cancelled(listener.accept()).await else { return };
            let Ok((socket, from)) = accepted.and_then(|(socket, from)| Ok((socket.into_std()?, from))) else {
                continue;
            };
            let peer = Peer { address: from.ip().to_canonical(), tls: false, worker };
            let handler = handler.clone();
            let service = hyper::service::service_fn(move |request: Request<Incoming>| {
                let mut request =
                    request.map(|body| if body.is_end_stream() { Body::empty() } else { Body::stream(body) });
                strip_hop_by_hop(request.headers_mut());
                let answer = handler.handle(request, peer);
                async move {
                    Ok::<_, Infallible>(match answer {
                        Answer::Now(reply) => reply,
                        Answer::Later(reply) => reply.await,
                    })
                }
            });
            runtime.spawn(async move {
                let Ok(socket) = TcpStream::from_std(socket) else { return };
                let _ = socket.set_nodelay(true);
                let _ =
                    hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(socket), service).await;
            });
        }
    }
}
