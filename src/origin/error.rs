//! Why an origin call brought no reply.

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;

use super::circuit::PROBE_EVERY;

#[derive(Clone, Debug)]
pub struct OriginError {
    pub(super) cause: Cause,
    /// What the system or a library said. It never holds a URL or a header.
    reason: Option<Arc<str>>,
    sent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    NoOrigin,
    Dns,
    Connect,
    ConnectTimeout,
    Tls,
    Timeout,
    Closed,
    BadReply,
    QueueFull,
    QueueTimeout,
    BreakerOpen,
    OutOfSockets,
    UploadFailed,
    UploadStalled,
    TooManySlowUploads,
}

impl OriginError {
    pub(super) fn because(cause: Cause, error: &(dyn Error + 'static)) -> Self {
        let chain: Vec<_> = anyhow::Chain::new(error).map(ToString::to_string).collect();
        Self { cause, reason: Some(chain.join(": ").into()), sent: false }
    }

    pub(super) fn from_hyper(error: &hyper::Error) -> Self {
        Self::because(if error.is_parse() { Cause::BadReply } else { Cause::Closed }, error)
    }

    /// Whether it says that the origin is in trouble, rather than the client or this node.
    pub(super) fn blames_origin(&self) -> bool {
        matches!(self.status(), StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT) && self.cause != Cause::NoOrigin
    }

    pub(super) fn after_sending(self, sent: bool) -> Self {
        Self { sent: self.sent || sent, ..self }
    }

    pub fn status(&self) -> StatusCode {
        self.cause.describe().0
    }

    /// A token for `Cache-Status` and metrics.
    pub fn detail(&self) -> &'static str {
        self.cause.describe().1
    }

    /// Whether the origin may have acted on the request.
    pub fn may_have_arrived(&self) -> bool {
        self.sent
    }

    pub fn retry_after(&self) -> Option<Duration> {
        (self.status() == StatusCode::SERVICE_UNAVAILABLE).then_some(PROBE_EVERY)
    }
}

impl Cause {
    fn describe(self) -> (StatusCode, &'static str, &'static str) {
        use StatusCode as S;
        match self {
            Self::NoOrigin => (S::BAD_GATEWAY, "no-origin", "no origin is configured for this request"),
            Self::Dns => (S::BAD_GATEWAY, "origin-dns", "the origin's name did not resolve"),
            Self::Connect => (S::BAD_GATEWAY, "origin-unreachable", "cannot connect to the origin"),
            Self::ConnectTimeout => (S::GATEWAY_TIMEOUT, "origin-connect-timeout", "the origin accepted no connection"),
            Self::Tls => (S::BAD_GATEWAY, "origin-tls", "the TLS handshake with the origin failed"),
            Self::Timeout => (S::GATEWAY_TIMEOUT, "origin-timeout", "the origin did not answer in time"),
            Self::Closed => (S::BAD_GATEWAY, "origin-closed", "the origin closed the connection without a reply"),
            Self::BadReply => (S::BAD_GATEWAY, "origin-bad-reply", "the origin's reply is not valid HTTP"),
            Self::QueueFull => (S::SERVICE_UNAVAILABLE, "queue-full", "too many calls wait for the origin"),
            Self::QueueTimeout => (S::SERVICE_UNAVAILABLE, "queue-timeout", "the origin had no room in time"),
            Self::BreakerOpen => {
                (S::SERVICE_UNAVAILABLE, "breaker-open", "the origin is failing and is left to recover")
            }
            Self::OutOfSockets => (S::SERVICE_UNAVAILABLE, "out-of-sockets", "the proxy cannot open another socket"),
            Self::UploadFailed => (S::BAD_REQUEST, "upload-failed", "the request's body is malformed or ended early"),
            Self::UploadStalled => (S::REQUEST_TIMEOUT, "upload-stalled", "the request's body stopped arriving"),
            Self::TooManySlowUploads => {
                (S::SERVICE_UNAVAILABLE, "too-many-slow-uploads", "too many uploads wait for their clients")
            }
        }
    }
}

impl From<Cause> for OriginError {
    fn from(cause: Cause) -> Self {
        Self { cause, reason: None, sent: false }
    }
}

impl fmt::Display for OriginError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.cause.describe().2)?;
        self.reason.as_ref().map_or(Ok(()), |reason| write!(f, ": {reason}"))
    }
}

impl Error for OriginError {}
