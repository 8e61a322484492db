//! Follows a request for the access log and for traces, where either is turned on.

use std::net::IpAddr;
use std::sync::Arc;

use http::{Request, Response};
use opentelemetry_sdk::trace::Span;

use super::exchange::{Answered, Asked};
use super::traces::Traces;
use super::{AccessLog, Metrics};
use crate::body::Body;
use crate::config::Config;

pub struct Observer {
    access: Option<AccessLog>,
    traces: Option<Traces>,
    shown_query: Vec<String>,
}

/// One request. Dropped without `answered`, it is recorded with status 499: the client left.
pub struct Observation {
    observer: Arc<Observer>,
    asked: Asked,
    answered: Answered,
    span: Option<Span>,
}

impl Observer {
    /// `None` when there is nothing to record.
    pub fn new(config: &Config, metrics: &Metrics) -> anyhow::Result<Option<Arc<Self>>> {
        let access = AccessLog::open(&config.log, metrics.access_log_dropped.clone())
            .map_err(|error| config.locate("log.access_file", format_args!("cannot write to the file: {error}")))?;
        let traces = config.trace.as_ref().map(Traces::start).transpose()?;
        let shown_query = config.log.show_query.clone();
        Ok((access.is_some() || traces.is_some()).then(|| Arc::new(Self { access, traces, shown_query })))
    }

    /// With traces on, this makes the request's `traceparent` name our span.
    pub fn begin(self: &Arc<Self>, request: &mut Request<Body>, client: IpAddr, route: &Arc<str>) -> Observation {
        let asked = Asked::new(request, client, route.clone(), &self.shown_query);
        let span = self.traces.as_ref().map(|traces| traces.begin(&asked, request.headers_mut()));
        Observation { observer: self.clone(), asked, answered: Answered::abandoned(), span }
    }

    /// Writes and sends what is pending, waiting a few seconds at most.
    pub async fn close(self: Arc<Self>) {
        let closing = tokio::task::spawn_blocking(move || {
            self.access.iter().for_each(AccessLog::flush);
            self.traces.iter().for_each(Traces::close);
        });
        if let Err(error) = closing.await {
            tracing::warn!(%error, "the access log and traces may be incomplete");
        }
    }
}

impl Observation {
    pub fn answered(mut self, response: &Response<Body>) {
        self.answered = Answered::new(&self.asked.method, response);
    }
}

impl Drop for Observation {
    fn drop(&mut self) {
        if let Some(access) = &self.observer.access {
            access.write(&self.asked, &self.answered);
        }
        if let Some(span) = self.span.take() {
            Traces::end(span, &self.asked, &self.answered);
        }
    }
}
