//! A read that memory could not answer: lead a flight or wait for one, and take its reply if it is right for us.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use prometheus::IntGauge;

use super::label::{Forward, Label, Served};
use super::read::{Found, is_refused_by_client};
use super::visit::Visit;
use crate::entry::{Entry, Usability, Variants};
use crate::fill::{Fill, Landing, Lead, Order, Own, Purpose, Shared, Source};
use crate::flight::{Pilot, Seat, Ticket};
use crate::key::Key;
use crate::ledger::Standing;
use crate::memory::{Slot, Until};
use crate::rules::Reason;
use crate::telemetry::Outcome;

/// One request's way through the flights that it joins.
pub struct Miss<'a> {
    pub visit: &'a Visit,
    pub order: Arc<Order>,
    /// The ledger's head when the request came. Later purges owe it nothing.
    arrival: u64,
    pub forward: Forward,
    variants: Option<Arc<Until<Variants>>>,
    rejected: Option<Ticket<Landing>>,
    is_admitted: bool,
}

impl Visit {
    pub async fn miss(&self, order: Arc<Order>, mut found: Found) -> Served {
        let arrival = self.setup.cache().invalidator.ledger.head();
        let (variants, rejected) = (None, None);
        let mut miss =
            Miss { visit: self, order, arrival, forward: Forward::Miss, variants, rejected, is_admitted: false };
        for _ in 0..MAX_FLIGHTS {
            if let Some(served) = miss.attempt(found).await {
                return served;
            }
            found = self.setup.look_up(miss.order.want.primary, &miss.order.caller(), miss.variants.as_ref());
        }
        miss.pass(&Reason::Unshareable).await
    }
}

