//! One call to an origin, from the breaker to the reply's head.

use std::net::IpAddr;
use std::pin::pin;
use std::time::Duration;

use http::header::{AUTHORIZATION, UPGRADE};
use http::{Request, Response, StatusCode};
use tokio::time::{Instant, timeout_at};

use super::breaker::Subject;
use super::download::{Afterwards, Download};
use super::error::{Cause, OriginError};
use super::exchange::{Exchange, Trace};
use super::gate::{Gate, Permit, Priority};
use super::upload::Upload;
use super::{Origin, forward};
use crate::body::{Body, StallTimer, Tether, is_endless, is_grpc, logs_in_connection};
use crate::clock::{FOREVER, duration};
use crate::config::OriginProtocol;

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

impl Call<'_> {
    pub(super) async fn make(
        &self,
        origin: &Origin,
        mut request: Request<Body>,
    ) -> Result<Response<Body>, OriginError> {
        let guarded = origin.settings.breaker && !self.long_poll;
        let subject = guarded.then(|| origin.breaker.subject(self.circuit, request.uri().path()));
        if subject.is_some_and(|subject| !origin.breaker.admits(subject)) {
            return Err(Cause::BreakerOpen.into());
        }
        let upload = match request.body() {
            Body::Whole(_) => None,
            _ => Upload::begin(&mut request, &origin.gate).await?,
        };
        let limit = if self.long_poll { duration(FOREVER) } else { self.timeout };
        let deadline = Instant::now() + limit;
        let (permit, queued) = self.enter(&origin.gate, deadline).await?;

        let via = origin.via.get(self.worker).or(origin.via.first()).cloned().ok_or(Cause::NoOrigin)?;
        forward::introduce(&mut request, self, via, origin.settings.host);
        let upgrade = request.headers().contains_key(UPGRADE);
        let logs_in = request.headers().get_all(AUTHORIZATION).iter().any(logs_in_connection);
        let tether = request.extensions_mut().remove::<Tether>();
        let mut exchange = Exchange {
            balancer: &origin.balancer,
            metrics: &origin.reporter.metrics,
            worker: self.worker,
            protocol: if upgrade || logs_in { OriginProtocol::Http1 } else { protocol_for(origin, &request) },
            upload: upload.as_ref(),
            timeout: limit,
            tethered: tether.as_ref().and_then(|tether| origin.balancer.reclaim(tether)),
            trace: Trace::default(),
        };
        let outcome = {
            let (head, permit) = (pin!(exchange.run(request)), permit);
            match &upload {
                None => timeout_at(deadline, head).await.ok(),
                Some(upload) => Box::pin(upload.accompany(head, permit, deadline, limit)).await,
            }
        };
        let (mut reply, link) = match outcome {
            Some(Ok(answered)) => answered,
            Some(Err(error)) => return Err(give_up(origin, &exchange, subject, error)),
            None => {
                let late = if exchange.trace.sent { Cause::Timeout } else { Cause::ConnectTimeout };
                // A call that spent most of its time in the queue gave the origin no fair chance.
                let fair = queued <= limit / 2;
                let late = OriginError::from(late).after_sending(exchange.trace.sent);
                let refused = upload.as_ref().is_some_and(|upload| upload.failure().is_some());
                return Err(if fair || refused { give_up(origin, &exchange, subject, late) } else { late });
            }
        };
        forward::accept(&mut reply, upgrade).map_err(|cause| give_up(origin, &exchange, subject, cause.into()))?;

        let pool = exchange.trace.pool.ok_or(Cause::NoOrigin)?;
        pool.backend.answered();
        match subject {
            Some(subject) if matches!(reply.status().as_u16(), 502..=504) => origin.breaker.failed(subject),
            Some(subject) => origin.breaker.succeeded(subject),
            None => {}
        }
        let upload = upload.filter(|_| reply.status().is_success()).inspect(|upload| upload.release());
        let afterwards = match tether {
            _ if !logs_in => Afterwards::Pool,
            Some(tether) if reply.status() == StatusCode::UNAUTHORIZED => Afterwards::Tether(tether),
            _ => Afterwards::Close,
        };
        let stall = StallTimer::new((!self.long_poll && !is_endless(reply.headers())).then_some(limit));
        Ok(reply.map(|body| {
            Download { body, link: Some(link), pool, afterwards, stall, upload, timeout: limit, first: None }
                .into_body()
        }))
    }

    /// A place under the cap, and the time spent in the queue for it.
    async fn enter<'g>(&self, gate: &'g Gate, deadline: Instant) -> Result<(Option<Permit<'g>>, Duration), Cause> {
        if self.long_poll {
            return Ok((None, Duration::ZERO));
        }
        if let Some(permit) = gate.try_enter(self.worker) {
            return Ok((Some(permit), Duration::ZERO));
        }
        let since = Instant::now();
        let waited = Box::pin(timeout_at(deadline, gate.enter(self.worker, self.priority))).await;
        let permit = waited.ok().filter(|_| Instant::now() < deadline).ok_or(Cause::QueueTimeout)??;
        Ok((Some(permit), since.elapsed()))
    }
}

fn protocol_for(origin: &Origin, request: &Request<Body>) -> OriginProtocol {
    match origin.settings.protocol {
        OriginProtocol::Auto if origin.all_clear_text && is_grpc(request.headers()) => OriginProtocol::Http2,
        configured => configured,
    }
}

/// Settles whose fault a failure was, and counts it against the circuit and the address if it was the origin's.
fn give_up(origin: &Origin, exchange: &Exchange, subject: Option<Subject>, error: OriginError) -> OriginError {
    let Exchange { trace, upload, protocol, .. } = exchange;
    let error = upload.and_then(|upload| upload.failure()).unwrap_or(error).after_sending(trace.sent);
    // Anyone can send gRPC to an origin that knows no HTTP/2.
    let wrong_guess = *protocol != origin.settings.protocol && trace.http2.is_some() && error.cause != Cause::Timeout;
    if error.blames_origin() && !wrong_guess {
        subject.into_iter().for_each(|subject| origin.breaker.failed(subject));
        trace.pool.iter().for_each(|pool| pool.backend.strike());
    }
    if error.cause == Cause::Timeout {
        // The connection itself may be dead, and would take every later call with it.
        trace.http2.iter().for_each(|link| link.retire());
    }
    error
}
