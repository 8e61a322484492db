//! Purges, across the fleet: the log, its tail and acknowledgements. Without Redis, the ledger alone.

mod delivery;
mod members;
mod outbox;
mod tail;

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::Instant;

pub use self::delivery::{Delivery, Pending};
use self::members::Members;
use self::outbox::Outbox;
use self::tail::Tail;
use crate::clock::{Clock, Millis};
use crate::config::RedisSettings;
use crate::ledger::{self, Kind, Ledger, Record};
use crate::redis::connection::{Connection, subscribe};
use crate::redis::log::{Ack, Cursor, Log, Token};
use crate::telemetry::Metrics;

pub struct Invalidator {
    pub ledger: Ledger,
    pub name: Token,
    clock: Clock,
    metrics: Arc<Metrics>,
    is_shared: bool,
    log: OnceLock<Arc<Log>>,
    listeners: RwLock<Vec<Listener>>,
    outbox: Mutex<Outbox>,
    members: Mutex<Members>,
    cursor: Mutex<Option<Cursor>>,
    following: AtomicBool,
    in_debt: AtomicBool,
    coherent_until: AtomicI64,
    offset: AtomicI64,
    unsent: Notify,
    heard: Notify,
    poll: Notify,
}

/// What the log carries besides purges.
#[derive(Clone, Copy, Debug)]
pub enum News {
    Created {
        filter: u16,
        id: u128,
    },
    /// Records may have been missed. Those that the log still holds follow.
    Gap,
}

pub type Listener = Box<dyn Fn(News) + Send + Sync>;

/// The fleet as this node sees it.
pub struct Fleet {
    pub following: bool,
    pub outbox: usize,
    pub nodes: Vec<FleetNode>,
}

#[derive(Debug, serde::Serialize)]
pub struct FleetNode {
    pub name: String,
    pub is_this_node: bool,
    pub position: u64,
    pub silent_ms: Millis,
    pub lagging: bool,
}

/// The tasks that keep a node in its fleet. Dropping it ends them.
pub struct Membership {
    node: Arc<Invalidator>,
    tasks: JoinSet<()>,
}

impl Invalidator {
    /// One that `is_shared` must then [`join`](Self::join) its fleet.
    pub fn new(is_shared: bool, clock: Clock, metrics: Arc<Metrics>) -> Arc<Self> {
        Arc::new(Self {
            ledger: Ledger::new(ledger::CAPACITY),
            name: Token::random(),
            clock,
            metrics,
            is_shared,
            log: OnceLock::new(),
            listeners: RwLock::default(),
            outbox: Mutex::default(),
            members: Mutex::default(),
            cursor: Mutex::default(),
            following: false.into(),
            in_debt: false.into(),
            coherent_until: if is_shared { 0 } else { Millis::MAX }.into(),
            offset: 0.into(),
            unsent: Notify::new(),
            heard: Notify::new(),
            poll: Notify::new(),
        })
    }

    /// Never waits for Redis. Its tasks run on the current runtime.
    pub fn join(self: &Arc<Self>, settings: &RedisSettings, control: Connection) -> anyhow::Result<Membership> {
        control.make_spokesman();
        let log = self.log.get_or_init(|| Arc::new(Log::new(control, &settings.namespace, self.name)));
        let tail = Log::new(Connection::open(settings, self.metrics.clone())?, &settings.namespace, self.name);
        let mut acks = subscribe(settings, self.metrics.clone(), vec![log.ack_channel(self.name)])?;
        let mut tasks = JoinSet::new();
        tasks.spawn(Tail::new(self.clone(), tail).run());
        let (node, log) = (self.clone(), log.clone());
        tasks.spawn(async move {
            tokio::join!(node.send(&log), node.poll_members(&log));
        });
        let node = self.clone();
        tasks.spawn(async move {
            while let Some((_, message)) = acks.recv().await {
                Ack::parse(&message).inspect(|ack| node.hear(ack));
            }
        });
        Ok(Membership { node: self.clone(), tasks })
    }

