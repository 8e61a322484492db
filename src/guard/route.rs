//! The guards that one route's settings ask for.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, ensure};
use http::StatusCode;
use percent_encoding::percent_decode_str;

use super::bloom::{Filters, IdCheck};
use super::canned::Canned;
use super::degrade::Degrade;
use super::limit::RateLimit;
use super::params::ParamCheck;
use crate::config::Source;
use crate::redis::once::Once;
use crate::route::{Matched, Route};
use crate::telemetry::Outcome;

pub struct RouteGuards {
    pub name: Arc<str>,
    pub params: Vec<ParamCheck>,
    pub ids: Option<Arc<IdCheck>>,
    pub limit: Option<Arc<RateLimit>>,
    pub degrade: Option<Arc<Degrade>>,
    pub fallback: Option<Canned>,
}

impl RouteGuards {
    pub fn new(route: &Route, before: Option<&Self>, filters: &Filters, fleet: Option<&Once>) -> anyhow::Result<Self> {
        let settings = &route.settings;
        let ids = settings.bloom.as_ref().map(|bloom| {
            ensure!(fleet.is_some() || !matches!(bloom.source, Source::RedisSet(_)), "a Redis set needs [redis]");
            IdCheck::new(&settings.path, bloom, filters.open(bloom, fleet)).map(Arc::new)
        });
        let limit = settings.rate_limit.as_ref().map(|settings| {
            let kept = before.and_then(|before| before.limit.clone()).filter(|limit| limit.settings == *settings);
            kept.unwrap_or_else(|| Arc::new(RateLimit::new(settings)))
        });
        let degrade = settings.degrade.as_ref().map(|settings| {
            let kept = before.and_then(|before| before.degrade.clone()).filter(|degrade| degrade.settings == *settings);
            kept.unwrap_or_else(|| Arc::new(Degrade::new(settings, Instant::now(), hits(route))))
        });
        let fallback = settings.fallback.as_ref().map(|reply| Canned::load(reply, StatusCode::OK));
        Ok(Self {
            name: route.name.clone(),
            params: settings.params.iter().map(|(name, settings)| ParamCheck::new(name, settings)).collect(),
            ids: ids.transpose().context("bloom")?,
            limit,
            degrade,
            fallback: fallback.transpose().context("fallback")?,
        })
    }

    pub fn failed_param(&self, matched: &Matched, query: Option<&str>) -> Option<&ParamCheck> {
        self.params.iter().find(|check| !check.passes(values(matched, query, &check.name)))
    }
}

/// The decoded value of the path parameter of this name, or else each value that the query gives it.
pub fn values<'a>(matched: &Matched<'a>, query: Option<&'a str>, name: &'a str) -> impl Iterator<Item = Cow<'a, str>> {
    let in_path = matched.param(name).map(|value| percent_decode_str(value).decode_utf8_lossy());
    let query = query.filter(|_| in_path.is_none()).unwrap_or_default();
    let in_query = form_urlencoded::parse(query.as_bytes()).filter(move |(other, _)| other == name);
    in_path.into_iter().chain(in_query.map(|(_, value)| value))
}

pub fn hits(route: &Route) -> u64 {
    route.metrics.total(Outcome::Hit) + route.metrics.total(Outcome::Stale)
}
