//! A request that may change something: it goes to the origin, and what it may have changed is purged.

use std::sync::Arc;
use std::time::Duration;

use http::header::{CONTENT_LOCATION, LOCATION};
use http::request::Parts;
use http::{HeaderMap, Response, StatusCode};
use http_body::Body as _;
use http_body_util::BodyExt;

use super::label::{Forward, Label, Served};
use super::purge::scope;
use super::visit::Visit;
use crate::body::Body;
use crate::config::OriginHost;
use crate::invalidate::Pending;
use crate::key::Url;
use crate::ledger::Record;
use crate::origin::Priority;
use crate::telemetry::Outcome;

impl Visit {
    pub async fn write(&self, request: Parts, body: Body) -> Served {
        let (cache, route) = (self.setup.cache(), self.route());
        let label = Label::forwarded(Outcome::Pass, Forward::Method);
        if let Err(refusal) = self.admit(&request) {
            return self.refused(refusal);
        }
        let purges = route.policy().purge_on_write || !route.invalidates.is_empty();
        if purges && route.is_strict() && !cache.invalidator.is_coherent(cache.clock.now()) {
            let label = Label { outcome: Outcome::Refused, ..label }.because("incoherent");
            return label.on_text(StatusCode::SERVICE_UNAVAILABLE, "Writes wait for Redis on this route");
        }
        // With no time-out, only the client's leaving ends a long poll.
        if route.policy().long_poll {
            return Box::pin(self.send_and_purge(request, body, label)).await;
        }
        let visit = Self::new(self.setup.clone(), self.route, self.client, None);
        let task = cache.tasks.spawn(async move { visit.send_and_purge(request, body, label).await });
        task.await.unwrap_or_else(|_| label.on_text(StatusCode::BAD_GATEWAY, "Bad Gateway"))
    }

    async fn send_and_purge(&self, request: Parts, body: Body, label: Label) -> Served {
        let (route, url) = (self.route(), Url::of(&request, self.client.tls).to_static());
        let mut reply = match self.forward(request, body, Priority::Write).await {
            Ok(reply) => reply,
            Err(error) => {
                if error.may_have_arrived() {
                    self.purge_in_doubt(&url).await;
                }
                return self.failed(&error, label);
            }
        };
        let status = reply.status();
        if status == StatusCode::BAD_GATEWAY || status == StatusCode::GATEWAY_TIMEOUT {
            self.purge_in_doubt(&url).await;
        } else if status.is_success() || status.is_redirection() {
            let mut records = self.records(&url, Some(reply.headers()));
            route.policy().repeat_after.inspect(|delay| self.repeat(&records, *delay));
            let body = self.body_for_guards(&url, &mut reply).await;
            let guards = &self.setup.guards;
            records.extend(guards.created(
                &self.setup.routes,
                &url.host,
                &url.target,
                reply.headers(),
                body.as_deref(),
            ));
            if self.publish(records).await == Some(Pending::RedisAway) && route.is_strict() {
                let text = "The origin has done the write, but other nodes may not know of it yet";
                return label.because("purge-undelivered").on_text(StatusCode::GATEWAY_TIMEOUT, text);
            }
        }
        self.labelled(reply, label)
    }

    /// The write may have happened, or may yet.
    async fn purge_in_doubt(&self, url: &Url<'_>) {
        let records: Vec<_> = self.records(url, None).into_iter().map(|record| record.softly(true)).collect();
        self.repeat(&records, self.route().timeout);
        self.publish(records).await;
    }

    fn records(&self, url: &Url, reply: Option<&HeaderMap>) -> Vec<Record> {
        let route = self.route();
        // An origin that is not told the host has the same pages under every one.
        let host = if route.origin.host == OriginHost::Origin { "" } else { scope(&url.host) };
        let here = |target| Url { host: host.into(), target };
        let mut records = Vec::new();
        if route.policy().purge_on_write {
            let path = url.path();
            let parent = path.trim_end_matches('/').rsplit_once('/').map(|(parent, _)| parent);
            let named = [LOCATION, CONTENT_LOCATION].map(|name| url.resolve(reply?.get(name)?.to_str().ok()?));
            let paths = [path].into_iter().chain(parent.filter(|parent| !parent.is_empty())).map(Into::into);
            let paths = paths.chain(named.into_iter().flatten().map(|url| url.target));
            records.extend(paths.map(|path| Record::path(&here(path))));
            records.push(Record::missing_below(&here(path.into())));
        }
        if !route.invalidates.is_empty() {
            let matched = self.setup.routes.find(&url.host, url.path());
            for template in &route.invalidates {
                let mut target = template.encoded(&matched);
                if target.starts_with("tag:") {
                    records.push(Record::tag(&template.decoded(&matched)["tag:".len()..]));
                } else if template.is_prefix() {
                    target.pop();
                    records.push(Record::prefix(&here(target.into())));
                } else {
                    records.push(Record::path(&here(target.into())));
                }
            }
        }
        records.dedup();
        records
    }

    async fn publish(&self, records: Vec<Record>) -> Option<Pending> {
        if records.is_empty() {
            return None;
        }
        let route = self.route();
        self.setup.cache().invalidator.publish(records, route.policy().purge_wait, route.is_strict()).await.pending
    }

    /// Publishes again after `delay`, or at once when the node stops or too many wait already.
    fn repeat(&self, records: &[Record], delay: Duration) {
        if records.is_empty() {
            return;
        }
        let (cache, records) = (Arc::clone(self.setup.cache()), records.to_vec());
        let delay = if cache.tasks.len() < MAX_TASKS { delay } else { Duration::ZERO };
        self.setup.cache().tasks.spawn(async move {
            let _either_way = tokio::time::timeout(delay, cache.stopping.cancelled()).await;
            cache.invalidator.publish(records, Duration::ZERO, false).await;
        });
    }

    /// Reads a small reply that may name a new id, and puts it back.
    async fn body_for_guards(&self, url: &Url<'_>, reply: &mut Response<Body>) -> Option<Vec<u8>> {
        if !self.setup.guards.wants_body(&url.host, url.path()) || crate::body::is_endless(reply.headers()) {
            return None;
        }
        let (mut frames, mut start) = (Vec::new(), Vec::new());
        while start.len() <= MAX_BODY
            && !reply.body().is_end_stream()
            && frames.last().is_none_or(Result::is_ok)
            && let Ok(Some(frame)) = tokio::time::timeout(BODY_PATIENCE, reply.body_mut().frame()).await
        {
            start.extend(frame.iter().filter_map(http_body::Frame::data_ref).flatten());
            frames.push(frame);
        }
        let rest = http_body_util::BodyStream::new(std::mem::replace(reply.body_mut(), Body::empty()));
        let frames = futures_util::StreamExt::chain(futures_util::stream::iter(frames), rest);
        *reply.body_mut() = Body::stream(http_body_util::StreamBody::new(frames));
        Some(crate::fill::gunzip(&start, MAX_BODY).unwrap_or(start))
    }
}

const MAX_TASKS: usize = 100_000;
const MAX_BODY: usize = 256 << 10;
const BODY_PATIENCE: Duration = Duration::from_millis(250);
