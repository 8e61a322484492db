//! The way of a request, as far as it goes without waiting for anything.

use std::sync::Arc;

use http::header::VIA;
use http::request::Parts;
use http::{Method, StatusCode};

use super::Setup;
use super::label::{Label, Served};
use super::present::{rendition_for, stored_reply, tailor, timed};
use crate::body::Body;
use crate::clock::Millis;
use crate::entry::{Entry, Usability, Variants};
use crate::fill::{Client, Order, Want};
use crate::guard::Probe;
use crate::key::{Caller, Key, Survey, Url, list_items};
use crate::memory::{Slot, Until};
use crate::route::{Matched, Route};
use crate::rules::{Directives, Reason, bypass, is_safe};
use crate::telemetry::{Outcome, Tier};

/// One request in this many is timed, counted towards hot keys, and shown to the advice.
pub const SAMPLE: u64 = 32;

#[expect(clippy::large_enum_variant, reason = "it lives for one call, and a box would cost each miss an allocation")]
pub enum Decision {
    Now(Served),
    Later(Step, Option<Probe>),
}

pub enum Step {
    Miss(Want, Found),
    Pass(Reason),
    Write,
    Purge,
}

/// What memory has for a request.
pub struct Found {
    pub key: Key,
    pub slot: Option<Slot>,
}

impl Setup {
    /// Returns the route's index too. A hit may take the request's headers, to reuse their allocation.
    pub(super) fn decide(
        &self,
        request: &mut Parts,
        has_body: bool,
        client: Client,
        sampled: bool,
    ) -> (usize, Decision) {
        let spelt = Url::of(request, client.tls);
        let matched = self.routes.find(&spelt.host, spelt.path());
        let (route, index) = (matched.route, matched.route.index);
        if request.method == "PURGE" {
            return (index, Decision::Later(Step::Purge, None));
        }
        let Some(origin) = &self.origins[index] else {
            return (index, refuse(StatusCode::NOT_FOUND, "no-route", "No route matches this host and path"));
        };
        if !is_safe(&request.method) {
            return (index, self.screen(&matched, request, Step::Write));
        }

        let url = spelt.normalised(&route.sharing);
        let survey = Survey::new(client.caller(&request.headers, route), &url);
        let (cache, now) = (self.cache(), self.cache().clock.now());
        let is_cut_off = || (route.is_strict() && !cache.invalidator.is_coherent(now)).then_some(Reason::Incoherent);
        if sampled {
            self.services.hot.record(&url.host, &url.target, SAMPLE);
        }
        if let Some(reason) = bypass(&request.method, has_body, url.path(), &survey, route.policy()).or_else(is_cut_off)
        {
            if sampled {
                self.advice.note(&route.name, &reason, SAMPLE);
            }
            return (index, self.screen(&matched, request, Step::Pass(reason)));
        }

        let material = survey.material(&url);
        let is_plain = !survey.has_ours && request.method == Method::GET;
        let as_stored = |entry: &Entry| rendition_for(&entry.about, Some(entry.body.len() as u64), &request.headers);
        let is_busy = |entry: &Entry| {
            route.policy().refresh_ahead && survey.credential.is_none() && entry.pace.read(&entry.about, now)
        };
        // A sampled request goes the long way, which tells moka that the key is still in use.
        if is_plain
            && !sampled
            && let Some(ready) = self.services.front(client.worker).find(&material, now)
            && ready.entry.usability(&url, &cache.invalidator.ledger, now) == Usability::Fresh
            && as_stored(&ready.entry).is_none()
            && !is_busy(&ready.entry)
        {
            return (index, Decision::Now(Served { reply: ready.reply(), outcome: Outcome::Hit, tier: Tier::Memory }));
        }

        let primary = Key::of(&material);
        let found = self.look_up(primary, &survey.caller, None);
        let want = || Want::new(&url, primary, &matched, origin, &survey, client);
        if let Some(Slot::Entry(entry)) = &found.slot
            && let Some(outcome) = self.servable(entry, &url, route, request, now)
        {
            if outcome == Outcome::Stale || !entry.about.freshness.negative && is_busy(entry) {
                self.services.refresher.refresh(found.key, entry, || Order::detached(request, want()));
            }
            let coding = as_stored(entry);
            if is_plain && coding.is_none() {
                let mut front = self.services.front(client.worker);
                if outcome == Outcome::Hit && found.key == primary {
                    front.offer(&material, entry, now);
                }
                drop(survey);
                let reply = front.reply(entry, outcome, now, std::mem::take(&mut request.headers));
                return (index, Decision::Now(Served { reply, outcome, tier: Tier::Memory }));
            }
            let body =
                coding.map_or(Some(entry.body.clone()), |coding| self.services.renditions.made(entry, coding)?);
            let Some(body) = body else { return (index, Decision::Later(Step::Miss(want(), found), None)) };
            let (age, label) = timed(&entry.about, Label::new(outcome, Tier::Memory), now);
            let mut reply = stored_reply(&entry.about, Body::Whole(body), coding, age);
            tailor(&mut reply, request);
            return (index, Decision::Now(label.on(reply)));
        }

        match &found.slot {
            None if found.key != primary => {
                if let Some(Slot::Variants(variants)) = self.cache().memory.get(&primary) {
                    let vary = &variants.value.names;
                    self.advice.missed_variant(&route.name, &url.host, &url.target, vary, &request.headers);
                }
            }
            None => self.advice.missed(&route.name, &url.host, &url.target, &survey.selecting),
            Some(Slot::Unshareable(marker)) if sampled => self.advice.note(&route.name, &marker.value, SAMPLE),
            Some(_) => {}
        }
        (index, self.screen(&matched, request, Step::Miss(want(), found)))
    }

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

    /// What every request passes before it may cost Redis or the origin anything.
    fn screen(&self, matched: &Matched, request: &Parts, step: Step) -> Decision {
        let pseudonym = self.services.pseudonym.as_bytes();
        if list_items(&request.headers, &VIA).any(|hop| hop.ends_with(pseudonym)) {
            return refuse(StatusCode::LOOP_DETECTED, "loop", "The origin's address leads back to this proxy");
        }
        match self.guards.screen(matched, &request.method, request.uri.query()) {
            Ok(probe) => Decision::Later(step, probe),
            Err(refusal) => {
                Decision::Now(Label::new(Outcome::Refused, Tier::Proxy).because(refusal.detail()).on(refusal.reply()))
            }
        }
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

fn refuse(status: StatusCode, detail: &'static str, text: &str) -> Decision {
    Decision::Now(Label::new(Outcome::Refused, Tier::Proxy).because(detail).on_text(status, text))
}
