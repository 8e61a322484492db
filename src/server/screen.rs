//! Refuses malformed and ambiguous requests, and gives the rest one form whatever their protocol.

use std::net::Ipv6Addr;

use http::header::{ALLOW, AUTHORIZATION, CONNECTION, CONTENT_LENGTH, COOKIE, HOST, TE, TRANSFER_ENCODING, UPGRADE};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Version};
use hyper::upgrade::OnUpgrade;

use super::activity::Activity;
use super::limits::{MAX_HEADERS, MAX_URL_BYTES};
use crate::body::{
    Body, Tether, begins_with, has_token, is_hop_by_hop, logs_in_connection, strip_hop_by_hop, text_reply, tokens,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    Host,
    Target,
    Framing,
    UrlTooLong,
    TooManyHeaders,
    Connect,
}

pub fn screen<B>(request: &mut Request<B>, activity: &Activity) -> Result<(), Flaw> {
    check_target(request)?;
    let (mut host, mut hosts, mut lengths, mut cookies) = (None, 0, 0, 0);
    let (mut keep_alive, mut other_hops, mut logs_in) = (false, false, false);
    for (name, value) in request.headers() {
        match *name {
            HOST => (host, hosts) = (Some(value.as_bytes()), hosts + 1),
            CONTENT_LENGTH => lengths += 1,
            AUTHORIZATION => logs_in |= logs_in_connection(value),
            COOKIE => cookies += 1,
            CONNECTION if value.as_bytes().eq_ignore_ascii_case(b"keep-alive") => keep_alive = true,
            _ => other_hops |= is_hop_by_hop(name),
        }
    }
    if hosts > 1 || !names_one_host(request.uri().authority(), host, request.version()) {
        return Err(Flaw::Host);
    }
    if lengths > 1 {
        return Err(Flaw::Framing);
    }
    if other_hops {
        end_hop(request, activity)?;
    } else if keep_alive {
        request.headers_mut().remove(CONNECTION);
    }
    if logs_in {
        request.extensions_mut().insert(activity.tether.get_or_init(Tether::default).clone());
    }
    if cookies > 1 {
        join_cookies(request.headers_mut());
    }
    if request.headers().len() > MAX_HEADERS { Err(Flaw::TooManyHeaders) } else { Ok(()) }
}

impl Flaw {
    pub fn code(self) -> &'static str {
        self.describe().1
    }

    pub fn reply(self, version: Version) -> Response<Body> {
        let (status, _, text) = self.describe();
        let mut reply = text_reply(status, text);
        let headers = reply.headers_mut();
        if self == Self::Connect {
            headers.insert(ALLOW, HeaderValue::from_static("GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS"));
        }
        if version < Version::HTTP_2 {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        reply
    }

    fn describe(self) -> (StatusCode, &'static str, &'static str) {
        use StatusCode as S;
        match self {
            Self::Host => (S::BAD_REQUEST, "host", "The request must name exactly one valid host."),
            Self::Target => (S::BAD_REQUEST, "target", "The request's target must be a path or an HTTP URL."),
            Self::Framing => (S::BAD_REQUEST, "framing", "A body needs one Content-Length, or chunks alone."),
            Self::UrlTooLong => (S::URI_TOO_LONG, "url-length", "The URL is too long."),
            Self::TooManyHeaders => (S::REQUEST_HEADER_FIELDS_TOO_LARGE, "head-size", "There are too many headers."),
            Self::Connect => (S::METHOD_NOT_ALLOWED, "connect", "This is not a forward proxy."),
        }
    }
}

fn check_target<B>(request: &Request<B>) -> Result<(), Flaw> {
    let uri = request.uri();
    let target = uri.path_and_query().map_or("", |target| target.as_str());
    let is_path = uri.path().starts_with('/') || (target == "*" && request.method() == Method::OPTIONS);
    if request.method() == Method::CONNECT {
        Err(Flaw::Connect)
    } else if target.len() > MAX_URL_BYTES {
        Err(Flaw::UrlTooLong)
    } else if !is_path || !matches!(uri.scheme_str(), None | Some("http" | "https")) {
        Err(Flaw::Target)
    } else {
        Ok(())
    }
}

