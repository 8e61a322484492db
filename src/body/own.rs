//! A reply that Seawall makes itself. It is not the origin's word, so no cache may keep it.

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, Response, StatusCode};

use super::Body;

pub const TEXT: &str = "text/plain; charset=utf-8";

pub fn own_reply(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Response<Body> {
    let mut reply = Response::new(Body::whole(body));
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    reply.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    reply
}

pub fn text_reply(status: StatusCode, line: &str) -> Response<Body> {
    own_reply(status, TEXT, format!("{line}\n"))
}
