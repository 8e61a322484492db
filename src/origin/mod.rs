//! The client side, with its cap and breaker.
#![allow(dead_code)]

mod error;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use http::header::{HOST, VIA};
use http::{HeaderValue, Request, Response, Uri, Version};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use self::error::Cause;
pub use self::error::OriginError;
use crate::body::{Body, strip_hop_by_hop};
use crate::config::OriginSettings;
use crate::telemetry::Metrics;

pub struct Origin {
    url: Option<Uri>,
    via: HeaderValue,
    metrics: Arc<Metrics>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    Read,
    Write,
    Background,
}

#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub client: Option<IpAddr>,
    pub tls: bool,
    pub worker: usize,
    pub timeout: Duration,
    pub priority: Priority,
    pub long_poll: bool,
    pub circuit: &'a str,
}

impl Origin {
    pub fn new(settings: &OriginSettings, _workers: usize, via: &str, metrics: Arc<Metrics>) -> anyhow::Result<Self> {
        let url = settings.urls.first().map(|url| url.parse()).transpose()?;
        Ok(Self { url, via: format!("1.1 {via}").try_into()?, metrics })
    }

    pub fn breakers(&self) -> Vec<(String, bool)> {
        Vec::new()
    }

    pub async fn send(&self, mut request: Request<Body>, call: Call<'_>) -> Result<Response<Body>, OriginError> {
        let authority = self.url.as_ref().and_then(Uri::authority).ok_or(Cause::NoOrigin)?;
        *request.version_mut() = Version::HTTP_11;
        request.headers_mut().append(VIA, self.via.clone());
        if let Ok(host) = authority.as_str().try_into() {
            request.headers_mut().entry(HOST).or_insert(host);
        }
        let exchange = async {
            let socket = TcpStream::connect((authority.host(), authority.port_u16().unwrap_or(80))).await;
            let socket = socket.map_err(|error| OriginError::because(Cause::Connect, &error))?;
            let closed = |error: hyper::Error| OriginError::because(Cause::Closed, &error).after_sending(true);
            let (mut sender, driver) =
                hyper::client::conn::http1::handshake(TokioIo::new(socket)).await.map_err(closed)?;
            tokio::spawn(driver);
            self.metrics.origin_calls.inc();
            let mut reply = sender.send_request(request).await.map_err(closed)?;
            strip_hop_by_hop(reply.headers_mut());
            Ok(reply.map(Body::stream))
        };
        let late = OriginError::from(Cause::Timeout).after_sending(true);
        tokio::time::timeout(call.timeout, exchange).await.unwrap_or(Err(late))
    }
}
