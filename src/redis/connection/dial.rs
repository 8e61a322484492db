//! Opens one socket to one server: TLS, login and database.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use fred::clients::Client;
use fred::error::Error;
use fred::interfaces::ClientLike;
use fred::types::config::{Config, ConnectionConfig, PerformanceConfig, Server, ServerConfig, TcpConfig, TlsConfig};
use fred::types::{ClusterHash, CustomCommand, Value};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use crate::config::{RedisAddress, RedisLogin, RedisSettings, RedisUrl, pem};

#[derive(Clone)]
pub struct Dialer {
    login: RedisLogin,
    database: Option<u8>,
    tls: Option<TlsConfig>,
    /// Servers often announce addresses, while their certificates hold the name that is in the URL.
    certified_name: Option<String>,
    /// How long a server may stay silent before its socket is given up.
    pub patience: Duration,
}

/// A client that never reconnects, and so never sends a command twice. Dropping it closes the socket.
pub struct Socket {
    pub client: Client,
    pub task: AbortOnDropHandle<Result<(), Error>>,
}

impl Dialer {
    pub fn new(settings: &RedisSettings, url: &RedisUrl) -> anyhow::Result<Self> {
        let has_tls_files = settings.ca.is_some() || settings.cert.is_some() || settings.key.is_some();
        ensure!(url.tls || !has_tls_files, "redis.ca, cert and key need TLS: start redis.url with rediss");
        let mut names = url.seeds.iter().map(|seed| &seed.host).filter(|host| host.parse::<IpAddr>().is_err());
        Ok(Self {
            login: url.login.clone(),
            database: url.database,
            tls: url.tls.then(|| tls(settings)).transpose()?,
            certified_name: names.next().cloned(),
            patience: MIN_PATIENCE.max(settings.timeout * 2),
        })
    }

    pub fn for_sentinels(&self, login: &RedisLogin) -> Self {
        Self { login: login.clone(), database: None, ..self.clone() }
    }

    /// An error is fit to log.
    pub async fn dial(&self, address: &RedisAddress) -> Result<Socket, String> {
        let name = self.certified_name.clone().filter(|_| address.host.parse::<IpAddr>().is_ok());
        let config = Config {
            server: ServerConfig::Centralized { server: Server::new_with_tls(&*address.host, address.port, name) },
            username: self.login.user.clone(),
            password: self.login.password.clone().map(|password| password.0),
            database: self.database,
            tls: self.tls.clone(),
            ..Config::default()
        };
        let connection = ConnectionConfig {
            connection_timeout: self.patience,
            internal_command_timeout: self.patience,
            max_command_attempts: 1,
            tcp: TcpConfig { nodelay: Some(true), ..TcpConfig::default() },
            ..ConnectionConfig::default()
        };
        let performance = PerformanceConfig { broadcast_channel_capacity: BROADCAST_CAPACITY, ..Default::default() };
        let client = Client::new(config, Some(performance), Some(connection), None);
        let mut socket = Socket { task: AbortOnDropHandle::new(client.connect()), client };
        // A command waits in the client's queue until the socket is ready. If it never is, the task says why.
        let greeted = tokio::select! {
            biased;
            ended = &mut socket.task => Err(ending(ended)),
            answer = ask(&socket.client, self.patience * 2, "PING", &[]) => answer,
        };
        greeted.map(|_| socket).map_err(without_arguments)
    }
}

/// Sends a command of our own upkeep. An error is fit to log.
pub async fn ask(client: &Client, patience: Duration, command: &'static str, args: &[&str]) -> Result<Value, String> {
    match within(patience, client.custom(named(command), args.to_vec())).await {
        Some(answer) => answer.map_err(|error| error.details().to_owned()),
        None => Err(format!("no answer to {command}")),
    }
}

pub fn named(command: &'static str) -> CustomCommand {
    CustomCommand::new_static(command, ClusterHash::Random, false)
}

/// A time-out that does not blame the server for this node's own lateness. It is waited out in slices, and one
/// that ends late, because the worker was busy or paused, does not count.
pub async fn within<T>(timeout: Duration, answer: impl Future<Output = T>) -> Option<T> {
    let mut answer = std::pin::pin!(answer);
    let (slice, mut counted) = (timeout / SLICES, 0);
    for _ in 0..MOST_SLICES {
        let due = Instant::now() + slice;
        if let Ok(answer) = timeout_at(due, &mut answer).await {
            return Some(answer);
        }
        counted += u32::from(due.elapsed() < slice / 2);
        if counted == SLICES {
            break;
        }
    }
    None
}

pub fn ending(ended: Result<Result<(), Error>, tokio::task::JoinError>) -> String {
    match ended {
        // fred keeps only the `Debug` form of an I/O error.
        Ok(Err(error)) => match error.details().split_once("message: \"") {
            Some((_, message)) => message.trim_end_matches("\" }").into(),
            None => error.details().into(),
        },
        _ => "the connection closed".into(),
    }
}

/// A server that does not know `AUTH` quotes the password back.
fn without_arguments(cause: String) -> String {
    cause.split(", with args").next().unwrap_or_default().into()
}

fn tls(settings: &RedisSettings) -> anyhow::Result<TlsConfig> {
    let builder = rustls::ClientConfig::builder_with_provider(pem::provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(pem::authorities("redis.ca", settings.ca.as_deref())?);
    let config = match (&settings.cert, &settings.key) {
        (None, None) => builder.with_no_client_auth(),
        (Some(cert), Some(key)) => builder
            .with_client_auth_cert(pem::certificates("redis.cert", cert)?, pem::private_key("redis.key", key)?)
            .context("redis.cert and redis.key")?,
        _ => bail!("redis.cert and redis.key go together: set both or neither"),
    };
    Ok(config.into())
}

const SLICES: u32 = 3;
const MOST_SLICES: u32 = 10;
/// Longer than a blocking read of the log, behind which a probe may have to wait.
const MIN_PATIENCE: Duration = Duration::from_secs(2);
/// Pub/sub messages that may arrive in one burst. fred allocates this much for each of its event channels.
const BROADCAST_CAPACITY: usize = 256;