impl Miss<'_> {
    /// `None` means look again.
    async fn attempt(&mut self, Found { key, slot }: Found) -> Option<Served> {
        let (visit, order) = (self.visit, self.order.clone());
        let (cache, want) = (visit.setup.cache(), &order.want);
        let held = match slot {
            Some(Slot::Entry(entry)) => Some(entry),
            Some(Slot::Unshareable(marker)) if cache.clock.now() < marker.end() => {
                return Some(self.pass(&marker.value).await);
            }
            _ => None,
        };
        let mut purpose = Purpose::Miss;
        if let Some(entry) = &held {
            if self.is_servable(entry) {
                return Some(self.serve_held(key, entry.clone()).await);
            }
            let is_refused = is_refused_by_client(entry, &want.route, &order.request, cache.clock.now());
            let is_purged = cache.usability(entry, &want.url) == Usability::Purged;
            self.forward = if is_refused {
                Forward::Request
            } else if is_purged {
                Forward::Miss
            } else {
                Forward::Stale
            };
            if is_refused || entry.about.came_expired() {
                purpose = Purpose::Revalidation;
            }
        }

        let seat = match purpose {
            Purpose::Miss => cache.flights.join(key, self.rejected.as_ref()),
            _ => Seat::Lead(Pilot::solo()),
        };
        match seat {
            // The flight may be the refresh of a copy that was stored since we looked.
            Seat::Wait(ticket) => match cache.memory.get_again(&key) {
                Some(Slot::Entry(entry)) if self.is_servable(&entry) => Some(self.serve_held(key, entry).await),
                _ => self.wait(key, ticket).await,
            },
            Seat::Lead(pilot) => self.lead(key, purpose, held, pilot).await,
        }
    }

    async fn lead(
        &mut self,
        key: Key,
        purpose: Purpose,
        held: Option<Arc<Entry>>,
        pilot: Pilot<Landing>,
    ) -> Option<Served> {
        let cache = self.visit.setup.cache();
        if !std::mem::replace(&mut self.is_admitted, true)
            && let Err(refusal) = self.visit.admit(&self.order.request)
        {
            drop(pilot);
            return Some(match held.filter(|held| cache.usability(held, &self.order.want.url) <= Usability::OnError) {
                Some(held) => self.present(Shared::whole(held, 0, Source::Rescue), None).await,
                None => self.visit.refused(refusal),
            });
        }
        match Fill::new(cache.clone(), self.order.clone(), key, purpose, held, pilot).spawn().await.ok()? {
            Own::Exclusive(reply, reason) => Some(self.exclusive(reply, reason).await),
            Own::Landing(landing, lead) => self.take(key, landing, Some(lead)).await,
        }
    }

    async fn wait(&mut self, key: Key, ticket: Ticket<Landing>) -> Option<Served> {
        let label = Label { collapsed: true, ..Label::forwarded(Outcome::Miss, self.forward) };
        let waiters = self.visit.setup.cache().metrics.waiters.on(self.visit.client.worker);
        if waiters.get() >= MAX_WAITERS {
            return Some(label.because("too-many-waiters").on_text(StatusCode::SERVICE_UNAVAILABLE, "Too busy"));
        }
        let waiting = Counted::new(waiters);
        // The fill has deadlines of its own. This one holds even if those do not.
        let landing = tokio::time::timeout(self.order.want.route.timeout * 2 + WAIT_SLACK, ticket.landing()).await;
        drop(waiting);
        let Ok(landing) = landing.map(Option::<&Landing>::cloned) else {
            return Some(label.because("timeout").on_text(StatusCode::GATEWAY_TIMEOUT, "Gateway Timeout"));
        };
        self.rejected = Some(ticket);
        self.take(key, landing?, None).await
    }

    async fn take(&mut self, key: Key, landing: Landing, lead: Option<Lead>) -> Option<Served> {
        let (visit, is_leader) = (self.visit, lead.is_some());
        let shared = match landing {
            Landing::Reply(shared) => shared,
            Landing::Varies(variants) => {
                self.variants = Some(variants);
                return None;
            }
            Landing::Unshareable(reason) => return Some(self.pass(&reason).await),
            Landing::Failed(error) => {
                let label = Label { collapsed: !is_leader, ..Label::forwarded(Outcome::Miss, self.forward) };
                return Some(visit.fallback(error.detail()).unwrap_or_else(|| visit.failed(&error, label)));
            }
        };
        let (want, about) = (&self.order.want, &shared.entry.about);
        if let Some((variants, key)) = &shared.variant
            && self.order.caller().variant(want.primary, &variants.value.names) != *key
        {
            self.variants = Some(variants.clone());
            return None;
        }
        let ledger = &visit.setup.cache().invalidator.ledger;
        if shared.stamp < self.arrival && ledger.check(shared.stamp, &about.subject(&want.url)) != Standing::Clear {
            return None;
        }
        // Under `no-cache`, the origin wants to be asked for every request.
        if !is_leader && matches!(shared.source, Source::Origin | Source::Revalidated) && about.came_expired() {
            let held = shared.spool.is_none().then_some(shared.entry);
            return Box::pin(self.lead(key, Purpose::Revalidation, held, Pilot::solo())).await;
        }

        let key = shared.variant.as_ref().map_or(key, |(_, key)| *key);
        if shared.source == Source::Redis {
            self.refresh_if_stale(key, &shared.entry);
        }
        if is_leader {
            visit.setup.services.refresher.schedule(key, &self.order);
        }
        Some(self.present(shared, lead).await)
    }

    fn is_servable(&self, entry: &Entry) -> bool {
        let (setup, Order { request, want }) = (&self.visit.setup, &*self.order);
        setup.servable(entry, &want.url, &want.route, request, setup.cache().clock.now()).is_some()
    }

    async fn serve_held(&self, key: Key, entry: Arc<Entry>) -> Served {
        self.refresh_if_stale(key, &entry);
        self.present(Shared::whole(entry, 0, Source::Memory), None).await
    }

    fn refresh_if_stale(&self, key: Key, entry: &Arc<Entry>) {
        let (services, Order { request, want }) = (&self.visit.setup.services, &*self.order);
        if matches!(services.cache.usability(entry, &want.url), Usability::Stale | Usability::OnError) {
            services.refresher.refresh(key, entry, || Order::detached(request, want.clone()));
        }
    }
}

/// Adds one to a gauge for as long as it lives.
struct Counted<'a>(&'a IntGauge);

impl<'a> Counted<'a> {
    fn new(gauge: &'a IntGauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}

/// One to learn the variants, one that a purge overtook, and some to spare.
const MAX_FLIGHTS: usize = 6;
/// For each worker.
const MAX_WAITERS: i64 = 50_000;
const WAIT_SLACK: Duration = Duration::from_secs(5);
