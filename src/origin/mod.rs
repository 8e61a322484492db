//! The client side, with its cap and breaker.
//!
//! A `call` passes the `breaker` and the `gate`. Its `exchange` asks the `balancer` for an address and that address's
//! `pool` for a connection. `forward` adjusts both heads; `upload` and `download` carry the bodies.

mod balancer;
mod breaker;
mod call;
mod circuit;
mod dial;
mod download;
mod error;
mod exchange;
mod forward;
mod gate;
mod hangup;
mod http1;
mod http2;
mod pool;
mod report;
mod upkeep;
mod upload;

use std::sync::{Arc, OnceLock};

use http::{HeaderValue, Request, Response};
use tokio_util::task::AbortOnDropHandle;

use self::balancer::Balancer;
pub use self::balancer::Resolver;
use self::breaker::Breaker;
pub use self::call::Call;
use self::dial::Target;
pub use self::error::OriginError;
use self::gate::Gate;
pub use self::gate::Priority;
use self::report::Reporter;
use crate::body::Body;
use crate::config::OriginSettings;
use crate::telemetry::Metrics;

pub struct Origin {
    settings: OriginSettings,
    /// For the log.
    name: String,
    all_clear_text: bool,
    /// One for each worker, since cloning a value writes to its count.
    via: Vec<HeaderValue>,
    breaker: Arc<Breaker>,
    gate: Gate,
    balancer: Arc<Balancer>,
    reporter: Arc<Reporter>,
    /// Started by the first call, so that an origin can be made without a runtime.
    upkeep: OnceLock<AbortOnDropHandle<()>>,
}

impl Origin {
    pub fn new(settings: &OriginSettings, workers: usize, via: &str, metrics: Arc<Metrics>) -> anyhow::Result<Self> {
        Self::with_resolver(settings, workers, via, metrics, balancer::system_resolver())
    }

    pub fn with_resolver(
        settings: &OriginSettings,
        workers: usize,
        via: &str,
        metrics: Arc<Metrics>,
        resolver: Resolver,
    ) -> anyhow::Result<Self> {
        let targets = Target::all(settings)?;
        let reporter = Arc::new(Reporter::new(metrics.clone()));
        Ok(Self {
            settings: settings.clone(),
            name: targets.iter().map(|target| target.url.authority.as_str()).collect::<Vec<_>>().join(", "),
            all_clear_text: targets.iter().all(|target| !target.url.tls),
            via: (0..workers.max(1)).map(|_| format!("1.1 {via}").try_into()).collect::<Result<_, _>>()?,
            breaker: Arc::new(Breaker::new(metrics.clone())),
            gate: Gate::new(settings.max_concurrency, settings.max_queue, metrics),
            balancer: Arc::new(Balancer::new(targets, workers, resolver, reporter.clone())),
            reporter,
            upkeep: OnceLock::new(),
        })
    }

    pub fn settings(&self) -> &OriginSettings {
        &self.settings
    }

    /// Each circuit with recent failures, and whether it is open.
    pub fn breakers(&self) -> Vec<(String, bool)> {
        self.breaker.states()
    }

    /// `request` has an origin-form URI. The reply's header values and body pieces are slices of a read buffer.
    pub async fn send(&self, request: Request<Body>, call: Call<'_>) -> Result<Response<Body>, OriginError> {
        self.upkeep.get_or_init(|| upkeep::start(self.balancer.clone(), self.breaker.clone()));
        let outcome = call.make(self, request).await;
        outcome.inspect_err(|error| self.reporter.failure(error.detail(), &self.name, error))
    }
}
