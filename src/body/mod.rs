//! The one body type that requests and replies carry.

mod hop;
mod own;
mod stall;
mod tether;

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::SystemTime;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, DATE};
use http::{HeaderMap, HeaderValue};
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;

pub use self::hop::{has_token, is_hop_by_hop, strip_hop_by_hop, tokens};
pub use self::own::{TEXT, own_reply, text_reply};
pub use self::stall::{StallTimer, Stalled};
pub use self::tether::{Tether, logs_in_connection};

pub type BodyError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug)]
pub enum Body {
    Whole(Bytes),
    Stream(UnsyncBoxBody<Bytes, BodyError>),
}

impl Body {
    pub const fn empty() -> Self {
        Self::Whole(Bytes::new())
    }

    pub fn whole(bytes: impl Into<Bytes>) -> Self {
        Self::Whole(bytes.into())
    }

    pub fn stream<B>(body: B) -> Self
    where
        B: http_body::Body<Data = Bytes> + Send + 'static,
        B::Error: Into<BodyError>,
    {
        Self::Stream(body.map_err(Into::into).boxed_unsync())
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        match self.get_mut() {
            Self::Whole(bytes) if bytes.is_empty() => Poll::Ready(None),
            Self::Whole(bytes) => Poll::Ready(Some(Ok(Frame::data(std::mem::take(bytes))))),
            Self::Stream(stream) => Pin::new(stream).poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole(bytes) => bytes.is_empty(),
            Self::Stream(stream) => stream.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Stream(stream) => stream.size_hint(),
        }
    }
}

/// Whether these headers announce a body that may stay open, and silent, for as long as it likes.
pub fn is_endless(headers: &HeaderMap) -> bool {
    let kind = content_type(headers);
    ENDLESS_TYPES.iter().any(|endless| begins_with(kind, endless))
}

/// Whether this is gRPC proper, which needs HTTP/2. gRPC-Web does not.
pub fn is_grpc(headers: &HeaderMap) -> bool {
    let kind = content_type(headers);
    begins_with(kind, "application/grpc") && !begins_with(kind, "application/grpc-")
}

/// Where there is none.
pub fn add_date(headers: &mut HeaderMap) {
    if !headers.contains_key(DATE) {
        headers.extend(HeaderValue::try_from(httpdate::fmt_http_date(SystemTime::now())).map(|now| (DATE, now)));
    }
}

/// Gives each value memory of its own. As parsed, each keeps its connection's whole read buffer alive.
pub fn detach(headers: &mut HeaderMap) {
    for value in headers.values_mut() {
        if let Ok(copy) = HeaderValue::from_bytes(value.as_bytes()) {
            *value = copy;
        }
    }
}

/// `starts_with` in any letter case.
pub fn begins_with(text: &[u8], prefix: &str) -> bool {
    text.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
}

fn content_type(headers: &HeaderMap) -> &[u8] {
    headers.get(CONTENT_TYPE).map_or(&[], |value| value.as_bytes())
}

const ENDLESS_TYPES: [&str; 6] = [
    "text/event-stream",
    "application/grpc",
    "application/connect+",
    "application/stream+json",
    "application/x-ndjson",
    "multipart/x-mixed-replace",
];
