//! Wiring: one running node.

mod check;
mod housekeeping;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

pub use self::check::{check, warnings};
use self::check::{check_startable, check_surroundings};
use crate::admin::Admin;
use crate::body::text_reply;
use crate::clock::Clock;
use crate::config::{Config, RedisSettings, ServerSettings};
use crate::fill::Cache;
use crate::flight::{Budget, Flights};
use crate::invalidate::{Invalidator, Membership};
use crate::lease::Leases;
use crate::memory::Memory;
use crate::proxy::{Proxy, Services};
use crate::redis::connection::{Connection, subscribe};
use crate::redis::entries::Entries;
use crate::redis::once::Once;
use crate::server::{Server, Workers};
use crate::telemetry::{Metrics, Observer};
use crate::warm::{Fetch, Warmer};

/// Dropping it ends the node at once; `shutdown` ends it gently.
pub struct Node {
    address: SocketAddr,
    admin_address: SocketAddr,
    /// As it was at start, for the settings that a reload cannot change.
    first_config: Config,
    cache: Arc<Cache>,
    proxy: Arc<Proxy>,
    warmer: Arc<Warmer>,
    admin: Arc<Admin>,
    observer: Option<Arc<Observer>>,
    membership: Option<Membership>,
    stop: CancellationToken,
    serving: AbortOnDropHandle<()>,
    _background: JoinSet<()>,
    _workers: Workers,
}

/// A node's connections to Redis.
struct Shared {
    leases: Arc<Leases>,
    membership: Membership,
    once: Once,
}

