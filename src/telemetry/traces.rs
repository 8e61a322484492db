//! One OpenTelemetry span a request, exported in batches over OTLP/HTTP.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry::propagation::{Extractor, Injector, TextMapPropagator};
use opentelemetry::trace::{Span as _, SpanBuilder, SpanKind, Status, TraceContextExt, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_otlp::WithExportConfig;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{Sampler, SdkTracer, SdkTracerProvider, Span, SpanData, SpanExporter};

use super::exchange::{Answered, Asked};
use crate::config::TraceSettings;

pub(super) struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
}

impl Traces {
    pub fn start(settings: &TraceSettings) -> anyhow::Result<Self> {
        let exporter =
            opentelemetry_otlp::SpanExporter::builder().with_http().with_endpoint(&settings.url.0).build()?;
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(Reporting { exporter, failing: AtomicBool::new(false) })
            .with_sampler(Sampler::ParentBased(Box::new(Sampler::TraceIdRatioBased(settings.sample))))
            .with_resource(Resource::builder().with_service_name(settings.service.clone()).build())
            .build();
        Ok(Self { tracer: provider.tracer("seawall"), provider })
    }

    pub fn begin(&self, asked: &Asked, headers: &mut HeaderMap) -> Span {
        let propagator = TraceContextPropagator::new();
        let parent = propagator.extract_with_context(&Context::new(), &Carrier(headers));
        let name = format!("{} {}", asked.method, asked.route);
        let span = SpanBuilder::from_name(name).with_kind(SpanKind::Server).start_with_context(&self.tracer, &parent);
        let ours = Context::new().with_remote_span_context(span.span_context().clone());
        propagator.inject_context(&ours, &mut Carrier(headers));
        span
    }

    pub fn end(mut span: Span, asked: &Asked, answered: &Answered) {
        if !span.is_recording() {
            return;
        }
        span.set_attributes([
            KeyValue::new("http.request.method", asked.method.to_string()),
            KeyValue::new("http.route", asked.route.clone()),
            KeyValue::new("http.response.status_code", i64::from(answered.status)),
            KeyValue::new("client.address", asked.client.to_string()),
            KeyValue::new("server.address", asked.host.clone()),
            KeyValue::new("url.path", asked.path.clone()),
        ]);
        let optional = [
            ("url.query", &asked.query),
            ("user_agent.original", &asked.user_agent),
            ("seawall.cache", &answered.cache),
            ("seawall.cache_status", &answered.cache_status),
        ];
        span.set_attributes(optional.into_iter().filter_map(|(key, value)| Some(KeyValue::new(key, value.clone()?))));
        if answered.status >= 500 {
            span.set_status(Status::error(""));
        }
    }

    pub fn close(&self) {
        if self.provider.shutdown_with_timeout(CLOSE_WAIT).is_err() {
            tracing::warn!("the last spans were not exported");
        }
    }
}

/// Logs when exports begin to fail and when they work again. The error itself may quote the URL's password.
#[derive(Debug)]
struct Reporting {
    exporter: opentelemetry_otlp::SpanExporter,
    failing: AtomicBool,
}

impl SpanExporter for Reporting {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.exporter.export(batch).await;
        match (self.failing.swap(result.is_err(), Ordering::Relaxed), result.is_err()) {
            (false, true) => tracing::warn!("cannot export spans; check that trace.url takes OTLP over HTTP"),
            (true, false) => tracing::info!("exporting spans again"),
            _ => {}
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}

struct Carrier<'a>(&'a mut HeaderMap);

impl Extractor for Carrier<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.to_str().ok()
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(HeaderName::as_str).collect()
    }
}

impl Injector for Carrier<'_> {
    /// `tracestate` is not ours to change, so it goes on as it came.
    fn set(&mut self, key: &str, value: String) {
        if let ("traceparent", Ok(value)) = (key, HeaderValue::try_from(value)) {
            self.0.insert("traceparent", value);
        }
    }
}

const CLOSE_WAIT: Duration = Duration::from_secs(2);
