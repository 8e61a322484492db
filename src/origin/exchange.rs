//! Takes one request to an address that answers, trying again only where that is safe.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::header::HOST;
use http::{Request, Response};
use hyper::body::Incoming;
use tokio::time::timeout;

use super::balancer::Balancer;
use super::error::{Cause, OriginError};
use super::forward;
use super::http1::Http1;
use super::http2::{Http2, was_turned_down};
use super::pool::{Link, Pool};
use super::upload::Upload;
use crate::body::Body;
use crate::config::OriginProtocol;
use crate::telemetry::Metrics;

pub struct Exchange<'a> {
    pub balancer: &'a Balancer,
    pub metrics: &'a Metrics,
    pub worker: usize,
    pub protocol: OriginProtocol,
    pub upload: Option<&'a Arc<Upload>>,
    pub timeout: Duration,
    /// The connection on which this client's login began.
    pub tethered: Option<(Arc<Pool>, Http1)>,
    pub trace: Trace,
}

/// How far an exchange has come. It outlives one that is cut short.
#[derive(Default)]
pub struct Trace {
    pub pool: Option<Arc<Pool>>,
    pub http2: Option<Arc<Http2>>,
    pub sent: bool,
}

impl Exchange<'_> {
    /// On success `trace.pool` is where the link came from.
    pub async fn run(&mut self, mut request: Request<Body>) -> Result<(Response<Incoming>, Link), OriginError> {
        let had_host = request.headers().contains_key(HOST);
        let (mut repeated, mut turned_down) = (false, 0);
        loop {
            let pooled = self.pick(repeated);
            let reused = pooled.is_some();
            let mut link = match pooled {
                Some(link) => link,
                None => Box::pin(self.connect()).await?,
            };
            // The origin may close a kept connection just as we use it, and an HTTP/2 one at any time.
            let may_repeat = reused && request.method().is_idempotent();
            let spare = if may_repeat || matches!(link, Link::Http2(_)) { spare_copy(&request) } else { None };
            self.prepare(&mut request, &link)?;
            let sent = match &mut link {
                Link::Http1(link) => link.send(request).await,
                Link::Http2(link) => Box::pin(link.send(request)).await,
            };
            let mut failure = match sent {
                Ok(reply) => return Ok((reply, link)),
                Err(failure) => failure,
            };
            let unsent = failure.take_message().map(|unsent| forward::take_back(unsent, had_host));
            let untouched = unsent.is_some() || was_turned_down(failure.error());
            self.trace.sent = repeated || !untouched;
            let again =
                if untouched { turned_down < MAX_TURNED_DOWN } else { may_repeat && !failure.error().is_parse() };
            request = unsent.or(spare).filter(|_| again).ok_or_else(|| OriginError::from_hyper(failure.error()))?;
            turned_down += 1;
            repeated |= !untouched;
            self.trace.http2.take().inspect(|link| link.retire());
        }
    }

    /// Chooses an address, and takes a kept connection to it unless one has just failed us.
    fn pick(&mut self, fresh: bool) -> Option<Link> {
        if let Some((pool, link)) = self.tethered.take() {
            self.trace.pool = Some(pool);
            return Some(Link::Http1(link));
        }
        self.trace.pool = self.balancer.pick(self.worker, &[]);
        self.trace.pool.as_ref().filter(|_| !fresh)?.take(self.protocol)
    }

    /// Gives the request the form that this link needs.
    fn prepare(&mut self, request: &mut Request<Body>, link: &Link) -> Result<(), Cause> {
        let target = &self.trace.pool.as_ref().ok_or(Cause::NoOrigin)?.backend.target;
        if let Link::Http2(link) = link {
            forward::for_http2(request, target);
            self.upload.inspect(|upload| upload.release());
            self.trace.http2 = Some(link.clone());
        } else {
            forward::for_http1(request, target);
            self.upload.inspect(|upload| upload.await_continue(request));
        }
        self.trace.sent = true;
        self.metrics.origin_calls.on(self.worker).inc();
        Ok(())
    }

    /// Tries each address once, from the one already picked. When all have failed, asks DNS for new ones.
    async fn connect(&mut self) -> Result<Link, OriginError> {
        let mut tried = Vec::<SocketAddr>::new();
        let (mut failure, mut asked_dns) = (OriginError::from(Cause::NoOrigin), false);
        loop {
            let Some(pool) = self.trace.pool.take().or_else(|| self.balancer.pick(self.worker, &tried)) else {
                if std::mem::replace(&mut asked_dns, true) {
                    return Err(failure);
                }
                self.balancer.resolve().await?;
                continue;
            };
            tried.push(pool.backend.address);
            let others_left = tried.len() < self.balancer.addresses();
            let limit = if others_left { (self.timeout / 2).min(CONNECT_OR_MOVE_ON) } else { CONNECT_TIMEOUT };
            self.trace.pool = Some(pool.clone());
            failure = match timeout(limit, pool.connect(self.protocol)).await {
                Ok(Ok(link)) => return Ok(link),
                Ok(Err(error)) if !error.blames_origin() => return Err(error),
                Ok(Err(error)) => error,
                Err(_) => Cause::ConnectTimeout.into(),
            };
            if others_left && !pool.backend.is_set_aside() {
                tracing::info!(address = %pool.backend.address, error = %failure, "origin address set aside");
            }
            pool.backend.set_aside();
            self.trace.pool = None;
        }
    }
}

/// None where the body streams, since we do not keep what has passed.
fn spare_copy(request: &Request<Body>) -> Option<Request<Body>> {
    let Body::Whole(body) = request.body() else { return None };
    let mut spare = Request::new(Body::Whole(body.clone()));
    *spare.method_mut() = request.method().clone();
    *spare.uri_mut() = request.uri().clone();
    *spare.headers_mut() = request.headers().clone();
    Some(spare)
}

/// How often a request goes to another connection because one did not take it.
const MAX_TURNED_DOWN: u32 = 8;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Time for one lost SYN to be sent again.
const CONNECT_OR_MOVE_ON: Duration = Duration::from_secs(2);
