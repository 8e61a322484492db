//! `[server]`: the public port.

pub mod pem;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use serde::Deserialize;

use super::values;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerSettings {
    #[serde(deserialize_with = "values::address")]
    pub listen: SocketAddr,
    /// Threads that serve clients; 0 is one for each available core.
    pub workers: usize,
    /// Those believed about the client's address in `X-Forwarded-For`.
    #[serde(deserialize_with = "values::networks")]
    pub trusted_proxies: Vec<IpNet>,
    /// How long a connection may stay open between requests.
    #[serde(deserialize_with = "values::positive_duration")]
    pub idle_timeout: Duration,
    /// From the first byte of a request's head, or of a TLS handshake, to its last.
    #[serde(deserialize_with = "values::positive_duration")]
    pub head_timeout: Duration,
    /// How long a client may pause in sending a body or in taking a reply.
    #[serde(deserialize_with = "values::positive_duration")]
    pub stall_timeout: Duration,
    /// Open client connections; more get a 503.
    #[serde(deserialize_with = "super::origin::at_least_one")]
    pub max_connections: usize,
    /// How long to go on serving after the signal to stop, while `/readyz` already says 503.
    #[serde(deserialize_with = "values::duration")]
    pub shutdown_delay: Duration,
    /// How long requests under way may go on after the signal to stop.
    #[serde(deserialize_with = "values::duration")]
    pub shutdown_grace: Duration,
    pub tls: Option<TlsSettings>,
}

impl Default for ServerSettings {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::UNSPECIFIED, 8080).into(),
            workers: 0,
            trusted_proxies: Vec::new(),
            idle_timeout: Duration::from_secs(75),
            head_timeout: Duration::from_secs(30),
            stall_timeout: Duration::from_secs(60),
            max_connections: 100_000,
            shutdown_delay: Duration::ZERO,
            shutdown_grace: Duration::from_secs(25),
            tls: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsSettings {
    /// The certificate chain, in PEM. It is read again when it changes.
    #[serde(deserialize_with = "values::path")]
    pub cert: PathBuf,
    /// Its private key, in PEM.
    #[serde(deserialize_with = "values::path")]
    pub key: PathBuf,
}
