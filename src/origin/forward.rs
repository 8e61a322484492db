//! What changes in a request's head on its way to the origin, and in the reply's on its way back.

use std::net::IpAddr;

use http::header::{CONNECTION, CONTENT_LENGTH, Entry, HOST, TE, TRANSFER_ENCODING, UPGRADE, VIA};
use http::uri::{Authority, PathAndQuery, Scheme};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri, Version};
use http_body::Body as _;
use hyper::body::Incoming;
use smallvec::SmallVec;

use super::Call;
use super::dial::Target;
use super::error::Cause;
use crate::body::{Body, has_token, strip_hop_by_hop};
use crate::config::OriginHost;

/// The changes that hold whichever address and protocol the request goes by.
pub fn introduce(request: &mut Request<Body>, call: &Call, via: HeaderValue, host: OriginHost) {
    let bodiless = request.body().is_end_stream();
    let expects_length = matches!(*request.method(), Method::POST | Method::PUT | Method::PATCH);
    let headers = request.headers_mut();
    headers.append(VIA, via);
    if let Some(client) = call.client {
        add_forwarded_for(headers, client);
    }
    let scheme =
        if call.tls { const { HeaderValue::from_static("https") } } else { const { HeaderValue::from_static("http") } };
    headers.entry(&X_FORWARDED_PROTO).or_insert(scheme);
    if host == OriginHost::Origin
        && let Some(asked) = headers.remove(HOST)
    {
        headers.entry(&X_FORWARDED_HOST).or_insert(asked);
    }
    if bodiless && expects_length {
        // HTTP/2 clients leave it out, and some HTTP/1 servers then answer 411.
        headers.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
    }
}

pub fn for_http1(request: &mut Request<Body>, target: &Target) {
    *request.version_mut() = Version::HTTP_11;
    if request.uri().authority().is_some() {
        *request.uri_mut() = path_and_query(request.uri()).into();
    }
    let unknown_length = request.body().size_hint().exact().is_none();
    let headers = request.headers_mut();
    let (mut host, mut upgrade, mut trailers) = (false, false, false);
    for name in headers.keys() {
        match *name {
            HOST => host = true,
            UPGRADE => upgrade = true,
            TE => trailers = true,
            _ => {}
        }
    }
    if !host {
        headers.insert(HOST, target.host_header.clone());
    }
    if upgrade || trailers {
        headers.insert(CONNECTION, HeaderValue::from_static(if upgrade { "Upgrade" } else { "TE" }));
    }
    if unknown_length && !headers.contains_key(CONTENT_LENGTH) {
        // Left to itself, hyper would drop such a body from a GET.
        headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
}

pub fn for_http2(request: &mut Request<Body>, target: &Target) {
    *request.version_mut() = Version::HTTP_2;
    let host = request.headers_mut().remove(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let mut uri = http::uri::Parts::default();
    uri.scheme = Some(if target.url.tls { Scheme::HTTPS } else { Scheme::HTTP });
    uri.authority = Some(host.unwrap_or_else(|| target.url.authority.clone()));
    uri.path_and_query = Some(path_and_query(request.uri()));
    if let Ok(uri) = Uri::from_parts(uri) {
        *request.uri_mut() = uri;
    }
}

/// Undoes what tied a request that was never written to its address and protocol.
pub fn take_back(mut request: Request<Body>, had_host: bool) -> Request<Body> {
    let host = request.uri().authority().and_then(|authority| HeaderValue::try_from(authority.as_str()).ok());
    let headers = request.headers_mut();
    headers.remove(CONNECTION);
    headers.remove(TRANSFER_ENCODING);
    match host {
        _ if !had_host => headers.remove(HOST),
        Some(host) => headers.insert(HOST, host),
        None => None,
    };
    request
}

pub fn accept(reply: &mut Response<Incoming>, asked_to_upgrade: bool) -> Result<(), Cause> {
    // hyper would answer the client in the origin's version.
    *reply.version_mut() = Version::HTTP_11;
    let (switching, unknown_length) =
        (reply.status() == StatusCode::SWITCHING_PROTOCOLS, reply.body().size_hint().exact().is_none());
    let headers = reply.headers_mut();
    // We never ask for these, and without its header the body would be taken for plain.
    if unknown_length && ["gzip", "deflate", "compress"].iter().any(|name| has_token(headers, TRANSFER_ENCODING, name))
    {
        return Err(Cause::BadReply);
    }
    let protocol = switching.then(|| headers.get(UPGRADE).filter(|_| asked_to_upgrade).cloned().ok_or(Cause::BadReply));
    strip_hop_by_hop(headers);
    if let Some(protocol) = protocol {
        headers.insert(UPGRADE, protocol?);
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    }
    Ok(())
}

/// On one line, since many servers read only the first.
fn add_forwarded_for(headers: &mut HeaderMap, client: IpAddr) {
    let entry = headers.entry(&X_FORWARDED_FOR);
    let mut chain = SmallVec::<[u8; 128]>::new();
    if let Entry::Occupied(earlier) = &entry {
        for line in earlier.iter() {
            chain.extend_from_slice(line.as_bytes());
            chain.extend_from_slice(b", ");
        }
    }
    match client {
        IpAddr::V4(address) => {
            for octet in address.octets() {
                chain.extend_from_slice(itoa::Buffer::new().format(octet).as_bytes());
                chain.push(b'.');
            }
            chain.pop();
        }
        IpAddr::V6(address) => chain.extend_from_slice(address.to_string().as_bytes()),
    }
    let Ok(chain) = HeaderValue::from_bytes(&chain) else { return };
    match entry {
        Entry::Occupied(mut earlier) => _ = earlier.insert(chain),
        Entry::Vacant(first) => _ = first.insert(chain),
    }
}

fn path_and_query(uri: &Uri) -> PathAndQuery {
    uri.path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/"))
}

static X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
static X_FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
static X_FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
