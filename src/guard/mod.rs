//! Stands between a miss and the origin, so a hit pays for none of it.

pub mod bloom;
mod canned;
mod degrade;
mod limit;
pub mod list;
mod params;
pub mod redact;
mod refusal;
mod route;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use http::header::{CONTENT_LOCATION, LOCATION};
use http::request::Parts;
use http::{HeaderMap, Method, Response, StatusCode};

pub use self::bloom::Probe;
use self::bloom::{Filters, IdCheck, Verdict};
pub use self::canned::Canned;
pub use self::refusal::Refusal;
use self::refusal::{Cause, Refusals};
use self::route::{RouteGuards, hits, values};
use crate::advice::Finding;
use crate::body::Body;
use crate::invalidate::{Invalidator, News};
use crate::key::Url;
use crate::ledger::Record;
use crate::redis::once::Once;
use crate::route::{Matched, Route, Routes};
use crate::rules::is_safe;
use crate::telemetry::Metrics;

/// The guards of one loaded configuration.
pub struct Guards {
    /// By `Route::index`.
    routes: Vec<RouteGuards>,
    id_checks: Vec<Arc<IdCheck>>,
    filters: Arc<Filters>,
    refusals: Refusals,
    invalidator: Arc<Invalidator>,
}

#[derive(Clone)]
pub struct Services {
    pub fleet: Option<Once>,
    pub invalidator: Arc<Invalidator>,
    pub metrics: Arc<Metrics>,
}

#[derive(Debug, thiserror::Error)]
pub enum AddError {
    #[error("no such route has a Bloom filter; those that have one: {0:?}")]
    NoFilter(Vec<String>),
    #[error("more than the limit of {MOST_ADDED} ids in one call")]
    TooMany,
}

impl Guards {
    /// Filters load on the current runtime. Those of `previous`, and its allowances, carry on where their settings do.
    pub fn new(routes: &Routes, previous: Option<&Self>, services: Services) -> anyhow::Result<Self> {
        let Services { fleet, invalidator, metrics } = services;
        let filters = previous.map_or_else(|| listening_filters(&invalidator), |previous| previous.filters.clone());
        let routes = routes.all().iter().map(|route| {
            let before = previous.and_then(|previous| previous.routes.iter().find(|before| before.name == route.name));
            RouteGuards::new(route, before, &filters, fleet.as_ref()).with_context(|| format!("route {}", route.name))
        });
        let routes = routes.collect::<anyhow::Result<Vec<_>>>()?;
        let id_checks: Vec<_> = routes.iter().filter_map(|route| route.ids.clone()).collect();

        metrics.bloom_ids.reset();
        for live in filters.matching(|_| true) {
            let users =
                routes.iter().filter(|route| route.ids.as_ref().is_some_and(|ids| Arc::ptr_eq(&ids.live, &live)));
            live.filter.report_to(users.map(|route| metrics.bloom_ids.with_label_values(&[&*route.name])).collect());
        }
        // A reload is how an operator says that a source has changed.
        for ids in previous.iter().flat_map(|previous| &previous.id_checks) {
            ids.live.filter.rebuild_now.notify_one();
        }
        Ok(Self { routes, id_checks, filters, refusals: Refusals::new(&metrics), invalidator })
    }

    /// Checks the parameters and, for a read, the id.
    pub fn screen(&self, matched: &Matched, method: &Method, query: Option<&str>) -> Result<Option<Probe>, Refusal> {
        // A refused preflight would hide the real request's refusal behind a CORS error.
        let Some(guards) = self.routes.get(matched.route.index).filter(|_| method != Method::OPTIONS) else {
            return Ok(None);
        };
        if let Some(check) = guards.failed_param(matched, query) {
            return Err(self.refusals.count(Cause::Parameter(check.reply.clone())));
        }
        let Some(ids) = guards.ids.as_ref().filter(|_| is_safe(method)) else { return Ok(None) };
        match ids.judge(values(matched, query, &ids.param)) {
            Verdict::Pass => Ok(None),
            Verdict::Probe(probe) => Ok(Some(probe)),
            Verdict::Refuse => Err(self.refusals.count(Cause::UnknownId(ids.reply.clone()))),
        }
    }

