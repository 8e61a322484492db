//! Counts every failed call, and logs each kind of failure at most once a second.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::telemetry::Metrics;

pub struct Reporter {
    pub metrics: Arc<Metrics>,
    /// By cause: when it was last logged, and how often it has happened since.
    logged: Mutex<HashMap<&'static str, (Option<Instant>, u64)>>,
}

impl Reporter {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self { metrics, logged: Mutex::default() }
    }

    /// The request is left out of the log: its path and query may hold secrets.
    pub fn failure(&self, cause: &'static str, origin: &str, error: &dyn Display) {
        self.metrics.origin_errors.with_label_values(&[cause]).inc();
        if let Some(times) = self.due(cause) {
            tracing::warn!(cause, origin, %error, times, "origin call failed");
        }
    }

    fn due(&self, cause: &'static str) -> Option<u64> {
        let mut logged = self.logged.lock();
        let (last, times) = logged.entry(cause).or_default();
        *times += 1;
        last.is_none_or(|last| last.elapsed() >= LOG_EVERY).then(|| {
            *last = Some(Instant::now());
            std::mem::take(times)
        })
    }
}

const LOG_EVERY: Duration = Duration::from_secs(1);
