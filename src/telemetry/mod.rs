//! Metrics and logs.

mod metrics;

pub use self::metrics::{Metrics, Outcome, RouteMetrics, Tier};
