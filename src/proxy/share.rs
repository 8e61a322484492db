//! Turns what a flight landed into the reply to one of its requests.

use http::header::CONTENT_ENCODING;
use http::{Method, Response, StatusCode};

use super::label::{Label, Served};
use super::miss::Miss;
use super::present::{rendition_for, stored_reply, tailor, timed, wants_range};
use crate::body::Body;
use crate::entry::Usability;
use crate::fill::{Lead, Order, Shared, Source};
use crate::key::{Accepts, Coding};
use crate::rules::{Encoding, Reason};
use crate::telemetry::{Outcome, Tier};

impl Miss<'_> {
    pub async fn present(&self, shared: Shared, lead: Option<Lead>) -> Served {
        let (visit, Order { request, want }, about) = (self.visit, &*self.order, &shared.entry.about);
        if let Some(fallback) = visit.fallback_for(about.status) {
            return fallback;
        }
        let label = self.label(&shared, lead.is_none());
        let (headers, reader) = lead.map(|lead| (lead.headers, lead.reader)).unwrap_or_default();
        let length = shared.spool.as_ref().map_or(Some(shared.entry.body.len() as u64), |spool| spool.length);
        let mut coding = rendition_for(about, length, &request.headers);
        let needs_whole = coding.is_some() || request.method == Method::GET && wants_range(&request.headers);
        let body = match &shared.spool {
            None => Some(Body::Whole(shared.entry.body.clone())),
            Some(spool) if needs_whole => {
                drop(reader);
                spool.whole().await.map(Body::Whole)
            }
            Some(spool) => reader.or_else(|| spool.reader()).map(Body::stream),
        };
        let body = match (body, coding) {
            (Some(Body::Whole(whole)), Some(wanted)) => {
                let limit = want.route.policy().max_object_size;
                let made =
                    Box::pin(visit.setup.services.renditions.make(&shared.entry, whole.clone(), wanted, limit)).await;
                coding = coding.filter(|_| made.is_some());
                made.or((about.encoding == Encoding::Compressible).then_some(whole)).map(Body::Whole)
            }
            (body, _) => body,
        };
        let Some(body) = body else { return self.pass(&Reason::TooLarge).await };

        if shared.spool.is_none() || want.route.negative_bodies.is_empty() {
            visit.confirm(if about.freshness.negative { StatusCode::NOT_FOUND } else { about.status });
        }
        let (age, label) = timed(about, label, visit.setup.cache().clock.now());
        let mut reply = stored_reply(about, headers, body, coding, age);
        tailor(&mut reply, request);
        if let Some(spool) = shared.spool {
            // Its label goes out before anyone knows whether it fits. A warm-up asks afterwards.
            reply.extensions_mut().insert(spool);
        }
        visit.labelled(reply, label)
    }

    fn label(&self, shared: &Shared, collapsed: bool) -> Label {
        let held = |tier| match self.visit.setup.cache().usability(&shared.entry, &self.order.want.url) {
            Usability::Stale | Usability::OnError => Label::new(Outcome::Stale, tier),
            _ => Label::new(Outcome::Hit, tier),
        };
        let fetched = Label { stored: true, collapsed, ..Label::forwarded(Outcome::Miss, self.forward) };
        match shared.source {
            Source::Memory => held(Tier::Memory),
            Source::Redis => held(Tier::Redis).because("redis"),
            Source::Origin if !shared.has_room => Label { stored: false, ..fetched }.because("no-room"),
            Source::Origin => fetched,
            Source::Revalidated => fetched.because("revalidated"),
            Source::Error => Label { stored: false, ..fetched },
            Source::Rescue => Label::new(Outcome::Stale, Tier::Memory).because("stale-if-error"),
        }
    }

    /// The fill asked for the whole reply in a coding of its choice, which may not be what this client can use.
    pub async fn exclusive(&self, mut reply: Response<Body>, reason: Reason) -> Served {
        let (visit, request) = (self.visit, &self.order.request);
        visit.setup.advice.note(&visit.route().name, &reason, 1);
        let is_unreadable = reply.headers().get(CONTENT_ENCODING).is_some_and(|coding| coding == "gzip")
            && !Accepts::of(&request.headers).allows(Coding::Gzip);
        // Asking again is a last resort, since a link may be good for one use.
        let needs_cutting = reply.status() == StatusCode::OK
            && wants_range(&request.headers)
            && matches!(reply.body(), Body::Stream(_));
        // The refusal or redirect of a GET may not be that of a HEAD: signatures cover the method.
        let may_differ = request.method == Method::HEAD && !reply.status().is_success();
        if is_unreadable || needs_cutting || may_differ {
            drop(reply);
            return self.pass(&reason).await;
        }
        tailor(&mut reply, request);
        visit.passed(reply, Label::forwarded(Outcome::Pass, self.forward).because(reason.code()))
    }

    pub async fn pass(&self, reason: &Reason) -> Served {
        Box::pin(self.visit.pass(self.order.request.clone(), Body::empty(), self.forward, reason)).await
    }
}
