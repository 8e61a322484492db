//! A request that has to wait for something, and the replies that all such requests share.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use http::header::RETRY_AFTER;
use http::request::Parts;
use http::{Response, StatusCode};
use parking_lot::Mutex;

use super::Setup;
use super::decide::{Step, refused};
use super::label::{Label, Served};
use crate::body::Body;
use crate::fill::{Client, Order};
use crate::guard::{Probe, Refusal};
use crate::origin::OriginError;
use crate::route::Route;
use crate::server::{Later, client_address};
use crate::telemetry::{Outcome, Tier};

pub struct Visit {
    pub setup: Arc<Setup>,
    pub route: usize,
    pub client: Client,
    /// Set where the Bloom filter does not know the id, and has let this request through to find out.
    probe: Mutex<Option<Probe>>,
    started: Instant,
}

impl Visit {
    pub fn new(setup: Arc<Setup>, route: usize, client: Client, probe: Option<Probe>) -> Self {
        Self { setup, route, client, probe: probe.into(), started: Instant::now() }
    }

    /// Each step is boxed apart, so that none is as large as the largest.
    pub fn take(self, step: Step, request: Parts, body: Body) -> Later {
        match step {
            Step::Miss(want, found) => {
                let order = Arc::new(Order { request, want });
                Box::pin(async move { self.finish(self.miss(order, found).await) })
            }
            Step::Pass(forward, reason) => {
                Box::pin(async move { self.finish(self.pass(request, body, forward, &reason).await) })
            }
            Step::Recheck(want, marker) => {
                Box::pin(async move { self.finish(self.pass_marked(request, &want, &marker).await) })
            }
            Step::Write => Box::pin(async move { self.finish(self.write(request, body).await) }),
            Step::Purge => Box::pin(async move { self.finish(self.purge(&request).await) }),
        }
    }

    pub fn route(&self) -> &Route {
        &self.setup.routes.all()[self.route]
    }

    /// Behind any trusted proxies.
    pub fn client_address(&self, request: &Parts) -> Option<IpAddr> {
        Some(client_address(self.client.address?, &request.headers, &self.setup.config.server.trusted_proxies))
    }

    /// Asks the guards for a request that is about to call the origin itself.
    pub fn admit(&self, request: &Parts) -> Result<(), Refusal> {
        self.client_address(request).map_or(Ok(()), |address| self.setup.guards.admit(self.route(), address, request))
    }

    pub fn refused(&self, refusal: Refusal) -> Served {
        let fallback = refusal.wants_fallback().then(|| self.fallback(refusal.detail())).flatten();
        fallback.unwrap_or_else(|| refused(refusal.detail()).on(refusal.reply()))
    }

    /// For a read that the origin could not answer.
    pub fn fallback(&self, detail: &'static str) -> Option<Served> {
        Some(Label::new(Outcome::Fallback, Tier::Proxy).because(detail).on(self.setup.guards.fallback(self.route())?))
    }

    /// The fallback, where the origin's reply to a read says that it is unavailable.
    pub fn fallback_for(&self, status: StatusCode) -> Option<Served> {
        (502..=504).contains(&status.as_u16()).then(|| self.fallback("origin-error")).flatten()
    }

    pub fn failed(&self, error: &OriginError, label: Label) -> Served {
        let text = error.status().canonical_reason().unwrap_or_default();
        let mut served = label.because(error.detail()).on_text(error.status(), text);
        served.reply.headers_mut().extend(error.retry_after().map(|wait| (RETRY_AFTER, wait.as_secs().max(1).into())));
        served
    }

    /// Teaches the Bloom filter what a probe found.
    pub fn confirm(&self, status: StatusCode) {
        if let Some(probe) = self.probe.lock().take() {
            self.setup.guards.confirm(probe, status);
        }
    }

    fn finish(&self, served: Served) -> Response<Body> {
        if self.client.address.is_some() {
            let metrics = &self.route().metrics;
            metrics.answered(self.client.worker, served.outcome, served.tier);
            metrics.took(self.client.worker, served.outcome, self.started.elapsed(), 1);
        }
        served.reply
    }
}