    /// What `screen` has against a read, without counting a refusal or spending a probe.
    pub fn foresee(&self, matched: &Matched, query: Option<&str>) -> Option<Finding> {
        let guards = self.routes.get(matched.route.index)?;
        let finding =
            |code, name: &str, text, caveat| Finding { code, subject: Some(name.into()), text, fix: None, caveat };
        if let Some(check) = guards.failed_param(matched, query) {
            return Some(finding("params", &check.name, format!("{}, so this request gets a 400.", check.rule), None));
        }
        let ids = guards.ids.as_ref().filter(|ids| ids.unknown(values(matched, query, &ids.param)).is_some())?;
        let text = "The Bloom filter does not know this id, so the request reaches the origin only as a probe.";
        Some(finding("bloom", &ids.param, text.into(), Some("If it exists, add it to the source or with POST /ids.")))
    }

    /// Spends a client's allowance on a request that would itself call the origin.
    pub fn admit(&self, route: &Route, client: IpAddr, request: &Parts) -> Result<(), Refusal> {
        let Some(guards) = self.routes.get(route.index) else { return Ok(()) };
        // First, so that one greedy client does not degrade the route for everyone.
        if let Some(limit) = &guards.limit {
            limit.spend(client, request, &route.sharing).map_err(|wait| self.refusals.count(Cause::RateLimit(wait)))?;
        }
        match &guards.degrade {
            Some(degrade)
                if is_safe(&request.method) && !degrade.admits(&route.name, Instant::now(), || hits(route)) =>
            {
                Err(self.refusals.count(Cause::Degraded))
            }
            _ => Ok(()),
        }
    }

    /// Teaches the fleet a probed id that the origin knows.
    pub fn confirm(&self, probe: Probe, status: StatusCode) {
        if (status.is_success() || status == StatusCode::NOT_MODIFIED)
            && let Some(record) = probe.exists()
        {
            let invalidator = self.invalidator.clone();
            tokio::spawn(async move { invalidator.publish(vec![record], Duration::ZERO, false).await });
        }
    }

    /// Whether the reply to a write here may name a new id in its JSON body.
    pub fn wants_body(&self, path: &str) -> bool {
        self.id_checks.iter().any(|ids| ids.is_created_by(path))
    }

    /// Learns the ids that a successful write names: in its URL, its `Location` or its reply's body.
    pub fn created(
        &self,
        routes: &Routes,
        host: &str,
        target: &str,
        reply: &HeaderMap,
        body: Option<&[u8]>,
    ) -> Vec<Record> {
        let mut records = Vec::new();
        if self.id_checks.is_empty() {
            return records;
        }
        let written = Url { host: host.into(), target: target.into() };
        // An origin often names itself in `Location` by its inner address.
        let resolve = |place: &str| written.resolve(place).or_else(|| Some(Url::parse(place)?.to_static()));
        let named = [LOCATION, CONTENT_LOCATION].map(|name| resolve(reply.get(name)?.to_str().ok()?));
        for url in named.iter().flatten().chain([&written]) {
            let matched = routes.find(host, url.path());
            if let Some(ids) = self.routes.get(matched.route.index).and_then(|guards| guards.ids.as_ref()) {
                records.extend(
                    values(&matched, url.query(), &ids.param).take(MOST_ADDED).filter_map(|id| ids.discover(&id)),
                );
            }
        }
        if let Some(json) = body.and_then(|body| serde_json::from_slice(body).ok()) {
            for ids in self.id_checks.iter().filter(|ids| ids.is_created_by(written.path())) {
                ids.discover_in(&json, &mut records);
            }
        }
        records
    }

    /// Learns ids for the route of this name. The caller publishes the records.
    pub fn add(&self, route: &str, ids: &[String]) -> Result<Vec<Record>, AddError> {
        let filtered = || self.routes.iter().filter_map(|guards| Some((&*guards.name, guards.ids.as_ref()?)));
        let Some((_, check)) = filtered().find(|(name, _)| *name == route) else {
            return Err(AddError::NoFilter(filtered().map(|(name, _)| name.into()).collect()));
        };
        if ids.len() > MOST_ADDED {
            return Err(AddError::TooMany);
        }
        Ok(ids.iter().map(|id| check.add(id)).collect())
    }

    pub fn fallback(&self, route: &Route) -> Option<Response<Body>> {
        Some(self.routes.get(route.index)?.fallback.as_ref()?.reply())
    }
}

/// A gap in the log needs nothing: each filter also reads the learned ids from Redis.
fn listening_filters(invalidator: &Invalidator) -> Arc<Filters> {
    let filters = Arc::new(Filters::default());
    let listener = Arc::downgrade(&filters);
    invalidator.listen(Box::new(move |news| {
        if let (News::Created { filter, id }, Some(filters)) = (news, listener.upgrade()) {
            filters.learn(filter, id);
        }
    }));
    filters
}

const MOST_ADDED: usize = 10_000;
