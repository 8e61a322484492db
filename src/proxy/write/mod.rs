//! A request that may change something: it goes to the origin, and what it may have changed is purged.

mod watch;

use std::sync::Arc;
use std::time::Duration;

use http::header::{CONTENT_LOCATION, LOCATION};
use http::request::Parts;
use http::{HeaderMap, Response, StatusCode};
use http_body::Body as _;

use self::watch::{before_end, read_ahead};
use super::label::{Forward, Label, Served};
use super::purge::scope;
use super::visit::Visit;
use crate::body::{Body, is_endless, is_grpc};
use crate::config::OriginHost;
use crate::fill::gunzip;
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
        let visit = self.detached();
        let task = cache.tasks.spawn(async move { visit.send_and_purge(request, body, label).await });
        task.await.unwrap_or_else(|_| label.on_text(StatusCode::BAD_GATEWAY, "Bad Gateway"))
    }

    async fn send_and_purge(&self, request: Parts, body: Body, label: Label) -> Served {
        let (route, url) = (self.route(), Url::of(&request, self.client.tls).to_static());
        let mut reply = match self.forward(request, body, Priority::Write).await {
            Ok(reply) => reply,
            Err(error) => {
                if error.may_have_arrived() {
                    self.purge_in_doubt(self.records(&url, None)).await;
                }
                return self.failed(&error, label);
            }
        };
        let status = reply.status();
        if status == StatusCode::BAD_GATEWAY || status == StatusCode::GATEWAY_TIMEOUT {
            self.purge_in_doubt(self.records(&url, None)).await;
        } else if status.is_success() || status.is_redirection() {
            let mut records = self.records(&url, Some(reply.headers()));
            route.policy().repeat_after.inspect(|delay| self.repeat(&records, *delay));
            let body = self.watch_body(&url, &mut reply, &records).await;
            let (guards, routes) = (&self.setup.guards, &self.setup.routes);
            records.extend(guards.created(routes, &url.host, &url.target, reply.headers(), body.as_deref()));
            if self.publish(records).await == Some(Pending::RedisAway) && route.is_strict() {
                let text = "The origin has done the write, but other nodes may not know of it yet";
                return label.because("purge-undelivered").on_text(StatusCode::GATEWAY_TIMEOUT, text);
            }
        }
        self.labelled(reply, label)
    }

    /// Returns a small body that may name a new id. An origin that is still writing its reply may still be at
    /// work (S3 says 200 and then copies), so such a reply purges again when it ends.
    async fn watch_body(&self, url: &Url<'_>, reply: &mut Response<Body>, records: &[Record]) -> Option<Vec<u8>> {
        let is_endless = is_endless(reply.headers());
        let names_ids = self.setup.guards.wants_body(url.path()) && !is_endless;
        let mut is_at_work =
            reply.body().size_hint().exact().is_none() && !records.is_empty() && !is_grpc(reply.headers());
        let mut start = Vec::new();
        if names_ids || is_at_work && !is_endless {
            let patience = if names_ids { PATIENCE_FOR_IDS } else { PATIENCE_FOR_END };
            is_at_work &= !read_ahead(reply.body_mut(), &mut start, MAX_BODY, patience).await;
        }
        if is_at_work {
            let (visit, records) = (self.detached(), records.to_vec());
            let body = std::mem::replace(reply.body_mut(), Body::empty());
            *reply.body_mut() = before_end(body, &self.setup.cache().tasks, move |has_ended| async move {
                match has_ended {
                    true => {
                        visit.route().policy().repeat_after.inspect(|delay| visit.repeat(&records, *delay));
                        visit.publish(records).await;
                    }
                    false => visit.purge_in_doubt(records).await,
                }
            });
        }
        names_ids.then(|| gunzip(&start, MAX_BODY).unwrap_or(start))
    }

    fn detached(&self) -> Self {
        Self::new(self.setup.clone(), self.route, self.client, None)
    }

    /// The write may have happened, or may yet.
    async fn purge_in_doubt(&self, records: Vec<Record>) {
        let records: Vec<_> = records.into_iter().map(|record| record.softly(true)).collect();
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
}

const MAX_TASKS: usize = 100_000;
const MAX_BODY: usize = 256 << 10;
/// How long a reply's head waits for a body that may name a new id.
const PATIENCE_FOR_IDS: Duration = Duration::from_millis(250);
/// And for the end of a chunked body, which saves a second purge.
const PATIENCE_FOR_END: Duration = Duration::from_millis(2);
