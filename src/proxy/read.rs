//! A read that the cache may answer, and what memory can do for it.

use std::sync::Arc;

use http::request::Parts;
use http::{Method, StatusCode, Version};

use super::Setup;
use super::decide::Decision;
use super::front::Ready;
use super::label::Label;
use super::present::{rendition_for, stored_reply, tailor, timed};
use crate::body::Body;
use crate::clock::Millis;
use crate::entry::{Entry, Usability, Variants};
use crate::fill::{Client, Order, Want};
use crate::key::{Caller, Coding, Key, Survey, Url};
use crate::memory::{Slot, Until};
use crate::origin::Origin;
use crate::route::{Matched, Route};
use crate::rules::{Directives, Reason};
use crate::server::Packed;
use crate::telemetry::{Outcome, Tier};

pub struct Read<'a, 'request> {
    pub setup: &'a Setup,
    pub request: &'a Parts,
    pub matched: &'a Matched<'a>,
    pub origin: &'a Arc<Origin>,
    pub url: &'a Url<'a>,
    pub survey: &'a Survey<'request>,
    pub client: Client,
    pub now: Millis,
}

/// What memory has for a request.
pub struct Found {
    pub key: Key,
    pub slot: Option<Slot>,
}

impl Read<'_, '_> {
    /// This worker's ready-made reply, or its note that replies here are unshareable.
    pub fn in_front(&self, material: &[u8]) -> Option<Result<Decision, Reason>> {
        match self.setup.services.front(self.client.worker).find(
            material,
            self.now,
            self.setup.cache().memory.turn(),
        )? {
            Ready::Unshareable(reason) => Some(Err(reason.clone())),
            Ready::Hit(hit) => {
                let ledger = &self.setup.cache().invalidator.ledger;
                let fits = self.is_plain()
                    && hit.entry.usability(self.url, ledger, self.now) == Usability::Fresh
                    && self.rendition(&hit.entry).is_none()
                    && !self.is_due_early(&hit.entry);
                fits.then(|| Ok(hit.answer(self.is_sent_packed(&hit.entry))))
            }
        }
    }

    pub fn offer_to_front(&self, material: &[u8], slot: Option<&Slot>) {
        if let Some(slot) = slot {
            self.setup.services.front(self.client.worker).offer(
                material,
                slot,
                self.now,
                self.setup.cache().memory.turn(),
            );
        }
    }

    /// Answers from an entry if that takes no waiting, and starts its refresh if one is due.
    pub fn serve(&self, entry: &Arc<Entry>, primary: Key, key: Key) -> Option<Decision> {
        let services = &self.setup.services;
        let outcome = self.setup.servable(entry, self.url, self.matched.route, self.request, self.now)?;
        if outcome == Outcome::Stale || self.is_due_early(entry) {
            services.refresher.refresh(key, entry, || Order::detached(self.request, self.want(primary)));
        }
        let coding = self.rendition(entry);
        if self.is_plain() && coding.is_none() && self.is_sent_packed(entry) {
            let head = services.front(self.client.worker).head(entry, outcome, self.now);
            return Some(Decision::Packed(Packed { head, body: entry.body.clone() }, outcome));
        }
        let body = match coding {
            Some(coding) => services.renditions.made(entry, coding)??,
            None => entry.body.clone(),
        };
        let (age, label) = timed(&entry.about, Label::new(outcome, Tier::Memory), self.now);
        let mut reply = stored_reply(&entry.about, None, Body::Whole(body), coding, age);
        if !self.is_plain() {
            tailor(&mut reply, self.request);
        }
        Some(Decision::Now(services.front(self.client.worker).labelled(reply, label)))
    }

    pub fn want(&self, primary: Key) -> Want {
        Want::new(self.url, primary, self.matched, self.origin, self.survey, self.client)
    }

    pub fn advise_on_miss(&self, primary: Key, key: Key) {
        let (advice, route, Url { host, target }) = (&self.setup.advice, &self.matched.route.name, self.url);
        if key == primary {
            advice.missed(route, host, target, &self.survey.selecting);
        } else if let Some(Slot::Variants(variants)) = self.setup.cache().memory.get(&primary) {
            advice.missed_variant(route, host, target, &variants.value.names, &self.request.headers);
        }
    }

    /// Whether it wants the whole reply, whatever it may hold already.
    fn is_plain(&self) -> bool {
        !self.survey.has_ours && self.request.method == Method::GET
    }

    fn is_sent_packed(&self, entry: &Entry) -> bool {
        self.request.version < Version::HTTP_2 && entry.about.status == StatusCode::OK
    }

    fn rendition(&self, entry: &Entry) -> Option<Coding> {
        rendition_for(&entry.about, Some(entry.body.len() as u64), &self.request.headers)
    }

    /// Whether a fresh entry is so busy, and so near its expiry, that it should be refreshed now.
    fn is_due_early(&self, entry: &Entry) -> bool {
        self.matched.route.policy().refresh_ahead
            && self.survey.credential.is_none()
            && !entry.about.freshness.negative
            && entry.pace.read(&entry.about, self.now)
    }
}

impl Setup {
    /// `variants` are known from a flight, where memory may not have kept them.
    pub(super) fn look_up(&self, primary: Key, caller: &Caller, variants: Option<&Arc<Until<Variants>>>) -> Found {
        let memory = &self.cache().memory;
        match variants.map(|known| Slot::Variants(known.clone())).or_else(|| memory.get(&primary)) {
            Some(Slot::Variants(variants)) => {
                let key = caller.variant(primary, &variants.value.names);
                Found { key, slot: memory.get(&key) }
            }
            slot => Found { key: primary, slot },
        }
    }

    /// How an entry answers this request without the origin, if it can.
    pub(super) fn servable(
        &self,
        entry: &Entry,
        url: &Url,
        route: &Route,
        request: &Parts,
        now: Millis,
    ) -> Option<Outcome> {
        let outcome = match entry.usability(url, &self.cache().invalidator.ledger, now) {
            Usability::Fresh => Outcome::Hit,
            Usability::Stale => Outcome::Stale,
            Usability::OnError if entry.pace.has_just_failed(now) => Outcome::Stale,
            _ => return None,
        };
        (!is_refused_by_client(entry, route, request, now)).then_some(outcome)
    }
}

/// Whether the client's own `Cache-Control` rules the entry out, on a route that lets it.
pub fn is_refused_by_client(entry: &Entry, route: &Route, request: &Parts, now: Millis) -> bool {
    route.policy().honor_client_cache_control && {
        let asked = Directives::of_request(&request.headers);
        asked.no_cache
            || asked.max_age.is_some_and(|most| entry.about.age(now) >= most)
            || asked.min_fresh.is_some_and(|least| entry.about.expires() - now < least)
    }
}
