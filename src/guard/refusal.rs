//! Why a guard kept a request from the origin, and what the client is told.

use std::sync::Arc;
use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{Response, StatusCode};
use prometheus::IntCounter;

use super::canned::Canned;
use super::degrade;
use crate::body::{Body, text_reply};
use crate::telemetry::Metrics;

#[derive(Clone, Debug)]
pub struct Refusal(Cause);

#[derive(Clone, Debug)]
pub(super) enum Cause {
    Parameter(Arc<Canned>),
    UnknownId(Arc<Canned>),
    RateLimit(Duration),
    Degraded,
}

impl Refusal {
    pub fn reply(self) -> Response<Body> {
        let (status, line, wait) = match self.0 {
            Cause::Parameter(canned) | Cause::UnknownId(canned) => return canned.reply(),
            Cause::RateLimit(wait) => (StatusCode::TOO_MANY_REQUESTS, "Too many requests", wait),
            Cause::Degraded => (StatusCode::SERVICE_UNAVAILABLE, "Too busy: try again shortly", degrade::WINDOW),
        };
        let mut reply = text_reply(status, line);
        reply.headers_mut().insert(RETRY_AFTER, (wait.as_secs_f64().ceil() as u64).max(1).into());
        reply
    }

    /// A token for `Cache-Status`, and the metric's label.
    pub fn detail(&self) -> &'static str {
        DETAILS[self.0.index()]
    }

    /// Whether the route's fallback answers where there is no stale copy.
    pub fn wants_fallback(&self) -> bool {
        matches!(self.0, Cause::Degraded)
    }
}

impl Cause {
    fn index(&self) -> usize {
        match self {
            Self::Parameter(_) => 0,
            Self::UnknownId(_) => 1,
            Self::RateLimit(_) => 2,
            Self::Degraded => 3,
        }
    }
}

/// Makes every refusal, so that each is counted.
pub(super) struct Refusals([IntCounter; DETAILS.len()]);

impl Refusals {
    pub fn new(metrics: &Metrics) -> Self {
        Self(DETAILS.map(|guard| metrics.refusals.with_label_values(&[guard])))
    }

    pub fn count(&self, cause: Cause) -> Refusal {
        self.0[cause.index()].inc();
        Refusal(cause)
    }
}

const DETAILS: [&str; 4] = ["params", "bloom", "rate-limit", "degrade"];
