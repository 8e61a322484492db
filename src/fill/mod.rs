//! Get one reply, store it, hand it on. A miss, a refresh and a warm-up are all the same fill.
//!
//! `fleet` asks Redis, `fetch` asks the origin, `relay` streams its reply, and `keep` stores what may be shared.

mod fetch;
mod fleet;
mod keep;
mod landing;
mod order;
mod relay;
mod transform;

use std::sync::Arc;

use http::HeaderMap;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::landing::{Landing, Lead, Own, Shared, Source};
pub use self::order::{Client, Order, Want, set_host};
pub use self::transform::{compress, gunzip};
use crate::clock::{Clock, Millis};
use crate::entry::{Entry, Usability};
use crate::flight::{Budget, Flights, Pilot, Reader};
use crate::invalidate::Invalidator;
use crate::key::{Key, Url};
use crate::lease::Leases;
use crate::memory::{Memory, Slot};
use crate::telemetry::Metrics;

/// The state of a node that outlives reloads.
pub struct Cache {
    pub clock: Clock,
    pub memory: Memory,
    pub invalidator: Arc<Invalidator>,
    pub leases: Option<Arc<Leases>>,
    pub flights: Flights<Landing>,
    pub budget: Arc<Budget>,
    pub metrics: Arc<Metrics>,
    /// Fills and writes, which no client's disconnect cancels and a shutdown waits for.
    pub tasks: TaskTracker,
    /// Tells the tasks that only wait for a later moment to act now.
    pub stopping: CancellationToken,
}

pub struct Fill {
    cache: Arc<Cache>,
    order: Arc<Order>,
    key: Key,
    purpose: Purpose,
    /// The copy that was not good enough.
    held: Option<Arc<Entry>>,
    pilot: Pilot<Landing>,
    leader: Option<oneshot::Sender<Own>>,
    deadline: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Miss,
    Refresh,
    /// One client's own question to the origin, which neither waits for the fleet nor tells it.
    Revalidation,
}

/// How long requests skip the wait after an unshareable reply, unless they see a shareable one.
pub const MARKER_LIFE: Millis = 30_000;

impl Cache {
    pub fn usability(&self, entry: &Entry, url: &Url) -> Usability {
        entry.usability(url, &self.invalidator.ledger, self.clock.now())
    }
}

impl Fill {
    pub fn new(
        cache: Arc<Cache>,
        order: Arc<Order>,
        key: Key,
        purpose: Purpose,
        held: Option<Arc<Entry>>,
        pilot: Pilot<Landing>,
    ) -> Self {
        let deadline = Instant::now() + order.want.route.timeout;
        Self { cache, order, key, purpose, held, pilot, leader: None, deadline }
    }

    /// Runs it as a task of its own, for a client.
    pub fn spawn(mut self) -> oneshot::Receiver<Own> {
        let (leader, own) = oneshot::channel();
        self.leader = Some(leader);
        self.cache.tasks.clone().spawn(self.run());
        own
    }

    pub async fn run(mut self) {
        if self.purpose != Purpose::Revalidation && self.look_again() {
            return;
        }
        let shares = self.purpose != Purpose::Revalidation && self.cache.invalidator.can_read_redis();
        match self.cache.leases.as_ref().filter(|_| shares).cloned() {
            // Boxed, since spawning copies a future several times over.
            Some(leases) => Box::pin(self.with_fleet(&leases)).await,
            None => drop(Box::pin(self.fetch(false)).await),
        }
    }

    /// An earlier flight may have stored the entry between this one's miss and its start.
    fn look_again(&mut self) -> bool {
        let stamp = self.cache.invalidator.ledger.head();
        let Some(Slot::Entry(entry)) = self.cache.memory.get_again(&self.key) else { return false };
        let is_new = self.held.as_ref().is_none_or(|held| held.about.id != entry.about.id);
        let found = is_new && self.usability(&entry) == Usability::Fresh;
        if found {
            self.land_whole(entry, stamp, Source::Memory);
        }
        found
    }

    /// Hands on the old copy in place of an error, if its windows allow.
    fn rescue(&mut self) -> bool {
        let stamp = self.cache.invalidator.ledger.head();
        let Some(held) = self.held.clone().filter(|held| self.usability(held) <= Usability::OnError) else {
            return false;
        };
        held.pace.fail(self.cache.clock.now());
        self.land_whole(held, stamp, Source::Rescue);
        true
    }

    fn usability(&self, entry: &Entry) -> Usability {
        self.cache.usability(entry, &self.order.want.url)
    }

    fn land_whole(&mut self, entry: Arc<Entry>, stamp: u64, source: Source) {
        self.land(Landing::Reply(Shared::whole(entry, stamp, source)));
    }

    fn land(&mut self, landing: Landing) {
        self.pilot.close();
        self.land_with(landing, None, None);
    }

    fn land_with(&mut self, landing: Landing, headers: Option<HeaderMap>, reader: Option<Reader>) {
        self.tell_leader(Own::Landing(landing.clone(), Lead { headers, reader }));
        self.pilot.land(landing);
    }

    fn tell_leader(&mut self, own: Own) {
        if let Some(leader) = self.leader.take() {
            let _client_has_gone = leader.send(own);
        }
    }
}
