//! Requests and their latency by route, counted by each worker alone and summed when read.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use prometheus::core::{Collector, Desc};
use prometheus::proto::{Bucket, Histogram, LabelPair, Metric, MetricFamily, MetricType};

use super::per_worker::counter_sample;
use super::{Outcome, Tier};

pub struct RouteMetrics {
    name: String,
    /// A worker's kilobyte of counters is allocated when it first serves the route.
    workers: Box<[OnceLock<Box<Cells>>]>,
}

#[derive(Default)]
#[repr(align(128))]
struct Cells([Row<AtomicU64>; Outcome::ALL.len()]);

/// The counts of one outcome.
#[derive(Clone, Copy, Debug, Default)]
struct Row<N> {
    tiers: [N; Tier::ALL.len()],
    buckets: [N; BUCKETS],
    micros: N,
}

impl RouteMetrics {
    pub fn name(&self) -> &str {
        &self.name
    }

    #[inline]
    pub fn answered(&self, worker: usize, outcome: Outcome, tier: Tier) {
        self.row(worker, outcome).tiers[tier as usize].fetch_add(1, Relaxed);
    }

    /// `weight` is how many requests this one stands for, where only a sample is timed.
    pub fn took(&self, worker: usize, outcome: Outcome, time: Duration, weight: u64) {
        let (row, seconds) = (self.row(worker, outcome), time.as_secs_f64());
        row.buckets[LATENCY_BOUNDS.partition_point(|&bound| bound < seconds)].fetch_add(weight, Relaxed);
        row.micros.fetch_add((seconds * 1e6 * weight as f64).round() as u64, Relaxed);
    }

    pub fn total(&self, outcome: Outcome) -> u64 {
        self.totals().count(outcome)
    }

    pub fn totals(&self) -> Totals {
        let mut totals = Totals::default();
        totals.add(self);
        totals
    }

    #[inline]
    fn row(&self, worker: usize, outcome: Outcome) -> &Row<AtomicU64> {
        let cells = self.workers.get(worker).unwrap_or(&self.workers[0]);
        &cells.get_or_init(Box::default).0[outcome as usize]
    }
}

/// Counts since the node started.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals([Row<u64>; Outcome::ALL.len()]);

impl Totals {
    pub(super) fn of(routes: &[Arc<RouteMetrics>]) -> Self {
        let mut totals = Self::default();
        routes.iter().for_each(|route| totals.add(route));
        totals
    }

    pub fn requests(&self) -> u64 {
        Outcome::ALL.iter().map(|&outcome| self.count(outcome)).sum()
    }

    pub fn count(&self, outcome: Outcome) -> u64 {
        self.0[outcome as usize].tiers.iter().sum()
    }

    /// Requests between each of `LATENCY_BOUNDS` and the one before, and last those beyond them all.
    pub fn latency(&self, outcome: Outcome) -> [u64; BUCKETS] {
        self.0[outcome as usize].buckets
    }

    fn add(&mut self, route: &RouteMetrics) {
        for cells in route.workers.iter().filter_map(OnceLock::get) {
            for (sum, row) in self.0.iter_mut().zip(&cells.0) {
                let sums = sum.tiers.iter_mut().chain(&mut sum.buckets).chain([&mut sum.micros]);
                let counts = row.tiers.iter().chain(&row.buckets).chain([&row.micros]);
                sums.zip(counts).for_each(|(sum, count)| *sum = sum.wrapping_add(count.load(Relaxed)));
            }
        }
    }
}

/// Every route's counters, as one Prometheus collector.
#[derive(Clone)]
pub(super) struct Requests {
    workers: usize,
    routes: Arc<Mutex<BTreeMap<String, Arc<RouteMetrics>>>>,
    count: Desc,
    latency: Desc,
}

impl Requests {
    pub fn new(workers: usize) -> prometheus::Result<Self> {
        let desc = |name: &str, help: &str| Desc::new(name.into(), help.into(), Vec::new(), HashMap::new());
        Ok(Self {
            workers: workers.max(1),
            routes: Arc::default(),
            count: desc("requests_total", "Requests answered.")?,
            latency: desc("request_seconds", "Time until a reply's head.")?,
        })
    }

    pub fn route(&self, name: &str) -> Arc<RouteMetrics> {
        let mut routes = self.routes.lock();
        if let Some(route) = routes.get(name) {
            return route.clone();
        }
        if routes.len().is_multiple_of(FORGET_UNUSED_EVERY) {
            routes.retain(|_, route| Arc::strong_count(route) > 1);
        }
        let workers = (0..self.workers).map(|_| OnceLock::new()).collect();
        routes.entry(name.into()).or_insert(Arc::new(RouteMetrics { name: name.into(), workers })).clone()
    }

    pub fn routes(&self) -> Vec<Arc<RouteMetrics>> {
        self.routes.lock().values().cloned().collect()
    }
}

