//! Every metric, declared once with its help text.

use std::sync::Arc;
use std::time::Duration;

use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
};

/// How a request was answered: the value of `X-Cache`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Hit,
    Stale,
    Miss,
    Pass,
    Fallback,
    Refused,
}

/// Where a reply came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    Memory,
    Redis,
    Origin,
    /// Seawall made the reply itself.
    Proxy,
}

pub struct Metrics {
    registry: Registry,
    requests: IntCounterVec,
    latency: HistogramVec,
    pub origin_calls: IntCounter,
    pub origin_errors: IntCounterVec,
    pub origin_in_flight: IntGauge,
    pub origin_queued: IntGauge,
    pub breaker_open: IntGaugeVec,
    pub connections: IntGauge,
    pub rejected: IntCounterVec,
    pub waiters: IntGauge,
    pub lease_wait: Histogram,
    pub refreshes: IntCounterVec,
    pub refusals: IntCounterVec,
    pub hot_keys: IntGauge,
    pub bloom_ids: IntGaugeVec,
    pub warmed: IntCounterVec,
    pub redis_up: IntGauge,
    pub redis_errors: IntCounter,
    pub purges: IntCounter,
    pub purge_lag: Histogram,
    pub outbox: IntGauge,
    pub epochs: IntCounter,
    pub memory_bytes: IntGauge,
    pub memory_entries: IntGauge,
}

impl Metrics {
    pub fn new(_workers: usize) -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("seawall".into()), None)?;
        let r = &registry;
        let counter = |name, help| add(r, IntCounter::new(name, help));
        let counters = |name, help, labels| add(r, IntCounterVec::new(Opts::new(name, help), labels));
        let gauge = |name, help| add(r, IntGauge::new(name, help));
        let gauges = |name, help, labels| add(r, IntGaugeVec::new(Opts::new(name, help), labels));
        let seconds = |name, help| HistogramOpts::new(name, help).buckets(SECONDS.to_vec());
        let histogram = |name, help| add(r, Histogram::with_opts(seconds(name, help)));
        Ok(Self {
            requests: counters("requests_total", "Requests answered.", &["route", "outcome", "tier"])?,
            latency: add(
                r,
                HistogramVec::new(seconds("request_seconds", "Time until a reply's head."), &["route", "outcome"]),
            )?,
            origin_calls: counter("origin_calls_total", "Requests sent to an origin.")?,
            origin_errors: counters("origin_errors_total", "Origin calls that got no reply.", &["cause"])?,
            origin_in_flight: gauge("origin_in_flight", "Origin calls that await a reply's head.")?,
            origin_queued: gauge("origin_queued", "Origin calls that wait for a place under max_concurrency.")?,
            breaker_open: gauges("breaker_open", "1 while a circuit breaker is open.", &["circuit"])?,
            connections: gauge("connections", "Open client connections.")?,
            rejected: counters("rejected_total", "Requests and connections past a limit or malformed.", &["cause"])?,
            waiters: gauge("waiters", "Requests that wait for another request's fetch.")?,
            lease_wait: histogram("lease_wait_seconds", "Time spent waiting for another node's fetch.")?,
            refreshes: counters("refreshes_total", "Background refreshes.", &["result"])?,
            refusals: counters("guard_refusals_total", "Requests that a guard kept from the origin.", &["guard"])?,
            hot_keys: gauge("hot_keys", "Keys read faster than the hot threshold.")?,
            bloom_ids: gauges("bloom_ids", "Ids in a route's Bloom filter.", &["route"])?,
            warmed: counters("warmed_total", "URLs that a warm-up asked for.", &["result"])?,
            redis_up: gauge("redis_up", "1 while this node follows the purge log in Redis.")?,
            redis_errors: counter("redis_errors_total", "Redis commands that failed or timed out.")?,
            purges: counter("purges_total", "Writes and purges that this node published.")?,
            purge_lag: histogram("purge_lag_seconds", "Time until every live node had applied a purge.")?,
            outbox: gauge("outbox_records", "Purge records that wait for Redis to return.")?,
            epochs: counter("epochs_total", "Times that this node may have missed purge records.")?,
            memory_bytes: gauge("memory_bytes", "Bytes that the memory tier holds.")?,
            memory_entries: gauge("memory_entries", "Entries in the memory tier.")?,
            registry,
        })
    }

    /// The counters of one route. They carry on across reloads.
    pub fn route(&self, name: &str) -> Arc<RouteMetrics> {
        Arc::new(RouteMetrics { name: name.into(), requests: self.requests.clone(), latency: self.latency.clone() })
    }

    /// The Prometheus text format.
    pub fn render(&self) -> prometheus::Result<String> {
        prometheus::TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}

pub struct RouteMetrics {
    name: String,
    requests: IntCounterVec,
    latency: HistogramVec,
}

impl RouteMetrics {
    pub fn answered(&self, _worker: usize, outcome: Outcome, tier: Tier) {
        self.requests.with_label_values(&[&self.name, outcome.name(), tier.name()]).inc();
    }

    /// `weight` is how many requests this one stands for, where only a sample is timed.
    pub fn took(&self, _worker: usize, outcome: Outcome, time: Duration, weight: u64) {
        let latency = self.latency.with_label_values(&[&self.name, outcome.name()]);
        (0..weight).for_each(|_| latency.observe(time.as_secs_f64()));
    }
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Hit => "hit",
            Self::Stale => "stale",
            Self::Miss => "miss",
            Self::Pass => "pass",
            Self::Fallback => "fallback",
            Self::Refused => "refused",
        }
    }
}

impl Tier {
    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Redis => "redis",
            Self::Origin => "origin",
            Self::Proxy => "proxy",
        }
    }
}

fn add<C: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<C>) -> prometheus::Result<C> {
    let metric = metric?;
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}

const SECONDS: [f64; 14] = [0.0001, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 30.0];
