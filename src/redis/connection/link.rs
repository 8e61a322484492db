//! One server: its socket, kept alive, and its breaker.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use bytes::Bytes;
use fred::clients::{Client, WithOptions};
use fred::error::Error;
use fred::interfaces::{ClientLike, EventInterface, PubsubInterface};
use fred::types::Value;
use fred::types::config::Options;
use tokio::sync::{Notify, Semaphore, broadcast, mpsc};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::RedisError;
use super::dial::{self, Dialer, Socket, ask, within};
use crate::config::RedisAddress;

pub struct Link {
    state: Arc<State>,
    in_flight: Semaphore,
    _keeper: AbortOnDropHandle<()>,
}

/// What all the links of a connection share.
pub struct Common {
    pub dialer: Dialer,
    pub purpose: Purpose,
    pub timeout: Duration,
    /// Never set. Deleting it shows whether a server takes writes.
    pub probe_key: String,
    /// Cluster replicas serve reads only after `READONLY`, which masters ignore.
    pub reads_cluster_replicas: bool,
    /// Whether it logs an outage at once. A node's other connections would each say the same.
    pub is_spokesman: AtomicBool,
    /// Rung when a link comes up or fails, or the servers change.
    pub changed: Notify,
    /// Rung when the servers may have changed.
    pub doubt: Notify,
}

pub enum Purpose {
    Commands,
    Listen { channels: Vec<String>, messages: mpsc::Sender<(String, Bytes)> },
}

struct State {
    address: RedisAddress,
    common: Arc<Common>,
    /// Empty while the breaker is open.
    session: ArcSwapOption<Session>,
    has_tried: AtomicBool,
    /// Such a server answers `PING` too, so only a write can close the breaker.
    refuses_writes: AtomicBool,
}

struct Session {
    opened: Instant,
    client: Client,
    timed_out: Notify,
    demoted: Notify,
}

/// An outage of one server.
struct Trouble {
    since: Instant,
    logged: Option<String>,
}

impl Link {
    pub fn open(address: RedisAddress, common: Arc<Common>) -> Self {
        let (session, has_tried, refuses_writes) = Default::default();
        let state = Arc::new(State { address, common, session, has_tried, refuses_writes });
        let keeper = AbortOnDropHandle::new(tokio::spawn(state.clone().keep()));
        Self { state, in_flight: Semaphore::new(MAX_IN_FLIGHT), _keeper: keeper }
    }

    pub fn address(&self) -> &RedisAddress {
        &self.state.address
    }

    pub fn session(&self) -> Option<Instant> {
        self.state.session.load().as_ref().map(|session| session.opened)
    }

    /// Whether its first attempt to connect has ended, either way.
    pub fn has_tried(&self) -> bool {
        self.state.has_tried.load(Relaxed)
    }

    /// The layout names it as a replica, so refusing writes is no fault of its.
    pub fn accept_as_replica(&self) {
        self.state.refuses_writes.store(false, Relaxed);
    }

    pub async fn send<T, F: Future<Output = Result<T, Error>>>(
        &self,
        timeout: Duration,
        asking: bool,
        command: impl FnOnce(WithOptions<Client>) -> F,
    ) -> Result<T, RedisError> {
        let session = self.state.session.load_full().ok_or(RedisError::Down)?;
        let _place = self.in_flight.try_acquire().map_err(|_| RedisError::Busy)?;
        // Boxed, since each future around it would hold two copies of its kilobytes.
        let reply = Box::pin(command(session.client.with_options(&Options::default())));
        let reply = async {
            if !asking {
                return reply.await;
            }
            // Both are queued in one poll, so that `ASKING` comes right before its command.
            let asked = session.client.custom::<Value, Value>(dial::named("ASKING"), Vec::new());
            Box::pin(futures_util::future::join(asked, reply)).await.1
        };
        match within(timeout, reply).await {
            Some(Ok(reply)) => Ok(reply),
            Some(Err(error)) => {
                if self.state.note_refusal(error.details()) == Some(DEMOTED) {
                    session.demoted.notify_one();
                }
                Err(error.into())
            }
            None => {
                // Nothing more is queued until a probe, which waits behind this command, is answered.
                self.state.session.compare_and_swap(&session, None);
                session.timed_out.notify_one();
                Err(RedisError::Timeout)
            }
        }
    }
}

impl State {
    async fn keep(self: Arc<Self>) {
        let mut trouble = None;
        let mut pause = MIN_PAUSE;
        loop {
            let started = Instant::now();
            let Err(cause) = self.serve(&mut trouble).await;
            // fred itself ends the socket on most refusals.
            let cause = self.note_refusal(&cause).map_or(cause, String::from);
            self.set(None);
            self.common.doubt.notify_one();
            self.complain(&mut trouble, cause);
            pause = if started.elapsed() > HEARTBEAT { MIN_PAUSE } else { MAX_PAUSE.min(pause * 2) };
            sleep(pause.mul_f32(0.5 + fastrand::f32() / 2.0)).await;
        }
    }