impl Collector for Requests {
    fn desc(&self) -> Vec<&Desc> {
        vec![&self.count, &self.latency]
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let (mut counts, mut latencies) = (Vec::new(), Vec::new());
        for route in self.routes() {
            for (outcome, row) in Outcome::ALL.into_iter().zip(route.totals().0) {
                let (outcome, route) = (("outcome", outcome.name()), ("route", route.name()));
                for (tier, count) in Tier::ALL.into_iter().zip(row.tiers).filter(|(_, count)| *count > 0) {
                    counts.push(labelled(counter_sample(count), &[outcome, route, ("tier", tier.name())]));
                }
                if row.buckets != [0; BUCKETS] {
                    latencies.push(labelled(histogram_sample(&row), &[outcome, route]));
                }
            }
        }
        vec![family(&self.count, MetricType::COUNTER, counts), family(&self.latency, MetricType::HISTOGRAM, latencies)]
    }
}

fn histogram_sample(row: &Row<u64>) -> Metric {
    let buckets = LATENCY_BOUNDS.into_iter().zip(row.buckets).scan(0, |below, (bound, count)| {
        *below += count;
        let mut bucket = Bucket::default();
        bucket.set_upper_bound(bound);
        bucket.set_cumulative_count(*below);
        Some(bucket)
    });
    let (mut histogram, mut sample) = (Histogram::default(), Metric::default());
    histogram.set_bucket(buckets.collect());
    histogram.set_sample_count(row.buckets.iter().sum());
    histogram.set_sample_sum(row.micros as f64 / 1e6);
    sample.set_histogram(histogram);
    sample
}

fn labelled(mut sample: Metric, labels: &[(&str, &str)]) -> Metric {
    let pairs = labels.iter().map(|&(name, value)| {
        let mut pair = LabelPair::default();
        pair.set_name(name.into());
        pair.set_value(value.into());
        pair
    });
    sample.set_label(pairs.collect());
    sample
}

fn family(desc: &Desc, kind: MetricType, samples: Vec<Metric>) -> MetricFamily {
    let mut family = MetricFamily::default();
    family.set_name(desc.fq_name.clone());
    family.set_help(desc.help.clone());
    family.set_field_type(kind);
    family.set_metric(samples);
    family
}

/// In seconds.
pub const LATENCY_BOUNDS: [f64; 14] =
    [0.0001, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 30.0];
const BUCKETS: usize = LATENCY_BOUNDS.len() + 1;

/// Routes that a reload removed keep their series, so that sums never fall, until this many names have piled up.
const FORGET_UNUSED_EVERY: usize = 4096;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::telemetry::Metrics;

    #[test]
    fn counts_are_summed_over_workers_and_outlive_a_reload() {
        let metrics = Metrics::new(4).unwrap();
        for worker in 0..5 {
            metrics.route("/a").answered(worker, Outcome::Hit, Tier::Memory);
            metrics.origin_calls.on(worker).inc();
        }
        metrics.route("/b").answered(1, Outcome::Miss, Tier::Origin);
        metrics.waiters.on(3).add(3);
        metrics.waiters.dec();

        assert_eq!((metrics.totals().requests(), metrics.route("/b").totals().count(Outcome::Miss)), (6, 1));
        let text = metrics.render().unwrap();
        assert!(text.contains("seawall_requests_total{outcome=\"hit\",route=\"/a\",tier=\"memory\"} 5\n"), "{text}");
        assert!(text.contains("seawall_origin_calls_total 5\n") && text.contains("seawall_waiters 2\n"), "{text}");
    }

    #[test]
    fn a_weighted_sample_renders_as_that_many_observations_would() {
        let (metrics, registry) = (Metrics::new(2).unwrap(), prometheus::Registry::new());
        let options = prometheus::HistogramOpts::new("seawall_request_seconds", "h").buckets(LATENCY_BOUNDS.to_vec());
        let reference = prometheus::HistogramVec::new(options, &["outcome", "route"]).unwrap();
        registry.register(Box::new(reference.clone())).unwrap();
        for (worker, millis, weight) in [(0, 0, 16), (1, 250, 1), (0, 375, 2), (1, 31_000, 3)] {
            let time = Duration::from_millis(millis);
            metrics.route("/a").took(worker, Outcome::Miss, time, weight);
            (0..weight).for_each(|_| reference.with_label_values(&["miss", "/a"]).observe(time.as_secs_f64()));
        }
        let expected = prometheus::TextEncoder::new().encode_to_string(&registry.gather()).unwrap();
        assert!(metrics.render().unwrap().contains(expected.split_once('\n').unwrap().1));
    }

    #[test]
    fn removed_routes_do_not_pile_up() {
        let metrics = Metrics::new(1).unwrap();
        let kept = metrics.route("/kept");
        (0..3 * FORGET_UNUSED_EVERY).for_each(|n| drop(metrics.route(&n.to_string())));
        assert!(metrics.routes().len() <= FORGET_UNUSED_EVERY);
        assert!(Arc::ptr_eq(&kept, &metrics.route("/kept")));
    }
}
