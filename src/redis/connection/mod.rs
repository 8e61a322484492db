//! A connection to Redis that fails fast and heals itself.
//!
//! fred speaks to one server at a time here. Its own cluster router stops for every shard while one is down, and
//! after `ASK` takes another command's reply for that of `ASKING`; its Sentinel client stays with a demoted master.

mod dial;
mod error;
pub mod layout;
mod link;
mod scout;
mod servers;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use fred::clients::{Client, WithOptions};
use fred::error::Error;
use fred::interfaces::LuaInterface;
use fred::types::scripts::Script;
use fred::types::{FromValue, Key, Value};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

pub use self::error::RedisError;
use self::layout::Redirect;
use self::link::{Link, Purpose};
use self::servers::Servers;
use crate::config::{RedisSettings, RedisUrl};
use crate::telemetry::Metrics;

#[derive(Clone)]
pub struct Connection {
    servers: Arc<Servers>,
    _watcher: Arc<AbortOnDropHandle<()>>,
}

impl Connection {
    /// Never waits. Its tasks run on the current runtime, and end when the last clone drops.
    pub fn open(settings: &RedisSettings, metrics: Arc<Metrics>) -> anyhow::Result<Self> {
        Self::open_for(Purpose::Commands, settings, metrics)
    }

    fn open_for(purpose: Purpose, settings: &RedisSettings, metrics: Arc<Metrics>) -> anyhow::Result<Self> {
        let servers = Arc::new(Servers::new(purpose, settings, metrics)?);
        let watcher = AbortOnDropHandle::new(tokio::spawn(servers.clone().watch()));
        Ok(Self { servers, _watcher: Arc::new(watcher) })
    }

    /// Makes this the one connection of its node that logs an outage at once.
    pub fn make_spokesman(&self) {
        self.servers.make_spokesman();
    }

    /// Whether the server that holds the purge log answers. In a cluster, other shards may differ.
    pub fn is_up(&self) -> bool {
        self.session().is_some()
    }

    /// When the socket to the purge log's server was opened, while it is up. A new value may mean a new server.
    pub fn session(&self) -> Option<Instant> {
        self.servers.master(HOME)?.session()
    }

    pub async fn up(&self) {
        self.servers.until(|| self.is_up()).await;
    }

    /// How long a command may take, unless it blocks.
    pub fn timeout(&self) -> Duration {
        self.servers.timeout()
    }

    /// Runs a command on the server that holds `key`, or fails at once while that is down.
    ///
    /// The command is repeated only after a server has declined to run it. One that fails may have run.
    pub async fn run_on<T, F: Future<Output = Result<T, Error>>>(
        &self,
        key: &[u8],
        timeout: Duration,
        command: impl Fn(WithOptions<Client>) -> F,
    ) -> Result<T, RedisError> {
        self.follow(key, timeout, command).await.inspect_err(|error| self.servers.note(error))
    }

    /// Runs a script on the server that holds its keys, sending the source only if the server lacks it.
    pub async fn eval<T: FromValue>(&self, script: &Script, keys: Vec<Key>, args: Vec<Value>) -> Result<T, RedisError> {
        let key = keys.first().map_or(HOME, Key::as_bytes);
        let (keys, args) = (&keys, &args);
        let by_digest = |client: WithOptions<Client>| async move {
            client.evalsha(script.sha1().clone(), keys.clone(), args.clone()).await
        };
        let result = match (self.follow(key, self.timeout(), by_digest).await, script.lua()) {
            (Err(error), Some(source)) if error.starts_with("NOSCRIPT") => {
                let by_source = |client: WithOptions<Client>| async move {
                    client.eval(source.clone(), keys.clone(), args.clone()).await
                };
                Box::pin(self.follow(key, self.timeout(), by_source)).await
            }
            (result, _) => result,
        };
        result.inspect_err(|error| self.servers.note(error))
    }

    pub fn is_cluster(&self) -> bool {
        self.servers.is_cluster()
    }

    pub fn reads_replicas(&self) -> bool {
        self.servers.wants_replicas
    }

    /// Runs a read on a replica that holds `key`, and may be behind its master. Fails at once unless `read_from_replicas`.
    pub async fn run_on_replica<T, F: Future<Output = Result<T, Error>>>(
        &self,
        key: &[u8],
        command: impl FnOnce(WithOptions<Client>) -> F,
    ) -> Result<T, RedisError> {
        let link = self.servers.replica(key).ok_or(RedisError::Down)?;
        link.send(self.timeout(), false, command).await.inspect_err(|error| self.servers.note(error))
    }

    async fn follow<T, F: Future<Output = Result<T, Error>>>(
        &self,
        key: &[u8],
        timeout: Duration,
        command: impl Fn(WithOptions<Client>) -> F,
    ) -> Result<T, RedisError> {
        let mut link = self.servers.master(key).ok_or(RedisError::Down)?;
        let (mut asking, mut redirects) = (false, 0);
        loop {
            let error = match link.send(timeout, asking, &command).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            redirects += 1;
            match error.redirect(link.address()) {
                Some(redirect) if self.servers.is_cluster() && redirects <= MAX_REDIRECTS => {
                    asking = matches!(redirect, Redirect::Ask(_));
                    link = Box::pin(self.next_link(key, redirect, redirects)).await.ok_or(RedisError::Down)?;
                }
                _ => return Err(error),
            }
        }
    }

    async fn next_link(&self, key: &[u8], redirect: Redirect, redirects: u32) -> Option<Arc<Link>> {
        match redirect {
            Redirect::Ask(address) => self.servers.reach(&address).await,
            Redirect::Moved(address) => {
                self.servers.look_again();
                self.servers.reach(&address).await
            }
            Redirect::TryAgain => {
                tokio::time::sleep(TRY_AGAIN_PAUSE * redirects).await;
                self.servers.master(key)
            }
        }
    }
}

/// Finds what `open` would refuse, without connecting.
pub fn check(settings: &RedisSettings) -> anyhow::Result<()> {
    dial::Dialer::new(settings, &RedisUrl::parse(&settings.url.0).map_err(anyhow::Error::msg)?).map(drop)
}

/// Hears `channels` on a connection of its own, until the receiver drops. Messages may be lost.
pub fn subscribe(
    settings: &RedisSettings,
    metrics: Arc<Metrics>,
    channels: Vec<String>,
) -> anyhow::Result<mpsc::Receiver<(String, Bytes)>> {
    let (messages, receiver) = mpsc::channel(link::MESSAGE_BACKLOG);
    let connection = Connection::open_for(Purpose::Listen { channels, messages: messages.clone() }, settings, metrics)?;
    tokio::spawn(async move {
        messages.closed().await;
        drop(connection);
    });
    Ok(receiver)
}

/// The hash tag of the purge log's keys.
const HOME: &[u8] = b"{log}";
const MAX_REDIRECTS: u32 = 5;
const TRY_AGAIN_PAUSE: Duration = Duration::from_millis(5);
