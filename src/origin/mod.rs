//! The client side, with its cap and breaker.
//!
//! A call passes the `breaker` and the `gate`. Its `exchange` asks the `balancer` for an address and that address's
//! `pool` for a connection. `forward` adjusts both heads; `upload` and `download` carry the bodies.

mod balancer;
mod breaker;
mod circuit;
mod dial;
mod download;
mod error;
mod exchange;
mod forward;
mod gate;
mod http1;
mod http2;
mod pool;
mod report;
mod upkeep;
mod upload;

use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::header::UPGRADE;
use http::{HeaderValue, Request, Response};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use self::balancer::Balancer;
pub use self::balancer::Resolver;
use self::breaker::{Breaker, Subject};
use self::dial::Target;
use self::download::Download;
use self::error::Cause;
pub use self::error::OriginError;
use self::exchange::{Exchange, Trace};
pub use self::gate::Priority;
use self::gate::{Gate, Permit};
use self::report::Reporter;
use self::upload::{Stage, Upload};
use crate::body::{Body, StallTimer, is_endless, is_grpc};
use crate::clock::{FOREVER, duration};
use crate::config::{OriginProtocol, OriginSettings};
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

#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub client: Option<IpAddr>,
    pub tls: bool,
    pub worker: usize,
    pub timeout: Duration,
    pub priority: Priority,
    /// Exempt from the time-outs, the cap and the breaker.
    pub long_poll: bool,
    pub circuit: &'a str,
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

    /// Each circuit with recent failures, and whether it is open.
    pub fn breakers(&self) -> Vec<(String, bool)> {
        self.breaker.states()
    }

    /// `request` has an origin-form URI. The reply's header values and body pieces are slices of a read buffer.
    pub async fn send(&self, request: Request<Body>, call: Call<'_>) -> Result<Response<Body>, OriginError> {
        self.upkeep.get_or_init(|| upkeep::start(self.balancer.clone(), self.breaker.clone()));
        let outcome = self.call(request, &call).await;
        outcome.inspect_err(|error| self.reporter.failure(error.detail(), &self.name, error))
    }

    async fn call(&self, mut request: Request<Body>, call: &Call<'_>) -> Result<Response<Body>, OriginError> {
        let guarded = self.settings.breaker && !call.long_poll;
        let subject = guarded.then(|| self.breaker.subject(call.circuit, request.uri().path()));
        if subject.is_some_and(|subject| !self.breaker.admits(subject)) {
            return Err(Cause::BreakerOpen.into());
        }
        let upload = match request.body() {
            Body::Whole(_) => None,
            _ => Upload::begin(&mut request).await?,
        };
        let limit = if call.long_poll { duration(FOREVER) } else { call.timeout };
        let deadline = Instant::now() + limit;
        let (mut permit, queued) = self.enter(call, deadline).await?;

        let upgrade = request.headers().contains_key(UPGRADE);
        let protocol = self.protocol_for(&request, upgrade);
        let via = self.via.get(call.worker).or(self.via.first()).cloned().ok_or(Cause::NoOrigin)?;
        forward::introduce(&mut request, call, via, self.settings.host);
        let mut exchange = Exchange {
            balancer: &self.balancer,
            metrics: &self.reporter.metrics,
            worker: call.worker,
            protocol,
            upload: upload.as_ref(),
            timeout: limit,
            trace: Trace::default(),
        };
        let outcome = {
            let head = pin!(exchange.run(request));
            match &upload {
                None => timeout_at(deadline, head).await.ok(),
                Some(upload) => Box::pin(while_uploading(head, upload, &mut permit, deadline, limit)).await,
            }
        };
        drop(permit);

        let trace = exchange.trace;
        let outcome = outcome.unwrap_or_else(|| Err(if trace.sent { Cause::Timeout } else { Cause::ConnectTimeout }.into()));
        let outcome = outcome.and_then(|(mut reply, link)| Ok((forward::accept(&mut reply, upgrade)?, reply, link)));
        let (_, reply, link) = outcome.map_err(|error| {
            let error = upload.as_ref().and_then(|upload| upload.failure()).unwrap_or(error).after_sending(trace.sent);
            // Anyone can send gRPC to an origin that knows no HTTP/2.
            let wrong_guess = protocol != self.settings.protocol && trace.http2.is_some();
            // A call that spent most of its time in the queue gave the origin no fair chance.
            let cut_short = matches!(error.cause, Cause::Timeout | Cause::ConnectTimeout) && queued > limit / 2;
            if error.blames_origin() && !wrong_guess && !cut_short {
                self.blame(&error, &trace, subject);
            }
            error
        })?;
        let pool = trace.pool.ok_or(Cause::NoOrigin)?;
        pool.backend.answered();
        match subject {
            Some(subject) if matches!(reply.status().as_u16(), 502..=504) => self.breaker.failed(subject),
            Some(subject) => self.breaker.succeeded(subject),
            None => {}
        }
        let upload_grace = upload.filter(|_| reply.status().is_success()).map(|upload| upload.release()).map(|()| limit);
        let stall = StallTimer::new((!is_endless(reply.headers())).then_some(limit));
        Ok(reply.map(|body| Download { body, link: Some(link), pool, stall, upload_grace, first: None }.into_body()))
    }

    /// A place under the cap, and the time spent in the queue for it.
    async fn enter(&self, call: &Call<'_>, deadline: Instant) -> Result<(Option<Permit<'_>>, Duration), Cause> {
        if call.long_poll {
            return Ok((None, Duration::ZERO));
        }
        if let Some(permit) = self.gate.try_enter() {
            return Ok((Some(permit), Duration::ZERO));
        }
        let since = Instant::now();
        let waited = Box::pin(timeout_at(deadline, self.gate.enter(call.priority))).await;
        let permit = waited.ok().filter(|_| Instant::now() < deadline).ok_or(Cause::QueueTimeout)??;
        Ok((Some(permit), since.elapsed()))
    }

    fn protocol_for(&self, request: &Request<Body>, upgrade: bool) -> OriginProtocol {
        match self.settings.protocol {
            _ if upgrade => OriginProtocol::Http1,
            OriginProtocol::Auto if self.all_clear_text && is_grpc(request.headers()) => OriginProtocol::Http2,
            configured => configured,
        }
    }

    fn blame(&self, error: &OriginError, trace: &Trace, subject: Option<Subject>) {
        subject.into_iter().for_each(|subject| self.breaker.failed(subject));
        trace.pool.iter().for_each(|pool| pool.backend.strike());
        if error.cause == Cause::Timeout {
            // The connection itself may be dead, and would take every later call with it.
            trace.http2.iter().for_each(|link| link.retire());
        }
    }
}

/// Awaits the reply's head. The time-out runs only while the origin is the one that we wait for.
async fn while_uploading<F: Future>(
    mut head: Pin<&mut F>,
    upload: &Upload,
    permit: &mut Option<Permit<'_>>,
    mut deadline: Instant,
    limit: Duration,
) -> Option<F::Output> {
    while Instant::now() < deadline {
        if let Ok(outcome) = timeout(UPLOAD_LOOK, head.as_mut()).await {
            return Some(outcome);
        }
        let stage = upload.look();
        if stage != Stage::AwaitingOrigin {
            deadline = Instant::now() + limit;
        }
        match (stage, permit.as_mut()) {
            (Stage::AwaitingClient, Some(permit)) => permit.step_out(),
            (Stage::Sent, permit) => {
                permit.into_iter().for_each(Permit::step_in);
                break;
            }
            _ => {}
        }
    }
    timeout_at(deadline, head).await.ok()
}

const UPLOAD_LOOK: Duration = Duration::from_millis(100);
