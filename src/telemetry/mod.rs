//! Metrics, logs and traces.

mod access;
mod exchange;
mod logs;
mod metrics;
mod observer;
mod outcome;
mod per_worker;
mod requests;
mod traces;

pub use self::access::AccessLog;
pub use self::exchange::{masked, without_user};
pub use self::logs::start_logs;
pub use self::metrics::Metrics;
pub use self::observer::{Observation, Observer};
pub use self::outcome::{Outcome, Tier};
pub use self::per_worker::PerWorker;
pub use self::requests::{LATENCY_BOUNDS, RouteMetrics, Totals};
