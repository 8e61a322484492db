//! Three nodes under seeded load and faults, with every reply recorded and checked.
//!
//! `SEAWALL_TEST_SECONDS` makes each trial repeat its faults for that long, and `SEAWALL_TEST_SEED` changes the seed.

mod checker;
mod faults;
mod history;
mod load;
mod shop;

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub use self::faults::Fault;
use self::history::{Outage, Process, Span};
use self::load::{ITEMS, Load, Target};
pub use self::shop::Ailment;
use self::shop::{Item, Shelf, Shop};
use super::common::{nothing, whole};
use crate::support::*;

pub struct Trial {
    pub nodes: Vec<Node>,
    pub store: Store,
    faults: Vec<Fault>,
    due: Vec<Fault>,
    origin: Origin,
    load: Load,
    clients: AbortOnDropHandle<()>,
    stop: CancellationToken,
    dice: fastrand::Rng,
    slowest_recovery: Duration,
}

pub enum Store {
    /// With each node's own way to it.
    Single(Redis, Vec<Relay>),
    Sentinels(Box<Sentinels>),
    /// With the index of the server that holds the purge log.
    Cluster(Cluster, usize),
}

impl Store {
    pub async fn single() -> Self {
        let redis = Redis::start().await;
        let relays = join_all((0..NODES).map(|_| Relay::to(redis.port))).await;
        Self::Single(redis, relays)
    }

    pub async fn sentinels() -> Self {
        Self::Sentinels(Box::new(Sentinels::start().await))
    }

    pub async fn cluster() -> Self {
        Self::Cluster(Cluster::start().await, first_owner(slot_of("{log}")))
    }

    fn url(&self, node: usize) -> String {
        match self {
            Self::Single(_, relays) => relays[node].url(),
            Self::Sentinels(redis) => redis.url(),
            Self::Cluster(cluster, _) => cluster.url(),
        }
    }
}

impl Trial {
    /// Runs every fault once, or over and over for `SEAWALL_TEST_SECONDS`, and checks the history.
    pub async fn run(store: Store, faults: &[Fault]) {
        Self::start(store, faults, |_, setup| setup).await.see_through().await;
    }

    /// `adjust` may change how each node is started.
    pub async fn start(store: Store, faults: &[Fault], adjust: impl Fn(usize, Setup) -> Setup) -> Self {
        let seed = variable("SEAWALL_TEST_SEED").unwrap_or(1);
        let (shop, origin) = Shop::open(seed).await;
        let setup = |node| adjust(node, Setup::new(&config(0)).origin(&origin).redis(store.url(node)));
        let nodes = join_all((0..NODES).map(|node| setup(node).start())).await;
        let purges_all = !faults.iter().any(|fault| matches!(fault, Fault::Origin(_)));
        let load = Load { shop, history: Default::default(), targets: Default::default(), purges_all };
        let targets = nodes.iter().enumerate().map(|(node, it)| Target::new(Process { node, run: 0 }, it));
        load.targets.lock().extend(targets);
        whole_again(&nodes, &load).await;
        let stop = CancellationToken::new();
        let clients = AbortOnDropHandle::new(tokio::spawn(load.clone().run(seed, stop.clone())));
        sleep_ms(CALM_MS).await;
        let (faults, dice) = (faults.to_vec(), fastrand::Rng::with_seed(seed));
        Self {
            nodes,
            store,
            faults,
            due: Vec::new(),
            origin,
            load,
            clients,
            stop,
            dice,
            slowest_recovery: Duration::ZERO,
        }
    }

    pub async fn see_through(mut self) {
        let (started, length) = (Instant::now(), long_run().unwrap_or(SHORT_RUN));
        while started.elapsed() < length || !self.due.is_empty() || self.load.history.lock().reads.len() < MIN_READS {
            self.next_fault().await;
        }
        self.judge().await;
    }

