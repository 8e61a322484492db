//! Opens a socket to one address of an origin, with TLS where its URL says so.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use http::HeaderValue;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpSocket, TcpStream};
use tokio_rustls::TlsConnector;

use super::error::{Cause, OriginError};
use crate::config::{OriginProtocol, OriginSettings, OriginUrl, pem};
use crate::turns::InTurns;

/// One of an origin's URLs.
pub struct Target {
    pub url: OriginUrl,
    pub host_header: HeaderValue,
    tls: Option<(ServerName<'static>, Connectors)>,
}

/// By what they offer in ALPN.
#[derive(Clone)]
struct Connectors {
    either: TlsConnector,
    http1: TlsConnector,
    http2: TlsConnector,
}

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

pub struct Dialed {
    pub stream: Box<dyn Stream>,
    pub http2: bool,
}

impl Target {
    pub fn all(settings: &OriginSettings) -> anyhow::Result<Vec<Arc<Self>>> {
        let urls = settings.urls.iter().map(|url| url.parse::<OriginUrl>());
        let urls: Vec<_> = urls.collect::<Result<_, _>>().map_err(|why| anyhow::anyhow!("origin.url {why}"))?;
        let connectors = urls.iter().any(|url| url.tls).then(|| Connectors::new(settings)).transpose()?;
        let target = |url: OriginUrl| {
            let name = || ServerName::try_from(url.host.clone()).context("origin.url has no valid host name");
            let tls = connectors.clone().filter(|_| url.tls).map(|them| name().map(|name| (name, them))).transpose()?;
            Ok(Arc::new(Self { host_header: url.authority.as_str().try_into()?, url, tls }))
        };
        urls.into_iter().map(target).collect()
    }

    pub async fn dial(&self, address: SocketAddr, protocol: OriginProtocol) -> Result<Dialed, OriginError> {
        let stream = connect(address).await.map(InTurns::new).map_err(|error| {
            // Running out of descriptors is not the origin's fault.
            let ours = matches!(error.raw_os_error(), Some(ENFILE | EMFILE));
            OriginError::because(if ours { Cause::OutOfSockets } else { Cause::Connect }, &error)
        })?;
        let Some((name, connectors)) = &self.tls else {
            return Ok(Dialed { stream: Box::new(stream), http2: protocol == OriginProtocol::Http2 });
        };
        let connector = match protocol {
            OriginProtocol::Auto => &connectors.either,
            OriginProtocol::Http1 => &connectors.http1,
            OriginProtocol::Http2 => &connectors.http2,
        };
        let stream = connector.connect(name.clone(), stream).await;
        let stream = stream.map_err(|error| OriginError::because(Cause::Tls, &error))?;
        let http2 = protocol == OriginProtocol::Http2 || stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok(Dialed { stream: Box::new(stream), http2 })
    }
}

impl Connectors {
    fn new(settings: &OriginSettings) -> anyhow::Result<Self> {
        let config = ClientConfig::builder_with_provider(pem::provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(pem::authorities("origin.ca", settings.ca.as_deref())?)
            .with_no_client_auth();
        let offering = |protocols: &[&str]| {
            let mut config = config.clone();
            config.alpn_protocols = protocols.iter().map(|&protocol| protocol.into()).collect();
            TlsConnector::from(Arc::new(config))
        };
        Ok(Self { either: offering(&["h2", "http/1.1"]), http1: offering(&["http/1.1"]), http2: offering(&["h2"]) })
    }
}

async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_nodelay(true)?;
    SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(60)))?;
    socket.connect(address).await
}

/// The same on Linux, macOS and the BSDs. `io::ErrorKind` has no name for them.
const ENFILE: i32 = 23;
const EMFILE: i32 = 24;
