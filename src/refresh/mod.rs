//! Fills that no client waits for: of stale entries, of busy ones about to expire, and of those that never expire.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use crate::clock::{Millis, duration};
use crate::entry::{Entry, Pace, Usability};
use crate::fill::{Cache, Fill, Order, Purpose};
use crate::flight::Seat;
use crate::key::Key;
use crate::ledger::Standing;
use crate::memory::Slot;
use crate::route::Route;

pub struct Refresher {
    cache: Arc<Cache>,
    running: Semaphore,
    accepted: Arc<Semaphore>,
    /// After a gap in the purge log every entry is stale at once, and most of them needlessly.
    doubts: DefaultDirectRateLimiter,
    schedules: Mutex<Schedules>,
}

#[derive(Default)]
struct Schedules {
    by_key: HashMap<Key, (Arc<Route>, AbortOnDropHandle<()>)>,
    /// Those of the last reload. A request that began before it may still bring an older one.
    routes: Option<Vec<Arc<Route>>>,
}

impl Refresher {
    pub fn new(cache: Arc<Cache>) -> Arc<Self> {
        Arc::new(Self {
            cache,
            running: Semaphore::new(RUNNING),
            accepted: Arc::new(Semaphore::new(RUNNING + QUEUED)),
            doubts: RateLimiter::direct(Quota::per_second(DOUBTS_PER_SECOND)),
            schedules: Mutex::default(),
        })
    }

    /// Starts the one refresh of this entry, unless one is under way, backing off, or without room.
    pub fn refresh(self: &Arc<Self>, key: Key, entry: &Arc<Entry>, order: impl FnOnce() -> Order) {
        let now = self.cache.clock.now();
        if !entry.pace.claim(now) {
            return;
        }
        let order = Arc::new(order());
        let is_only_doubted = now < entry.about.expires()
            && entry.standing(&order.want.url, &self.cache.invalidator.ledger) == Standing::Doubted;
        match self.accepted.clone().try_acquire_many_owned(places(&order)) {
            Ok(place) if !is_only_doubted || self.doubts.check().is_ok() => {
                self.schedule(key, &order);
                let (refresher, entry) = (self.clone(), entry.clone());
                self.cache.tasks.spawn(async move {
                    refresher.run(key, entry, order).await;
                    drop(place);
                });
            }
            _ => {
                self.cache.metrics.refreshes.with_label_values(&["postponed"]).inc();
                entry.pace.release(now + PAUSE);
            }
        }
    }

    /// On a route that never expires, keeps refreshing this key until it is purged or evicted.
    pub fn schedule(self: &Arc<Self>, key: Key, order: &Order) {
        let want = &order.want;
        if !want.route.policy().never_expire || want.credential.is_some() || places(order) > 1 {
            return;
        }
        let Schedules { by_key, routes } = &mut *self.schedules.lock();
        let is_current = || routes.as_ref().is_none_or(|routes| want.route.is_among(routes));
        if by_key.len() < SCHEDULED && !by_key.contains_key(&key) && !self.running.is_closed() && is_current() {
            let task = self.clone().follow_schedule(key, Arc::new(Order::detached(&order.request, want.clone())));
            by_key.insert(key, (want.route.clone(), AbortOnDropHandle::new(tokio::spawn(task))));
        }
    }

    /// Ends the schedules of routes that a reload has changed. Their next stale read starts them again.
    pub fn keep_schedules(&self, routes: &[Arc<Route>]) {
        let mut schedules = self.schedules.lock();
        schedules.by_key.retain(|_, (route, _)| route.is_among(routes));
        schedules.routes = Some(routes.to_vec());
    }

    /// Starts no more refreshes.
    pub fn stop(&self) {
        self.running.close();
        self.schedules.lock().by_key.clear();
    }

    /// The flight begins only once there is room, so that a client who joins it does not join the queue.
    async fn run(&self, key: Key, entry: Arc<Entry>, order: Arc<Order>) {
        if let Ok(_running) = self.running.acquire().await
            && let Seat::Lead(pilot) = self.cache.flights.join(key, None)
        {
            Fill::new(self.cache.clone(), order, key, Purpose::Refresh, Some(entry.clone()), pilot).run().await;
        }
        entry.pace.release(self.cache.clock.now() + PAUSE);
    }

    async fn follow_schedule(self: Arc<Self>, key: Key, order: Arc<Order>) {
        let mut wait = PAUSE;
        loop {
            tokio::time::sleep(duration(wait).min(LONGEST_SLEEP)).await;
            let Some(Slot::Entry(entry)) = self.cache.memory.get(&key) else { break };
            if self.cache.usability(&entry, &order.want.url) > Usability::Stale || entry.about.freshness.negative {
                break;
            }
            let now = self.cache.clock.now();
            wait = Pace::refresh_from(&entry.about) - now;
            if wait <= 0 {
                wait = PAUSE;
                self.refresh(key, &entry, || Order::detached(&order.request, order.want.clone()));
            }
        }
        self.schedules.lock().by_key.remove(&key);
    }
}

/// A refresh holds a copy of its request, so a large one takes the room of several.
fn places(order: &Order) -> u32 {
    let headers = order.request.headers.iter().map(|(name, value)| 100 + name.as_str().len() + value.len());
    ((order.want.url.target.len() + headers.sum::<usize>()) / BYTES_PER_PLACE + 1) as u32
}

const BYTES_PER_PLACE: usize = 4096;
const RUNNING: usize = 64;
const QUEUED: usize = 20_000;
/// Further never-expiring entries, and those whose request is large, are refreshed when they are read.
const SCHEDULED: usize = 20_000;
const DOUBTS_PER_SECOND: NonZeroU32 = NonZeroU32::new(500).unwrap();
const PAUSE: Millis = 100;
/// An entry that goes unchecked for the whole length of the purge log counts as purged.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);
