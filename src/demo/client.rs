//! One customer of the shop: an HTTP/1.1 connection that reopens when it has to.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, HOST};
use http::{Request, Response, request};
use http_body_util::BodyExt;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use crate::body::Body;

pub struct Client {
    address: SocketAddr,
    host: String,
    connection: Option<SendRequest<Body>>,
}

impl Client {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, host: address.to_string(), connection: None }
    }

    pub async fn connected(address: SocketAddr, host: &str) -> anyhow::Result<Self> {
        Ok(Self { address, host: host.into(), connection: Some(connect(address).await?) })
    }

    /// Sends the headers that curl would, so that a person's curl finds the same entries.
    pub async fn send(&mut self, request: request::Builder) -> anyhow::Result<Response<Bytes>> {
        let request = request.header(HOST, &self.host).header(ACCEPT, "*/*").body(Body::empty())?;
        tokio::time::timeout(PATIENCE, self.exchange(request)).await?
    }

    async fn exchange(&mut self, request: Request<Body>) -> anyhow::Result<Response<Bytes>> {
        let mut connection = match self.connection.take() {
            Some(open) if !open.is_closed() => open,
            _ => connect(self.address).await?,
        };
        connection.ready().await?;
        let (head, body) = connection.send_request(request).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        self.connection = Some(connection);
        Ok(Response::from_parts(head, body))
    }
}

async fn connect(address: SocketAddr) -> anyhow::Result<SendRequest<Body>> {
    let socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true)?;
    let (sender, connection) = handshake(TokioIo::new(socket)).await?;
    tokio::spawn(connection);
    Ok(sender)
}

const PATIENCE: Duration = Duration::from_secs(30);