    /// Connects, and serves until the socket is of no more use.
    async fn serve(&self, trouble: &mut Option<Trouble>) -> Result<Infallible, String> {
        let Socket { client, task } = self.common.dialer.dial(&self.address).await?;
        if self.common.reads_cluster_replicas {
            ask(&client, self.common.dialer.patience, "READONLY", &[]).await?;
        }
        if self.refuses_writes.load(Relaxed) {
            let written = ask(&client, self.common.dialer.patience, "DEL", &[&self.common.probe_key]).await;
            if let Some(refusal) = written.err().and_then(|error| self.note_refusal(&error)) {
                return Err(refusal.into());
            }
            self.refuses_writes.store(false, Relaxed);
        }
        let session = Session { opened: Instant::now(), client, timed_out: Notify::new(), demoted: Notify::new() };
        let session = Arc::new(session);
        tokio::select! {
            biased;
            ended = task => Err(dial::ending(ended)),
            // Behind a name that a managed service moves, a new socket finds the new master.
            () = session.demoted.notified() => Err(DEMOTED.into()),
            failed = self.listen(&session.client) => failed,
            failed = self.probe(&session, trouble) => failed,
        }
    }

    /// Closes the breaker whenever the server answers in time, and notices a dead socket that is idle.
    async fn probe(&self, session: &Arc<Session>, trouble: &mut Option<Trouble>) -> Result<Infallible, String> {
        loop {
            let asked = Instant::now();
            ask(&session.client, self.common.dialer.patience, "PING", &[]).await?;
            if self.session.load().is_none() {
                if asked.elapsed() > self.common.timeout {
                    self.complain(trouble, "it answers more slowly than redis.timeout".into());
                    continue;
                }
                self.set(Some(session.clone()));
                if trouble.take().is_some_and(|trouble| trouble.logged.is_some()) {
                    tracing::info!(server = %self.address, "Redis is back");
                }
            }
            if tokio::time::timeout(HEARTBEAT, session.timed_out.notified()).await.is_ok() {
                self.common.doubt.notify_one();
            }
        }
    }

    async fn listen(&self, client: &Client) -> Result<Infallible, String> {
        let Purpose::Listen { channels, messages } = &self.common.purpose else {
            return std::future::pending().await;
        };
        let mut heard = client.message_rx();
        // fred expects no reply to this, so a refusal reaches the next probe, which gives the socket up.
        client.subscribe(channels.clone()).await.map_err(|error| error.details().to_owned())?;
        loop {
            match heard.recv().await {
                Ok(message) => {
                    let payload = message.value.into_bytes().unwrap_or_default();
                    let _dropped_when_full = messages.try_send((message.channel.to_string(), payload));
                }
                Err(broadcast::error::RecvError::Lagged(_)) => {}
                Err(broadcast::error::RecvError::Closed) => return Err("the subscription ended".into()),
            }
        }
    }

    /// Why the server takes no writes, if this error says so.
    fn note_refusal(&self, error: &str) -> Option<&'static str> {
        // Redis 6 puts the code in the middle of a script's error.
        let (_, cause) = REFUSALS.into_iter().find(|(code, _)| error.contains(code))?;
        self.refuses_writes.store(true, Relaxed);
        Some(cause)
    }

    fn set(&self, session: Option<Arc<Session>>) {
        self.session.store(session);
        self.has_tried.store(true, Relaxed);
        self.common.changed.notify_waiters();
    }

    fn complain(&self, trouble: &mut Option<Trouble>, cause: String) {
        let Trouble { since, logged } = trouble.get_or_insert_with(|| Trouble { since: Instant::now(), logged: None });
        let is_due = self.common.is_spokesman.load(Relaxed) || since.elapsed() > QUIET_FOR;
        if is_due && logged.as_ref() != Some(&cause) {
            tracing::warn!(server = %self.address, %cause, "carrying on without Redis");
            *logged = Some(cause);
        }
    }
}

const DEMOTED: &str = "it is a read-only replica";
const REFUSALS: [(&str, &str); 2] =
    [("READONLY ", DEMOTED), ("CLUSTERDOWN ", "its cluster is down, or has slots that nobody serves")];
pub const MESSAGE_BACKLOG: usize = 4096;
const MAX_IN_FLIGHT: usize = 8192;
const HEARTBEAT: Duration = Duration::from_secs(1);
/// After this long every connection speaks up, as its trouble may be its own.
const QUIET_FOR: Duration = Duration::from_secs(30);
const MIN_PAUSE: Duration = Duration::from_millis(20);
const MAX_PAUSE: Duration = Duration::from_millis(500);