fn names_one_host(authority: Option<&Authority>, host: Option<&[u8]>, version: Version) -> bool {
    match (authority.map(|authority| authority.as_str().as_bytes()), host) {
        (None, None) => version == Version::HTTP_10,
        (None, Some(host)) => is_valid_host(host),
        (Some(authority), None) => version != Version::HTTP_11 && is_valid_host(authority),
        (Some(authority), Some(host)) => {
            is_valid_host(authority) && without_default_port(authority).eq_ignore_ascii_case(without_default_port(host))
        }
    }
}

fn without_default_port(host: &[u8]) -> &[u8] {
    host.strip_suffix(b":80").or_else(|| host.strip_suffix(b":443")).unwrap_or(host)
}

fn is_valid_host(host: &[u8]) -> bool {
    let name_length = if let Some(literal) = host.strip_prefix(b"[") {
        let address = literal.split(|&byte| byte == b']').next().unwrap_or_default();
        if !str::from_utf8(address).is_ok_and(|address| address.parse::<Ipv6Addr>().is_ok()) {
            return false;
        }
        address.len() + 2
    } else {
        host.iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'_')).count()
    };
    (1..=MAX_HOST_NAME).contains(&name_length)
        && match host.get(name_length..) {
            Some([]) => true,
            Some([b':', port @ ..]) => port.len() <= 5 && port.iter().all(u8::is_ascii_digit),
            _ => false,
        }
}

/// Removes what was meant for this hop, but for the two wishes that only the origin can grant.
fn end_hop<B>(request: &mut Request<B>, activity: &Activity) -> Result<(), Flaw> {
    request.extensions_mut().remove::<OnUpgrade>();
    let may_upgrade = request.version() == Version::HTTP_11;
    let headers = request.headers_mut();
    let mut codings = headers.get_all(TRANSFER_ENCODING).iter();
    if let Some(coding) = codings.next()
        && (!coding.as_bytes().eq_ignore_ascii_case(b"chunked")
            || codings.next().is_some()
            || activity.head_was_framed_twice())
    {
        return Err(Flaw::Framing);
    }
    let trailers = has_token(headers, TE, "trailers");
    let upgrade = headers
        .get(UPGRADE)
        .filter(|protocols| may_upgrade && has_token(headers, CONNECTION, "upgrade") && !carries_http(protocols))
        .cloned();
    strip_hop_by_hop(headers);
    if trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    if let Some(protocols) = upgrade {
        headers.insert(UPGRADE, protocols);
    }
    Ok(())
}

/// A tunnel of more HTTP would take requests past the routes and guards. Clients that offer one manage without.
fn carries_http(protocols: &HeaderValue) -> bool {
    tokens(protocols.as_bytes()).any(|protocol| ["h2", "http", "tls"].iter().any(|name| begins_with(protocol, name)))
}

fn join_cookies(headers: &mut HeaderMap) {
    let crumbs: Vec<_> = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if let Ok(joined) = HeaderValue::from_bytes(&crumbs.join(&b"; "[..])) {
        headers.insert(COOKIE, joined);
    }
}

const MAX_HOST_NAME: usize = 255;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_a_name_or_an_address_with_an_optional_port() {
        for host in ["a", "Shop.test.", "my_service:8080", "10.0.0.1:80", "[::1]", "[::1]:8080", "a:"] {
            assert!(is_valid_host(host.as_bytes()), "{host}");
        }
        for host in ["", ":80", "a b", "a/b", "u@a", "a:b", "a:1:2", "a,b", "[::1", "[a]", "[::1]x", "a:123456", "é"] {
            assert!(!is_valid_host(host.as_bytes()), "{host}");
        }
    }
}
