//! Every metric, declared once with its help text.

use std::cell::RefCell;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus::core::Collector;
use prometheus::proto::MetricFamily;
use prometheus::{Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry};
use tokio::runtime::Handle;

use super::per_worker::PerWorker;
use super::requests::{LATENCY_BOUNDS, Requests, RouteMetrics, Totals};

pub struct Metrics {
    registry: Registry,
    names: Vec<String>,
    requests: Requests,
    runtimes: Mutex<Vec<Handle>>,
    tasks: IntGauge,
    pub origin_calls: PerWorker<IntCounter>,
    pub origin_errors: IntCounterVec,
    pub origin_in_flight: PerWorker<IntGauge>,
    pub origin_queued: IntGauge,
    pub breaker_open: IntGaugeVec,
    pub connections: PerWorker<IntGauge>,
    pub rejected: IntCounterVec,
    pub waiters: PerWorker<IntGauge>,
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
    pub reload_failed: IntGauge,
    pub access_log_dropped: IntCounter,
}

impl Metrics {
    pub fn new(workers: usize) -> prometheus::Result<Self> {
        let all = Declared { registry: Registry::new_custom(Some("seawall".into()), None)?, names: RefCell::default() };
        let counter = |name, help| all.add(IntCounter::new(name, help));
        let counters = |name, help, labels| all.add(IntCounterVec::new(Opts::new(name, help), labels));
        let gauge = |name, help| all.add(IntGauge::new(name, help));
        let gauges = |name, help, labels| all.add(IntGaugeVec::new(Opts::new(name, help), labels));
        let summed_counter = |name, help| all.add(PerWorker::new(workers, || IntCounter::new(name, help)));
        let summed_gauge = |name, help| all.add(PerWorker::new(workers, || IntGauge::new(name, help)));
        let seconds = |name, help| HistogramOpts::new(name, help).buckets(LATENCY_BOUNDS.to_vec());
        let histogram = |name, help| all.add(Histogram::with_opts(seconds(name, help)));

        let build = gauges("build_info", "Always 1; the label is the running version.", &["version"])?;
        build.with_label_values(&[env!("CARGO_PKG_VERSION")]).set(1);
        Ok(Self {
            requests: all.add(Requests::new(workers))?,
            runtimes: Mutex::default(),
            tasks: gauge("tasks", "Asynchronous tasks alive in this node.")?,
            origin_calls: summed_counter("origin_calls_total", "Requests sent to an origin.")?,
            origin_errors: counters("origin_errors_total", "Origin calls that got no reply.", &["cause"])?,
            origin_in_flight: summed_gauge("origin_in_flight", "Origin calls that await a reply's head.")?,
            origin_queued: gauge("origin_queued", "Origin calls that wait for a place under max_concurrency.")?,
            breaker_open: gauges("breaker_open", "1 while a circuit breaker is open.", &["circuit"])?,
            connections: summed_gauge("connections", "Open client connections.")?,
            rejected: counters("rejected_total", "Requests and connections past a limit or malformed.", &["cause"])?,
            waiters: summed_gauge("waiters", "Requests that wait for another request's fetch.")?,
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
            reload_failed: gauge("reload_failed", "1 while the latest reload was refused and older settings apply.")?,
            access_log_dropped: counter("access_log_dropped_total", "Access log lines that could not be written.")?,
            names: all.names.into_inner(),
            registry: all.registry,
        })
    }

    /// The counters of one route. They carry on across reloads.
    pub fn route(&self, name: &str) -> Arc<RouteMetrics> {
        self.requests.route(name)
    }

    /// The counters of every route, by name.
    pub fn routes(&self) -> Vec<Arc<RouteMetrics>> {
        self.requests.routes()
    }

    /// The requests of all routes together.
    pub fn totals(&self) -> Totals {
        Totals::of(&self.routes())
    }

    /// Every metric's full name, including those that have no sample yet.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The runtimes whose tasks are counted, each named once.
    pub fn watch_runtimes(&self, runtimes: Vec<Handle>) {
        *self.runtimes.lock() = runtimes;
    }

    pub fn gather(&self) -> Vec<MetricFamily> {
        self.tasks.set(self.runtimes.lock().iter().map(|runtime| runtime.metrics().num_alive_tasks() as i64).sum());
        self.registry.gather()
    }

    /// The Prometheus text format.
    pub fn render(&self) -> prometheus::Result<String> {
        prometheus::TextEncoder::new().encode_to_string(&self.gather())
    }
}

struct Declared {
    registry: Registry,
    names: RefCell<Vec<String>>,
}

impl Declared {
    fn add<C: Collector + Clone + 'static>(&self, metric: prometheus::Result<C>) -> prometheus::Result<C> {
        let metric = metric?;
        self.registry.register(Box::new(metric.clone()))?;
        self.names.borrow_mut().extend(metric.desc().iter().map(|desc| format!("seawall_{}", desc.fq_name)));
        Ok(metric)
    }
}