impl Node {
    /// The admin port, the purge log and the timers run on the current runtime.
    pub async fn start(config: Config) -> anyhow::Result<Self> {
        check_startable(&config)?;
        warnings(&config).for_each(|warning| tracing::warn!("{warning}"));
        let server =
            Server::bind(&config.server).map_err(|error| config.locate("server.listen", format!("{error:#}")))?;
        let admin_server = Server::bind(&ServerSettings { listen: config.admin.listen, ..ServerSettings::default() })
            .map_err(|error| config.locate("admin.listen", format!("{error:#}")))?;
        let workers = Workers::start(config.server.workers)?;
        let count = workers.handles().len();
        let metrics = Arc::new(Metrics::new(count)?);
        metrics.watch_runtimes([&[tokio::runtime::Handle::current()], workers.handles()].concat());
        let (clock, mut background) = (Clock::start(), JoinSet::new());

        let invalidator = Invalidator::new(config.redis.is_some(), clock, metrics.clone());
        let (mut leases, mut membership, mut once) = (None, None, None);
        if let Some(redis) = &config.redis {
            let shared = Shared::open(redis, &invalidator, &workers, &metrics, &mut background).await?;
            (leases, membership, once) = (Some(shared.leases), Some(shared.membership), Some(shared.once));
        }
        let cache = Arc::new(Cache {
            clock,
            memory: Memory::new(config.memory.size),
            invalidator,
            leases,
            flights: Flights::default(),
            budget: Budget::new((config.memory.size / 8).max(LEAST_FILL_BUDGET) as usize),
            metrics: metrics.clone(),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
        });
        let observer = Observer::new(&config, &metrics)?;
        let services = Services::new(&config, cache.clone(), once.clone(), count);
        let proxy = Arc::new(Proxy::new(config.clone(), services, observer.clone())?);
        background.spawn(housekeeping::run(proxy.setup().services.clone()));
        let warmer = Warmer::start(&config.warm, fetch_through(&proxy, &workers), once, metrics.clone());

        let (admin, admin_address) = (Arc::new(Admin::new(proxy.clone(), warmer.clone())), admin_server.address());
        background.spawn(serve_admin(admin_server, admin.clone(), Arc::new(Metrics::new(1)?)));

        let (address, stop) = (server.address(), CancellationToken::new());
        let handlers = workers.handles().iter().map(|runtime| (runtime.clone(), proxy.clone() as _)).collect();
        let serving = AbortOnDropHandle::new(tokio::spawn(server.serve(handlers, metrics, stop.clone())));
        Ok(Self {
            address,
            admin_address,
            first_config: config,
            cache,
            proxy,
            warmer,
            admin,
            observer,
            membership,
            stop,
            serving,
            _background: background,
            _workers: workers,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn admin_address(&self) -> SocketAddr {
        self.admin_address
    }

    pub fn admin(&self) -> &Admin {
        &self.admin
    }

    pub fn metrics(&self) -> &Arc<Metrics> {
        &self.cache.metrics
    }

    /// Keeps the cache. Returns the changed settings that only a restart applies; an error changes nothing.
    pub fn reload(&self, mut config: Config) -> anyhow::Result<Vec<&'static str>> {
        check_surroundings(&config)?;
        warnings(&config).for_each(|warning| tracing::warn!("{warning}"));
        let first = &self.first_config;
        let mut server = first.server.clone();
        server.trusted_proxies.clone_from(&config.server.trusted_proxies);
        let need_restart = [
            keep("server", &mut config.server, &server),
            keep("redis", &mut config.redis, &first.redis),
            keep("memory.size", &mut config.memory, &first.memory),
            keep("admin.listen", &mut config.admin.listen, &first.admin.listen),
            keep("log", &mut config.log, &first.log),
            keep("trace", &mut config.trace, &first.trace),
        ];
        let warm = config.warm.clone();
        self.proxy.reload(config)?;
        self.warmer.reload(&warm);
        Ok(need_restart.into_iter().flatten().collect())
    }

    /// Drains requests and fills within `shutdown_grace`, delivers the outbox, and leaves the fleet.
    pub async fn shutdown(self) {
        self.admin.begin_shutdown();
        tokio::time::sleep(self.first_config.server.shutdown_delay).await;
        let deadline = Instant::now() + self.first_config.server.shutdown_grace;
        self.stop.cancel();
        let _has_its_own_deadline = self.serving.await;
        self.warmer.stop();
        self.proxy.setup().services.refresher.stop();
        self.cache.stopping.cancel();
        self.cache.tasks.close();
        let _leases_lapse_by_themselves =
            timeout_at(deadline.max(Instant::now() + LAST_WORDS), self.cache.tasks.wait()).await;
        if let Some(membership) = self.membership {
            membership.leave(deadline.saturating_duration_since(Instant::now()).clamp(LAST_WORDS, OUTBOX_WAIT)).await;
        }
        if let Some(observer) = self.observer {
            observer.close().await;
        }
    }
}

impl Shared {
    /// Waits a moment for Redis, so that the first requests are already the fleet's.
    async fn open(
        redis: &RedisSettings,
        invalidator: &Arc<Invalidator>,
        workers: &Workers,
        metrics: &Arc<Metrics>,
        background: &mut JoinSet<()>,
    ) -> anyhow::Result<Self> {
        let open_on = |runtime: &tokio::runtime::Handle| {
            let _its_tasks_run_there = runtime.enter();
            Connection::open(redis, metrics.clone())
        };
        let connections = workers.handles().iter().map(open_on).collect::<anyhow::Result<Vec<_>>>()?;
        let control = Connection::open(redis, metrics.clone())?;
        let entries = |connection: &Connection| Entries::new(connection.clone(), &redis.namespace);
        let leases =
            Arc::new(Leases::new(connections.iter().map(entries).collect(), entries(&control), invalidator.name));
        let wake_ups = subscribe(redis, metrics.clone(), vec![Entries::wake_channel(&redis.namespace)])?;
        let listener = leases.clone();
        background.spawn(async move { listener.listen(wake_ups).await });

        let membership = invalidator.join(redis, control.clone())?;
        let all_up = futures_util::future::join_all(connections.iter().chain([&control]).map(Connection::up));
        let _starts_without_it =
            tokio::join!(membership.settle(REDIS_PATIENCE), tokio::time::timeout(REDIS_PATIENCE, all_up));
        Ok(Self { leases, membership, once: Once::new(control, &redis.namespace) })
    }
}

/// Serves until it is dropped, so `/readyz` answers throughout a drain. With metrics of its own, a scrape is no client.
async fn serve_admin(server: Server, admin: Arc<Admin>, own_metrics: Arc<Metrics>) {
    let stop = CancellationToken::new();
    let _closes_connections = stop.clone().drop_guard();
    server.serve(vec![(tokio::runtime::Handle::current(), admin)], own_metrics, stop).await;
}

/// A warm-up's requests run on a worker, whose origin connections belong to its own runtime.
fn fetch_through(proxy: &Arc<Proxy>, workers: &Workers) -> Fetch {
    let (proxy, runtimes) = (proxy.clone(), workers.handles().to_vec());
    Arc::new(move |request| {
        let (proxy, worker) = (proxy.clone(), fastrand::usize(..runtimes.len()));
        let reply = runtimes[worker].spawn(async move { proxy.fetch(request, worker).await });
        Box::pin(async { reply.await.unwrap_or_else(|_| text_reply(StatusCode::SERVICE_UNAVAILABLE, "Stopping")) })
    })
}

/// Puts back a setting that cannot change while the node runs, and names it if it had.
fn keep<T: Clone + PartialEq>(name: &'static str, wanted: &mut T, running: &T) -> Option<&'static str> {
    (std::mem::replace(wanted, running.clone()) != *running).then_some(name)
}

const LEAST_FILL_BUDGET: u64 = 8 << 20;
const REDIS_PATIENCE: Duration = Duration::from_secs(1);
const LAST_WORDS: Duration = Duration::from_secs(1);
/// For purges that Redis has yet to take: several attempts to reconnect, but not all of a long grace.
const OUTBOX_WAIT: Duration = Duration::from_secs(5);
