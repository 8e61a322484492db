//! Turns a stored reply into the answer to one request: whole, not modified, or a range.

use http::header::{
    AGE, CONTENT_ENCODING, CONTENT_LANGUAGE, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, ETAG, RANGE, VARY,
};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode};
use http_body::Body as _;

use super::label::Label;
use crate::body::Body;
use crate::clock::Millis;
use crate::entry::About;
use crate::key::{Accepts, Coding, Survey};
use crate::rules::{Encoding, Portion, is_not_modified, portion};
use crate::telemetry::Outcome;

/// The coding to turn the stored body into for this client, if it is not to get the body as it is.
pub fn rendition_for(about: &About, length: Option<u64>, request: &HeaderMap) -> Option<Coding> {
    match about.encoding {
        Encoding::Plain | Encoding::PerClass => None,
        // A piece of a gzip stream is of no use to a client that decodes what it gets.
        Encoding::Decodable => {
            (!Accepts::of(request).allows(Coding::Gzip) || wants_range(request)).then_some(Coding::Identity)
        }
        Encoding::Compressible if length.is_none_or(|length| length < WORTH_COMPRESSING) => None,
        Encoding::Compressible => {
            Some(Accepts::of(request).smallest()).filter(|coding| *coding != Coding::Identity && !wants_range(request))
        }
    }
}

pub fn wants_range(request: &HeaderMap) -> bool {
    request.get(RANGE).is_some_and(Survey::is_byte_range)
}

/// `Age`, and the label with its `ttl`. Both are in whole seconds, and change at the same instant.
pub fn timed(about: &About, label: Label, now: Millis) -> (i64, Label) {
    let age = about.age(now) / 1000;
    let ttl = (about.freshness.age + about.freshness.fresh_for) / 1000 - age;
    let ttl = match label.outcome {
        Outcome::Hit => Some(ttl),
        Outcome::Stale => Some(ttl.min(-1)),
        _ => None,
    };
    (age, Label { ttl, ..label })
}

/// `headers` spares the unpacking where they are at hand.
pub fn stored_reply(
    about: &About,
    headers: Option<HeaderMap>,
    body: Body,
    rendition: Option<Coding>,
    age: i64,
) -> Response<Body> {
    let mut reply = Response::new(body);
    *reply.status_mut() = about.status;
    *reply.headers_mut() = headers.unwrap_or_else(|| about.head.unpack(OUR_HEADERS));
    reply.headers_mut().insert(AGE, age.into());
    if let Some(coding) = rendition {
        recode(reply.headers_mut(), coding);
    }
    reply
}

/// Answers the request's conditionals and its range, which a fill leaves out.
pub fn tailor(reply: &mut Response<Body>, request: &Parts) {
    if reply.status().is_success() && is_not_modified(&request.headers, reply.headers()) {
        return emptied(reply, StatusCode::NOT_MODIFIED);
    }
    if request.method == Method::HEAD {
        let length = reply.body().size_hint().exact().filter(|_| reply.status() != StatusCode::NO_CONTENT);
        if let Some(length) = length {
            reply.headers_mut().insert(CONTENT_LENGTH, length.into());
        }
        return;
    }
    let (StatusCode::OK, Body::Whole(body)) = (reply.status(), reply.body()) else { return };
    let (body, length) = (body.clone(), body.len());
    let range = match portion(&request.headers, reply.headers(), length) {
        Portion::Whole => return,
        Portion::Part(range) => {
            *reply.status_mut() = StatusCode::PARTIAL_CONTENT;
            *reply.body_mut() = Body::Whole(body.slice(range.clone()));
            remove_all(reply.headers_mut(), |name| name == CONTENT_LENGTH || is_digest_of_content(name));
            format!("bytes {}-{}/{length}", range.start, range.end - 1)
        }
        Portion::Unsatisfiable => {
            emptied(reply, StatusCode::RANGE_NOT_SATISFIABLE);
            // The page's lifetime is not this error's, but without its CORS headers a script would not see the error.
            remove_all(reply.headers_mut(), |name| !name.as_str().starts_with("access-control-") && name != VARY);
            format!("bytes */{length}")
        }
    };
    if let Ok(range) = HeaderValue::try_from(range) {
        reply.headers_mut().insert(CONTENT_RANGE, range);
    }
}

fn emptied(reply: &mut Response<Body>, status: StatusCode) {
    *reply.status_mut() = status;
    *reply.body_mut() = Body::empty();
    for name in [CONTENT_TYPE, CONTENT_LENGTH, CONTENT_ENCODING, CONTENT_LANGUAGE] {
        reply.headers_mut().remove(name);
    }
}

fn remove_all(headers: &mut HeaderMap, is_unwanted: impl Fn(&HeaderName) -> bool) {
    for name in headers.keys().filter(|name| is_unwanted(name)).cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
}

/// A client checks these against the bytes that it gets. Other digests are of the whole, even in a 206.
fn is_digest_of_content(name: &HeaderName) -> bool {
    matches!(name.as_str(), "content-md5" | "content-digest") || name.as_str().starts_with("x-amz-checksum-")
}

/// Other bytes cannot keep a strong entity tag, but a weak one still answers `If-None-Match`.
fn recode(headers: &mut HeaderMap, coding: Coding) {
    match coding {
        Coding::Identity => headers.remove(CONTENT_ENCODING),
        coding => headers.insert(CONTENT_ENCODING, HeaderValue::from_static(coding.name())),
    };
    if let Some(strong) = headers.get(ETAG).filter(|etag| !etag.as_bytes().starts_with(b"W/"))
        && let Ok(weak) = HeaderValue::from_bytes(&[b"W/", strong.as_bytes()].concat())
    {
        headers.insert(ETAG, weak);
    }
}

/// `Age`, `Cache-Status` and `X-Cache`.
const OUR_HEADERS: usize = 3;
const WORTH_COMPRESSING: u64 = 256;
