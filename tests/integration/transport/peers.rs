//! Origins and clients that speak HTTP/2 and TLS, and bodies with trailers.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use bytes::Bytes;
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use hyper::client::conn::http2::SendRequest;
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use seawall::body::Body;
use seawall::config::pem::provider;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio_rustls::client::TlsStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::support::*;

/// An origin that hands its script the request before the body has come.
pub struct Upstream {
    pub address: SocketAddr,
    connections: Arc<AtomicUsize>,
}

pub enum Speaks {
    Http1,
    Http2 { streams: u32 },
    Tls(TlsAcceptor),
}

impl Upstream {
    pub async fn start<F>(speaks: Speaks, script: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static) -> Self
    where
        F: Future<Output = Response<Body>> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let upstream = Self { address: listener.local_addr().unwrap(), connections: Arc::default() };
        let connections = upstream.connections.clone();
        tokio::spawn(async move {
            loop {
                let (socket, script) = (listener.accept().await.unwrap().0, script.clone());
                socket.set_nodelay(true).unwrap();
                connections.fetch_add(1, SeqCst);
                match &speaks {
                    Speaks::Http1 => _ = tokio::spawn(serve(socket, None, script)),
                    Speaks::Http2 { streams } => _ = tokio::spawn(serve(socket, Some(*streams), script)),
                    Speaks::Tls(acceptor) => {
                        let Ok(socket) = acceptor.accept(socket).await else { continue };
                        let streams = (socket.get_ref().1.alpn_protocol() == Some(b"h2")).then_some(100);
                        tokio::spawn(serve(socket, streams, script));
                    }
                }
            }
        });
        upstream
    }

    pub async fn node(&self, toml: &str) -> Node {
        Setup::new(toml).origin_url(format!("http://{}", self.address)).start().await
    }

    pub fn connections(&self) -> usize {
        self.connections.load(SeqCst)
    }
}

async fn serve<S, F>(socket: S, streams: Option<u32>, script: impl Fn(Request<Incoming>) -> F)
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    F: Future<Output = Response<Body>> + Send + 'static,
{
    let service = hyper::service::service_fn(move |request| {
        let reply = script(request);
        async { Ok::<_, Infallible>(reply.await) }
    });
    let (socket, mut http2) = (TokioIo::new(socket), http2::Builder::new(TokioExecutor::new()));
    let _ = match streams {
        Some(streams) => http2.max_concurrent_streams(streams).serve_connection(socket, service).await,
        None => http1::Builder::new().serve_connection(socket, service).await,
    };
}

/// A script that says how it was asked, as in `HTTP/2.0 shop.test /a`.
pub async fn describe(request: Request<Incoming>) -> Response<Body> {
    let host = request.uri().authority().map_or(joined_header(request.headers(), "host"), ToString::to_string);
    Response::new(Body::whole(format!("{:?} {host} {}", request.version(), request.uri().path())))
}

pub struct Http2Client(pub SendRequest<Body>);

impl Http2Client {
    pub async fn to(node: &Node) -> Self {
        let socket = TcpStream::connect(node.address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        Self::over(socket).await
    }

    pub async fn over(socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Self {
        let handshake = hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(socket));
        let (sender, connection) = handshake.await.unwrap();
        tokio::spawn(connection);
        Self(sender)
    }

    pub async fn open(&self, request: http::request::Builder, body: Body) -> Response<Incoming> {
        in_time("a reply's head", self.0.clone().send_request(request.body(body).unwrap())).await.unwrap()
    }

    pub async fn ask(&self, request: http::request::Builder, body: Body) -> Got {
        let (head, body) = self.open(request, body).await.into_parts();
        let body = in_time("the body's end", body.collect()).await.unwrap().to_bytes();
        Got { status: head.status.as_u16(), headers: head.headers, body }
    }

    pub async fn get(&self, target: &str) -> Got {
        self.ask(request("GET", target), Body::empty()).await
    }
}

pub fn request(method: &str, target: &str) -> http::request::Builder {
    Request::builder().method(method).uri(format!("http://{SITE}{target}"))
}

/// A body of unknown length, which ends when the sender is dropped.
pub fn pipe() -> (mpsc::UnboundedSender<io::Result<Frame<Bytes>>>, Body) {
    let (sender, receiver) = mpsc::unbounded_channel();
    (sender, Body::stream(StreamBody::new(UnboundedReceiverStream::new(receiver))))
}

pub fn data(bytes: impl Into<Bytes>) -> io::Result<Frame<Bytes>> {
    Ok(Frame::data(bytes.into()))
}

/// A self-signed certificate and its key, in PEM.
pub struct Identity {
    pub cert: String,
    pub key: String,
}

impl Identity {
    pub fn of(name: &str) -> Self {
        let made = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
        Self { cert: made.cert.pem(), key: made.signing_key.serialize_pem() }
    }

    pub fn speaks(&self, protocols: &[&str]) -> Speaks {
        let builder = rustls::ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).unwrap();
        let mut config = builder.unwrap().with_no_client_auth().with_single_cert(vec![self.der()], key).unwrap();
        config.alpn_protocols = protocols.iter().map(|&protocol| protocol.into()).collect();
        Speaks::Tls(Arc::new(config).into())
    }

    /// Connects to `SITE` at this node, trusting this certificate alone.
    pub async fn connect(&self, node: &Node, protocols: &[&str]) -> io::Result<TlsStream<TcpStream>> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(self.der()).unwrap();
        let builder = rustls::ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let mut config = builder.unwrap().with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = protocols.iter().map(|&protocol| protocol.into()).collect();
        let socket = TcpStream::connect(node.address).await?;
        TlsConnector::from(Arc::new(config)).connect(SITE.try_into().unwrap(), socket).await
    }

    fn der(&self) -> CertificateDer<'static> {
        CertificateDer::from_pem_slice(self.cert.as_bytes()).unwrap()
    }
}
