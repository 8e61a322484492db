//! What may be recorded of a request and its reply. Secrets are left out here, once, for logs and traces alike.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use http::header::{CONTENT_LENGTH, HOST, REFERER, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, Request, Response, Uri, Version};
use http_body::Body as _;

use crate::body::Body;

pub(super) struct Asked {
    pub time: SystemTime,
    pub started: Instant,
    pub client: IpAddr,
    pub method: Method,
    pub version: Version,
    pub route: Arc<str>,
    pub host: String,
    pub path: String,
    pub query: Option<String>,
    pub referer: Option<String>,
    pub user_agent: Option<String>,
    pub traceparent: Option<String>,
}

pub(super) struct Answered {
    pub status: u16,
    /// Unknown for a reply that streams without a length.
    pub bytes: Option<u64>,
    pub cache: Option<String>,
    pub cache_status: Option<String>,
}

impl Asked {
    pub fn new(request: &Request<Body>, client: IpAddr, route: Arc<str>, shown_query: &[String]) -> Self {
        let (uri, headers) = (request.uri(), request.headers());
        let host = uri.authority().map(|authority| clipped(authority.as_str())).or_else(|| text(headers, HOST));
        let is_shown = |name: &str| shown_query.iter().any(|shown| shown == "*" || shown == name);
        Self {
            time: SystemTime::now(),
            started: Instant::now(),
            client,
            method: request.method().clone(),
            version: request.version(),
            route,
            host: without_user(&host.unwrap_or_default()).into(),
            path: clipped(uri.path()),
            query: uri.query().map(|query| masked(&clipped(query), is_shown)),
            referer: headers.get(REFERER).and_then(page),
            user_agent: text(headers, USER_AGENT),
            traceparent: text(headers, "traceparent"),
        }
    }
}

impl Answered {
    pub fn new(method: &Method, response: &Response<Body>) -> Self {
        let (status, headers) = (response.status().as_u16(), response.headers());
        let declared = || headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok();
        let bodiless = method == Method::HEAD || matches!(status, 204 | 304);
        Self {
            status,
            bytes: if bodiless { Some(0) } else { response.body().size_hint().exact().or_else(declared) },
            cache: text(headers, "x-cache"),
            cache_status: text(headers, "cache-status"),
        }
    }

    pub fn abandoned() -> Self {
        Self { status: 499, bytes: Some(0), cache: None, cache_status: None }
    }
}

/// A query with `*` for each value whose name is not known to be safe: no list could cover every credential.
pub fn masked(query: &str, is_shown: impl Fn(&str) -> bool) -> String {
    let mut masked = String::with_capacity(query.len());
    for part in query.split_inclusive(['&', ';']) {
        let pair = part.trim_end_matches(['&', ';']);
        // The padding of a bare base64 token is no separator.
        let name = pair.trim_end_matches('=').split_once('=').map(|(name, _)| name);
        let safe = is_shown(name.unwrap_or(pair));
        match name {
            _ if safe || pair.is_empty() => masked += pair,
            Some(name) => masked.extend([name, "=*"]),
            None => masked.push('*'),
        }
        masked += &part[pair.len()..];
    }
    masked
}

/// The referring URL without its user, password, query and fragment.
fn page(referer: &HeaderValue) -> Option<String> {
    let url = Uri::try_from(referer.as_bytes()).ok()?;
    Some(clipped(&format!("{}://{}{}", url.scheme()?, without_user(url.authority()?.as_str()), url.path())))
}

pub fn without_user(authority: &str) -> &str {
    authority.rsplit_once('@').map_or(authority, |(_, host)| host)
}

/// The last line of a header: where a cache behind us has its own, ours comes after.
fn text(headers: &HeaderMap, name: impl http::header::AsHeaderName) -> Option<String> {
    headers.get_all(name).iter().next_back().map(|value| clipped(&String::from_utf8_lossy(value.as_bytes())))
}

fn clipped(text: &str) -> String {
    text[..text.floor_char_boundary(LONGEST_FIELD)].into()
}

const LONGEST_FIELD: usize = 2048;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listed_query_values_are_shown() {
        let shown = |name: &str| name == "page";
        assert_eq!(masked("page=2&key=s&&s3cret&c2VjcmV0==&page=3;t=s", shown), "page=2&key=*&&*&*&page=3;t=*");
        assert_eq!(masked("key=s&x", |_| true), "key=s&x");
    }

    #[test]
    fn a_referer_loses_its_credentials() {
        let referer = HeaderValue::from_static("https://ann:pw@shop.test:8443/reset?token=s#s");
        assert_eq!(page(&referer).unwrap(), "https://shop.test:8443/reset");
    }
}
