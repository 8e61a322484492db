//! An HTTP/1.1 client that sends exactly what it is told, on a connection of its own.

use std::net::SocketAddr;

use bytes::Bytes;
use futures_util::future::{BoxFuture, FutureExt};
use http::header::HOST;
use http::{HeaderMap, HeaderValue, Request};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;

use super::in_time;
use super::reply::whole;

/// A request. Await it for the whole reply.
#[must_use]
pub struct Ask {
    address: SocketAddr,
    request: http::request::Builder,
    host: String,
    body: Bytes,
}

impl Ask {
    pub fn new(address: SocketAddr, method: &str, target: &str) -> Self {
        let request = Request::builder().method(method).uri(target);
        Self { address, request, host: SITE.into(), body: Bytes::new() }
    }

    /// Adds a line; `host` replaces the default, `SITE`.
    pub fn header(mut self, name: &str, value: impl AsRef<str>) -> Self {
        if name.eq_ignore_ascii_case("host") {
            self.host = value.as_ref().into();
        } else {
            self.request = self.request.header(name, value.as_ref().as_bytes());
        }
        self
    }

    pub fn headers(self, headers: &[(&str, &str)]) -> Self {
        headers.iter().fold(self, |ask, (name, value)| ask.header(name, value))
    }

    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }
    }

    pub fn json(self, value: &serde_json::Value) -> Self {
        self.header("content-type", "application/json").body(value.to_string())
    }

    /// Sends it in the background. Aborting the task hangs up.
    pub fn spawn(self) -> JoinHandle<Got> {
        tokio::spawn(self.into_future())
    }

    /// Like awaiting it, but a refused connection or a broken transfer is an error and not a panic.
    pub async fn attempt(self) -> anyhow::Result<Got> {
        self.open().await?.finish().await
    }

    /// Returns as soon as the reply's head has come.
    pub async fn open(self) -> anyhow::Result<Download> {
        let mut request = self.request.body(whole(self.body))?;
        request.headers_mut().insert(HOST, HeaderValue::try_from(self.host)?);
        let socket = TcpStream::connect(self.address).await?;
        socket.set_nodelay(true)?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        let what = format!("the reply to {} {}", request.method(), request.uri());
        let (head, body) = in_time(&what, sender.send_request(request)).await?.into_parts();
        Ok(Download { head: Got { status: head.status.as_u16(), headers: head.headers, body: Bytes::new() }, body })
    }
}

impl IntoFuture for Ask {
    type Output = Got;
    type IntoFuture = BoxFuture<'static, Got>;

    fn into_future(self) -> Self::IntoFuture {
        self.attempt().map(|got| got.expect("the request failed")).boxed()
    }
}

/// A reply whose body is still coming. Dropping it hangs up.
pub struct Download {
    pub head: Got,
    body: Incoming,
}

impl Download {
    /// None at the body's end.
    pub async fn chunk(&mut self) -> anyhow::Result<Option<Bytes>> {
        let frame = in_time("the next chunk", self.body.frame()).await.transpose()?;
        Ok(frame.and_then(|frame| frame.into_data().ok()))
    }

    /// The head, with the part of the body that has not been read yet.
    pub async fn finish(self) -> anyhow::Result<Got> {
        Ok(Got { body: in_time("the body's end", self.body.collect()).await?.to_bytes(), ..self.head })
    }
}

#[derive(Clone, Debug)]
pub struct Got {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Got {
    pub fn text(&self) -> &str {
        std::str::from_utf8(&self.body).unwrap()
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// Every line of this header, joined; empty when it is absent.
    pub fn header(&self, name: &str) -> String {
        joined_header(&self.headers, name)
    }

    /// `X-Cache`.
    pub fn cache(&self) -> &str {
        self.headers.get("x-cache").map_or("", |value| value.to_str().unwrap())
    }

    /// `X-Cache` and the body, to compare in one assertion.
    pub fn seen(&self) -> (&str, &str) {
        (self.cache(), self.text())
    }
}

/// Requests that are all under way at once.
pub struct Crowd(Vec<JoinHandle<Got>>);

impl Crowd {
    pub fn of(size: usize, ask: impl FnMut(usize) -> Ask) -> Self {
        Self((0..size).map(ask).map(Ask::spawn).collect())
    }

    /// In the order they were asked.
    pub async fn replies(self) -> Vec<Got> {
        futures_util::future::try_join_all(self.0).await.unwrap()
    }
}

/// Writes these bytes, and reads until the other side closes.
pub async fn raw_exchange(address: SocketAddr, request: impl AsRef<[u8]>) -> String {
    let mut socket = TcpStream::connect(address).await.unwrap();
    let mut reply = Vec::new();
    // A server that refuses early may reset the connection; what it said first still counts.
    socket.write_all(request.as_ref()).await.ok();
    in_time("the connection to close", socket.read_to_end(&mut reply)).await.ok();
    String::from_utf8_lossy(&reply).into_owned()
}

pub fn joined_header(headers: &HeaderMap, name: &str) -> String {
    headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes())).collect::<Vec<_>>().join(", ")
}

/// The `Host` of every request, so that all nodes of a fleet see the same URLs.
pub const SITE: &str = "shop.test";
