//! Seeded clients: reads, writes and purges on random nodes, each recorded in the history.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::{MissedTickBehavior, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::history::*;
use super::shop::{Item, Page, Shelf, Shop};
use crate::support::*;

#[derive(Clone)]
pub struct Load {
    pub shop: Shop,
    pub history: Arc<Mutex<History>>,
    pub targets: Arc<Mutex<Vec<Target>>>,
    /// Purging everything leaves no usable copy for a failing origin.
    pub purges_all: bool,
}

#[derive(Clone)]
pub struct Target {
    pub process: Process,
    address: SocketAddr,
    admin: SocketAddr,
    /// A paused node uses up only its own clients.
    clients: Arc<Semaphore>,
}

impl Target {
    pub fn new(process: Process, node: &Node) -> Self {
        let clients = Arc::new(Semaphore::new(CLIENTS_PER_NODE));
        Self { process, address: node.address, admin: node.admin_address, clients }
    }
}

impl Load {
    pub async fn run(self, seed: u64, stop: CancellationToken) {
        let (mut dice, clients) = (Rng::with_seed(seed), TaskTracker::new());
        let mut ticks = tokio::time::interval(PACE);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while stop.run_until_cancelled(ticks.tick()).await.is_some() {
            for _ in 0..ACTS_PER_TICK {
                let target = self.targets.lock()[dice.usize(..super::NODES)].clone();
                let (load, dice) = (self.clone(), dice.fork());
                if let Ok(client) = target.clients.clone().try_acquire_owned() {
                    clients.spawn(async move {
                        load.act(&target, dice).await;
                        drop(client);
                    });
                }
            }
        }
        clients.close();
        clients.wait().await;
    }

    /// Whether it got a page.
    pub async fn read(&self, target: &Target, item: Item, user: &str) -> bool {
        let mut ask = Ask::new(target.address, "GET", &item.path());
        if !user.is_empty() {
            ask = ask.header("authorization", user);
        }
        let start = self.shop.now();
        let seen = match timeout(HANG, ask.attempt()).await {
            Ok(Ok(got)) if got.status == 200 => seen(&got, item, user),
            Ok(Ok(got)) => Seen::Failed(format!("{} {}", got.status, got.header("cache-status"))),
            Ok(Err(error)) => Seen::Failed(format!("{error:#}")),
            Err(_) => Seen::Hung,
        };
        let (during, is_page) = (Span { start, end: self.shop.now() }, matches!(seen, Seen::Page { .. }));
        self.history.lock().reads.push(Read { item, by: target.process, during, seen });
        is_page
    }

    async fn act(&self, target: &Target, mut dice: Rng) {
        use Shelf::*;
        let shelf =
            dice.choice([Eventual, Eventual, Eventual, Strict, Strict, Personal, Private, Steady, Endless]).unwrap();
        let item = Item { shelf, id: if shelf == Endless { dice.u32(..) } else { dice.u32(..ITEMS) } };
        let user =
            if matches!(shelf, Personal | Private) { format!("Bearer user-{}", dice.u8(..3)) } else { "".into() };
        let purge = match dice.u32(if shelf == Steady { 100..1000 } else { 0..1000 }) {
            0..50 => None,
            50..60 => Some(json!({ "urls": [format!("http://{SITE}{}", item.path())] })),
            60..70 => Some(json!({ "tags": [item.tag()] })),
            70..75 => Some(json!({ "prefixes": [item.path()] })),
            75 if self.purges_all => Some(json!({ "all": true })),
            _ => {
                self.read(target, item, &user).await;
                return;
            }
        };
        // The sharpest reads are on another node: one whose fetch a second write overtakes, and one right after.
        let next = self.targets.lock()[(target.process.node + dice.usize(1..super::NODES)) % super::NODES].clone();
        let read_next = || async {
            if let Ok(_client) = next.clients.try_acquire() {
                self.read(&next, item, &user).await;
            }
        };
        self.write(target, item, purge.clone()).await;
        if dice.bool() {
            let write_again = async {
                sleep_ms(dice.u64(..10)).await;
                self.write(target, item, purge).await;
            };
            tokio::join!(read_next(), write_again);
        }
        read_next().await;
    }

    async fn write(&self, target: &Target, item: Item, purge: Option<Value>) {
        let start = self.shop.now();
        let (ask, changed) = match purge {
            Some(purge) => {
                let ask = Ask::new(target.admin, "POST", "/purge").header("host", target.admin.to_string());
                (ask.json(&purge), Some(self.shop.change(item)))
            }
            None => (Ask::new(target.address, "PUT", &item.path()), None),
        };
        let done = match (timeout(HANG, ask.attempt()).await, changed) {
            (Ok(Ok(got)), _) if got.status == 200 => {
                Done::Version(changed.unwrap_or_else(|| got.text().parse().unwrap()))
            }
            (Ok(Ok(got)), Some(version)) if got.status == 202 => Done::Pending(version),
            (Ok(Ok(got)), _) => Done::Failed(got.status.to_string()),
            (Ok(Err(error)), _) => Done::Failed(format!("{error:#}")),
            (Err(_), _) => Done::Hung,
        };
        let during = Span { start, end: self.shop.now() };
        self.history.lock().writes.push(Write { item, by: target.process, during, done });
    }
}

fn seen(got: &Got, item: Item, user: &str) -> Seen {
    let source = match got.cache() {
        "HIT" => Source::Fresh,
        "STALE" => Source::Stale,
        _ => Source::Origin,
    };
    match Page::read(&got.body, item, user) {
        Some(page) => Seen::Page { page, source, age_header: got.header("age").parse().ok() },
        None => Seen::Wrong(format!(
            "{} bytes for {user:?}: {:?}",
            got.body.len(),
            got.body.slice(..got.body.len().min(80))
        )),
    }
}

/// On each shelf but the endless one.
pub const ITEMS: u32 = 4;
const CLIENTS_PER_NODE: usize = 64;
const PACE: Duration = Duration::from_millis(8);
const ACTS_PER_TICK: usize = 4;
const HANG: Duration = Duration::from_secs(25);
