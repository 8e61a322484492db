//! Which link serves a key, kept true through failovers and slot migrations.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use arc_swap::ArcSwap;
use fred::util::redis_keyslot;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::dial::Dialer;
use super::layout::Shard;
use super::link::{Common, Link, Purpose};
use super::scout::Scout;
use super::{HOME, RedisError};
use crate::config::{Deployment, RedisAddress, RedisSettings, RedisUrl};
use crate::telemetry::Metrics;

pub struct Servers {
    url: RedisUrl,
    common: Arc<Common>,
    pub wants_replicas: bool,
    shards: ArcSwap<Vec<Shard<Arc<Link>>>>,
    /// Every link, with when it was last asked for. A redirection may name a server that owns no slot yet.
    links: Mutex<HashMap<RedisAddress, (Arc<Link>, Instant)>>,
    metrics: Arc<Metrics>,
    last_logged: Mutex<Option<Instant>>,
}

impl Servers {
    pub fn new(purpose: Purpose, settings: &RedisSettings, metrics: Arc<Metrics>) -> anyhow::Result<Self> {
        let url = RedisUrl::parse(&settings.url.0).map_err(anyhow::Error::msg)?;
        let wants_replicas = settings.read_from_replicas && matches!(purpose, Purpose::Commands);
        let common = Arc::new(Common {
            dialer: Dialer::new(settings, &url)?,
            purpose,
            timeout: settings.timeout,
            probe_key: format!("{}:{{log}}:probe", settings.namespace),
            reads_cluster_replicas: wants_replicas && url.deployment == Deployment::Cluster,
            is_spokesman: false.into(),
            changed: Notify::new(),
            doubt: Notify::new(),
        });
        let (shards, links, last_logged) = Default::default();
        Ok(Self { url, common, wants_replicas, shards, links, metrics, last_logged })
    }

    pub fn is_cluster(&self) -> bool {
        self.url.deployment == Deployment::Cluster
    }

    pub fn timeout(&self) -> Duration {
        self.common.timeout
    }

    pub fn master(&self, key: &[u8]) -> Option<Arc<Link>> {
        Some(holder(&self.shards.load(), key)?.master.clone())
    }

    pub fn replica(&self, key: &[u8]) -> Option<Arc<Link>> {
        if !self.wants_replicas {
            return None;
        }
        let shards = self.shards.load();
        let replicas = &holder(&shards, key)?.replicas;
        let first = fastrand::usize(..replicas.len().max(1));
        replicas.iter().cycle().skip(first).take(replicas.len()).find(|link| link.session().is_some()).cloned()
    }

    /// The link to a server that a redirection names, once it has had the time to connect.
    pub async fn reach(&self, address: &RedisAddress) -> Option<Arc<Link>> {
        let link = self.link(address);
        timeout(self.timeout(), self.until(|| link.has_tried())).await.ok()?;
        Some(link)
    }

    pub async fn until(&self, holds: impl Fn() -> bool) {
        loop {
            let changed = self.common.changed.notified();
            if holds() {
                return;
            }
            changed.await;
        }
    }

    pub fn make_spokesman(&self) {
        self.common.is_spokesman.store(true, Ordering::Relaxed);
    }

    pub fn look_again(&self) {
        self.common.doubt.notify_one();
    }

    /// Counts a failed command, and now and then logs one.
    pub fn note(&self, error: &RedisError) {
        if matches!(error, RedisError::Down) {
            return;
        }
        self.metrics.redis_errors.inc();
        if error.starts_with("MOVED") && !self.is_cluster() {
            self.log("this server is part of a cluster: start redis.url with redis-cluster://");
        } else {
            self.log(error);
        }
    }

    /// Follows the deployment's layout for as long as the connection lives.
    pub async fn watch(self: Arc<Self>) {
        let interval = match self.url.deployment {
            // A demoted master goes on taking writes for a while, and tells nobody.
            Deployment::Sentinel { .. } => SENTINEL_INTERVAL,
            Deployment::Cluster => LAYOUT_INTERVAL,
            Deployment::Standalone => {
                self.adopt(self.url.seeds.iter().map(|server| Shard::whole(server.clone(), Vec::new())).collect());
                if !self.wants_replicas {
                    return;
                }
                LAYOUT_INTERVAL
            }
        };
        let mut scout = Scout::new(&self.url, &self.common.dialer, self.wants_replicas);
        loop {
            let found = scout.look().await.map(|shards| self.adopt(shards)).inspect_err(|cause| self.log(cause));
            sleep(MIN_INTERVAL).await;
            if self.shards.load().iter().any(|shard| shard.master.has_tried() && shard.master.session().is_none()) {
                scout.ask_another();
                sleep(MIN_INTERVAL).await;
            } else if found.is_ok() {
                let _due_either_way = timeout(interval, self.common.doubt.notified()).await;
            }
        }
    }

    fn adopt(&self, mut shards: Vec<Shard<RedisAddress>>) {
        if !matches!(self.common.purpose, Purpose::Commands) {
            // Every server of a cluster hears every message, so one subscription is enough.
            shards.retain(|shard| shard.slots.contains(&redis_keyslot(HOME)));
        }
        let linked = shards.into_iter().map(|Shard { slots, master, replicas }| {
            // A Sentinel that is behind may list its master among the replicas.
            let wanted = replicas.iter().filter(|replica| self.wants_replicas && **replica != master);
            let replicas = wanted.map(|replica| self.link(replica)).inspect(|link| link.accept_as_replica()).collect();
            Shard { slots, master: self.link(&master), replicas }
        });
        self.shards.store(Arc::new(linked.collect()));
        self.links.lock().retain(|_, (link, wanted)| Arc::strong_count(link) > 1 || wanted.elapsed() < LINGER);
        self.common.changed.notify_waiters();
    }

    fn link(&self, address: &RedisAddress) -> Arc<Link> {
        let now = Instant::now();
        let mut links = self.links.lock();
        let open = || (Arc::new(Link::open(address.clone(), self.common.clone())), now);
        let (link, wanted) = links.entry(address.clone()).or_insert_with(open);
        *wanted = now;
        link.clone()
    }

    fn log(&self, cause: impl std::fmt::Display) {
        let mut last = self.last_logged.lock();
        if last.is_none_or(|last| last.elapsed() > LOG_INTERVAL) {
            *last = Some(Instant::now());
            tracing::warn!(%cause, "a Redis command failed");
        }
    }
}

fn holder<'a, Server>(shards: &'a [Shard<Server>], key: &[u8]) -> Option<&'a Shard<Server>> {
    if let [only] = shards {
        return Some(only);
    }
    Shard::holding(shards, redis_keyslot(key))
}

const MIN_INTERVAL: Duration = Duration::from_millis(100);
const SENTINEL_INTERVAL: Duration = Duration::from_millis(150);
const LAYOUT_INTERVAL: Duration = Duration::from_secs(2);
/// How long a link is kept after the layout and the redirections have stopped naming it.
const LINGER: Duration = Duration::from_secs(3);
const LOG_INTERVAL: Duration = Duration::from_secs(30);
