//! The way of a request, as far as it goes without waiting for anything.

use std::sync::Arc;

use http::StatusCode;
use http::header::VIA;
use http::request::Parts;

use super::Setup;
use super::label::{Forward, Label, Served};
use super::read::{Found, Read};
use crate::fill::{Client, Want};
use crate::guard::Probe;
use crate::key::{Key, Survey, Url, list_items};
use crate::memory::{Slot, Until};
use crate::route::Matched;
use crate::rules::{Reason, bypass, is_safe};
use crate::server::Packed;
use crate::telemetry::{Outcome, Tier};

/// One request in this many is timed, counted towards hot keys, and shown to the advice.
pub const SAMPLE: u64 = 32;

pub enum Decision {
    Now(Served),
    /// From memory.
    Packed(Packed, Outcome),
    Later(Step, Option<Probe>),
}

pub enum Step {
    Miss(Want, Found),
    Pass(Forward, Reason),
    /// A pass whose reply keeps or ends the marker that an unshareable one left.
    Recheck(Want, Arc<Until<Reason>>),
    Write,
    Purge,
}

impl Setup {
    /// Returns the route's index too.
    pub(super) fn decide(&self, request: &Parts, has_body: bool, client: Client, sampled: bool) -> (usize, Decision) {
        let spelt = Url::of(request, client.tls);
        let matched = self.routes.find(&spelt.host, spelt.path());
        let decision = match &self.origins[matched.route.index] {
            _ if request.method == "PURGE" => Decision::Later(Step::Purge, None),
            None => refuse(StatusCode::NOT_FOUND, "no-route", "No route matches this host and path"),
            Some(_) if !is_safe(&request.method) => self.screen(&matched, request, Step::Write),
            Some(origin) => {
                let url = &spelt.normalised(&matched.route.sharing);
                let survey = &Survey::new(client.caller(&request.headers, matched.route), url);
                let now = self.cache().clock.now();
                let read = Read { setup: self, request, matched: &matched, origin, url, survey, client, now };
                self.decide_read(&read, has_body, sampled)
            }
        };
        (matched.route.index, decision)
    }

    fn decide_read(&self, read: &Read, has_body: bool, sampled: bool) -> Decision {
        let Read { request, matched, url, survey, now, .. } = *read;
        let route = matched.route;
        if sampled {
            self.services.hot.record(&url.host, &url.target, SAMPLE);
        }
        let is_cut_off = || route.is_strict() && !self.cache().invalidator.is_coherent(now);
        let reason = bypass(&request.method, has_body, url.path(), survey, route.policy());
        if let Some(reason) = reason.or_else(|| is_cut_off().then_some(Reason::Incoherent)) {
            if sampled {
                self.advice.note(&route.name, &reason, SAMPLE);
            }
            let forward = if reason == Reason::Method { Forward::Method } else { Forward::Bypass };
            return self.screen(matched, request, Step::Pass(forward, reason));
        }

        let material = survey.material(url);
        // A sampled request goes the long way, which tells moka that the key is still in use.
        match if sampled { None } else { read.in_front(&material) } {
            Some(Ok(hit)) => return hit,
            Some(Err(reason)) => return self.screen(matched, request, Step::Pass(Forward::Miss, reason)),
            None => {}
        }

        let primary = Key::of(&material);
        let found = self.look_up(primary, &survey.caller, None);
        if found.key == primary {
            read.offer_to_front(&material, found.slot.as_ref());
        }
        let step = match &found.slot {
            Some(Slot::Entry(entry)) => match read.serve(entry, primary, found.key) {
                Some(hit) => return hit,
                None => Step::Miss(read.want(primary), found),
            },
            Some(Slot::Unshareable(marker)) if now < marker.end() => {
                if sampled {
                    self.advice.note(&route.name, &marker.value, SAMPLE);
                }
                Step::Recheck(read.want(primary), marker.clone())
            }
            _ => {
                read.advise_on_miss(primary, found.key);
                Step::Miss(read.want(primary), found)
            }
        };
        self.screen(matched, request, step)
    }

    /// What every request passes before it may cost Redis or the origin anything.
    fn screen(&self, matched: &Matched, request: &Parts, step: Step) -> Decision {
        let pseudonym = self.services.pseudonym.as_bytes();
        if list_items(&request.headers, &VIA).any(|hop| hop.ends_with(pseudonym)) {
            return refuse(StatusCode::LOOP_DETECTED, "loop", "The origin's address leads back to this proxy");
        }
        match self.guards.screen(matched, &request.method, request.uri.query()) {
            Ok(probe) => Decision::Later(step, probe),
            Err(refusal) => Decision::Now(refused(refusal.detail()).on(refusal.reply())),
        }
    }
}

pub fn refused(detail: &'static str) -> Label {
    Label::new(Outcome::Refused, Tier::Proxy).because(detail)
}

fn refuse(status: StatusCode, detail: &'static str, text: &str) -> Decision {
    Decision::Now(refused(detail).on_text(status, text))
}