    /// Each listener hears of a record before the record is acknowledged.
    pub fn listen(&self, listener: Listener) {
        self.listeners.write().push(listener);
    }

    /// Whether the ledger can judge an entry from Redis.
    pub fn can_read_redis(&self) -> bool {
        self.is_following() && !self.in_debt.load(Ordering::Acquire)
    }

    /// Whether strict routes may be served: no write can have been acknowledged that this node has not applied.
    pub fn is_coherent(&self, now: Millis) -> bool {
        now < self.coherent_until.load(Ordering::Acquire)
    }

    /// Redis's clock less this node's.
    pub fn offset(&self) -> Millis {
        self.offset.load(Ordering::Relaxed)
    }

    /// `None` without Redis.
    pub fn fleet(&self) -> Option<Fleet> {
        let outbox = self.outbox.lock().waiting_records();
        let members = self.members.lock();
        let nodes = members.listed.iter().map(|member| FleetNode {
            name: member.node.to_string(),
            is_this_node: member.node == self.name,
            position: member.number,
            silent_ms: (self.clock.now() + self.offset() - member.heard).max(0),
            lagging: members.is_lagging(member.node),
        });
        self.is_shared.then(|| Fleet { following: self.is_following(), outbox, nodes: nodes.collect() })
    }

    fn is_following(&self) -> bool {
        self.following.load(Ordering::Acquire)
    }

    /// When the socket to the log was opened; `None` while Redis is away.
    fn session(&self) -> Option<Instant> {
        self.log.get()?.connection().session()
    }

    /// Returns whether that is a change.
    fn set_following(&self, following: bool) -> bool {
        self.metrics.redis_up.set(following.into());
        self.following.swap(following, Ordering::AcqRel) != following
    }

    fn apply(&self, records: &[Record], number: Option<u64>) {
        for record in records.iter().filter(|record| record.kind == Kind::Created) {
            self.tell(News::Created { filter: record.detail, id: record.subject });
        }
        self.ledger.apply(records, number);
    }

    fn tell(&self, news: News) {
        self.listeners.read().iter().for_each(|listener| listener(news));
    }

    fn hear(&self, ack: &Ack) {
        self.members.lock().hear(ack);
        self.heard.notify_waiters();
    }

    fn change_outbox<T>(&self, change: impl FnOnce(&mut Outbox) -> T) -> T {
        let mut outbox = self.outbox.lock();
        let result = change(&mut outbox);
        self.in_debt.store(outbox.is_in_debt(), Ordering::Release);
        self.metrics.outbox.set(outbox.waiting_records() as i64);
        if outbox.has_unsent() {
            self.unsent.notify_one();
        }
        result
    }
}

impl Membership {
    /// Waits until the log has been replayed, for at most `patience`.
    pub async fn settle(&self, patience: Duration) {
        self.wait_for(patience, || self.node.is_following()).await;
    }

    /// Delivers the outbox if Redis allows within `patience`, then deregisters.
    pub async fn leave(mut self, patience: Duration) {
        let is_delivered = || {
            let outbox = self.node.outbox.lock();
            !outbox.has_unsent() && outbox.dropped_at.is_none()
        };
        if !self.wait_for(patience, is_delivered).await {
            tracing::warn!("stopping with purges undelivered; other nodes keep those entries until they expire");
        }
        self.tasks.shutdown().await;
        // Once it has deregistered, no write waits for its lease to run out.
        self.node.coherent_until.store(0, Ordering::Release);
        if let Some(log) = self.node.log.get() {
            let _lapses_by_itself = log.leave().await;
        }
    }

    async fn wait_for(&self, patience: Duration, is_done: impl Fn() -> bool) -> bool {
        let done = async {
            while !is_done() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::time::timeout(patience, done).await.is_ok()
    }
}

/// How long a node may serve strict routes after it last knew the log's head.
const COHERENCE: Millis = 2000;