    /// One fault, the recovery from it, and a calm spell. Each comes once, in a seeded order, before any comes again.
    pub async fn next_fault(&mut self) {
        if self.due.is_empty() {
            self.due = self.faults.clone();
            self.dice.shuffle(&mut self.due);
        }
        if let Some(fault) = self.due.pop() {
            // Some outlast the coherence lease; in a long run, some outlast membership too.
            let longest = if long_run().is_some() { 7000 } else { 3000 };
            let length = Duration::from_millis(self.dice.u64(300..longest));
            // The first node is never killed, so that a leak has time to show.
            let node = self.dice.usize(usize::from(fault.harm(0).killed.is_some())..NODES);
            let start = self.load.shop.now();
            self.inflict(fault, node, length).await;
            let healed = Instant::now();
            if let Store::Sentinels(redis) = &self.store {
                // A fleet that is still with the replaced master looks whole, and has its outage before it.
                eventually("the nodes follow the new master", async || redis.followers().await == NODES).await;
            }
            whole_again(&self.nodes, &self.load).await;
            if fault.harm(node).origin_fails {
                // The last failure may have reached a node just after its breaker was seen to be closed.
                whole_again(&self.nodes, &self.load).await;
            }
            self.slowest_recovery = self.slowest_recovery.max(healed.elapsed());
            let name = format!("{fault:?} (node {node}) for {length:?}, whole {:.1?} later", healed.elapsed());
            if fault.harm(node).killed.is_some() {
                whole(&self.nodes.iter().collect::<Vec<_>>()).await;
            }
            let during = Span { start, end: self.load.shop.now() };
            self.load.history.lock().outages.push(Outage { name, during, harm: fault.harm(node) });
            self.restore_replica().await;
        }
        sleep_ms(CALM_MS).await;
        self.origin.forget_calls();
    }

    pub async fn judge(self) {
        self.stop.cancel();
        self.clients.await.unwrap();
        let history = self.load.history.lock();
        let verdict = checker::check(&history);
        history.outages.iter().for_each(|outage| println!("{:?}: {}", outage.during, outage.name));
        println!(
            "{} reads ({} cached after a write, {} old within the limits), {} writes and purges, {} faults, \
             slowest recovery {:.1?}, {} violations",
            history.reads.len(),
            verdict.tested,
            verdict.excused,
            history.writes.len(),
            history.outages.len(),
            self.slowest_recovery,
            verdict.violations.len(),
        );
        let first: Vec<_> = verdict.violations.iter().take(12).map(String::as_str).collect();
        assert!(first.is_empty(), "the history breaks a promise:\n{}", first.join("\n"));
        assert!(verdict.tested > 0, "nothing was cached, so nothing was tested");
        // A short run shares its machine with other tests, and so is not held to a time.
        assert!(long_run().is_none() || self.slowest_recovery < RECOVERY, "recovery took too long");
    }

    async fn restart(&mut self, node: usize) {
        assert!(!self.nodes[node].log().contains("panicked at"), "{}", self.nodes[node].log());
        self.nodes[node].restart().await;
        let target = &mut self.load.targets.lock()[node];
        *target = Target::new(Process { node, run: target.process.run + 1 }, &self.nodes[node]);
    }
}

/// Waits until each node has delivered its outbox, is acknowledged by all the others, and serves every shelf
/// with no breaker open.
async fn whole_again(nodes: &[Node], load: &Load) {
    let targets = load.targets.lock().clone();
    let waits = nodes.iter().zip(&targets).map(|(node, target)| {
        eventually("the fleet is whole", async move || {
            // A killed node stays on the list for 5 s, and purges say so with a 202 though every live node has them.
            let purged = node.purge(&nothing()).await;
            let is_acknowledged =
                purged.json()["applied"] == NODES && (purged.status == 200 || purged.json()["nodes"] != NODES);
            if !is_acknowledged || node.metric("seawall_outbox_records").await > 0.0 {
                return false;
            }
            let steady = (0..ITEMS).map(|id| Item { shelf: Shelf::Steady, id });
            let others = [Shelf::Eventual, Shelf::Strict, Shelf::Personal, Shelf::Private, Shelf::Endless];
            let items = steady.chain(others.map(|shelf| Item { shelf, id: fastrand::u32(ITEMS..) }));
            let strict_write = node.ask("PUT", &Item { shelf: Shelf::Strict, id: ITEMS }.path());
            let reads = items
                .map(|item| load.read(target, item, if item.shelf == Shelf::Private { "Bearer probe" } else { "" }));
            join_all(reads).await.into_iter().all(|got| got)
                && node.metric("seawall_breaker_open").await == 0.0
                && strict_write.await.status == 200
        })
    });
    join_all(waits).await;
}

/// The waits are long, so that a busy machine is not taken for a fault. `edition` makes a reload change something.
fn config(edition: u8) -> String {
    format!(
        r#"
        memory.size = "16MiB"
        redis.timeout = "1s"
        cache = {{ purge_wait = "2s", jitter = 0.1{edition} }}
        route = [
            {{ path = "/strict/{{id}}", consistency = "strict" }},
            {{ path = "/personal/{{id}}", credentials = "per_user" }},
        ]
        "#
    )
}

pub fn long_run() -> Option<Duration> {
    variable("SEAWALL_TEST_SECONDS").map(Duration::from_secs)
}

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} is not a whole number")))
}

pub const NODES: usize = 3;
const SHORT_RUN: Duration = Duration::from_secs(4);
const MIN_READS: usize = 1000;
const CALM_MS: u64 = 600;
const RECOVERY: Duration = Duration::from_secs(5);
