//! A counter or gauge that each worker keeps a copy of, so that cores share no cache line.

use std::ops::Deref;
use std::sync::Arc;

use prometheus::core::{Collector, Desc};
use prometheus::proto::{Counter, Gauge, Metric, MetricFamily};
use prometheus::{IntCounter, IntGauge};

/// Used directly it is the first worker's copy. Each copy is an allocation of its own, larger than a cache line.
#[derive(Clone)]
pub struct PerWorker<M> {
    first: M,
    others: Arc<[M]>,
}

impl<M> PerWorker<M> {
    pub(super) fn new(workers: usize, make: impl Fn() -> prometheus::Result<M>) -> prometheus::Result<Self> {
        Ok(Self { first: make()?, others: (1..workers).map(|_| make()).collect::<Result<_, _>>()? })
    }

    pub fn on(&self, worker: usize) -> &M {
        self.others.get(worker.wrapping_sub(1)).unwrap_or(&self.first)
    }

    fn collect_as(&self, sum: Metric) -> Vec<MetricFamily>
    where
        M: Collector,
    {
        let mut families = self.first.collect();
        families.iter_mut().for_each(|family| family.set_metric(vec![sum.clone()]));
        families
    }
}

impl PerWorker<IntCounter> {
    /// The sum over all workers.
    pub fn get(&self) -> u64 {
        self.others.iter().chain([&self.first]).map(IntCounter::get).sum()
    }
}

impl PerWorker<IntGauge> {
    /// The sum over all workers.
    pub fn get(&self) -> i64 {
        self.others.iter().chain([&self.first]).map(IntGauge::get).sum()
    }
}

impl<M> Deref for PerWorker<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.first
    }
}

impl Collector for PerWorker<IntCounter> {
    fn desc(&self) -> Vec<&Desc> {
        self.first.desc()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        self.collect_as(counter_sample(self.get()))
    }
}

impl Collector for PerWorker<IntGauge> {
    fn desc(&self) -> Vec<&Desc> {
        self.first.desc()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let mut gauge = Gauge::default();
        gauge.set_value(self.get() as f64);
        self.collect_as(Metric::from_gauge(gauge))
    }
}

pub(super) fn counter_sample(count: u64) -> Metric {
    let (mut counter, mut sample) = (Counter::default(), Metric::default());
    counter.set_value(count as f64);
    sample.set_counter(counter);
    sample
}
