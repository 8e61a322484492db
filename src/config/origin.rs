//! `[origin]`: the service behind the proxy.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use http::Uri;
use http::uri::Authority;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::values;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OriginSettings {
    /// Empty only where every request must match a route with an origin of its own.
    #[serde(rename = "url", deserialize_with = "urls")]
    pub urls: Vec<String>,
    /// Which `Host` the origin sees: the client's, or its own.
    pub host: OriginHost,
    /// Until the reply's head, time in the queue included; then for each pause in its body.
    #[serde(deserialize_with = "values::positive_duration")]
    pub timeout: Duration,
    /// Calls that await a reply's head.
    #[serde(deserialize_with = "at_least_one")]
    pub max_concurrency: usize,
    /// Calls that wait for a place under `max_concurrency`; more get a 503.
    pub max_queue: usize,
    /// Whether to stop calling, for a while, what keeps failing.
    pub breaker: bool,
    pub protocol: OriginProtocol,
    /// The authorities, in PEM, that an HTTPS origin is checked against, in place of the system's.
    #[serde(deserialize_with = "values::some_path")]
    pub ca: Option<PathBuf>,
}

impl Default for OriginSettings {
    fn default() -> Self {
        Self {
            urls: Vec::new(),
            host: OriginHost::Preserve,
            timeout: Duration::from_secs(60),
            max_concurrency: 512,
            max_queue: 10_000,
            breaker: true,
            protocol: OriginProtocol::Auto,
            ca: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OriginHost {
    Preserve,
    Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OriginProtocol {
    /// Over TLS, what the origin picks. In clear text, HTTP/2 for gRPC and HTTP/1.1 for the rest.
    Auto,
    Http1,
    Http2,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OriginUrl {
    pub tls: bool,
    pub authority: Authority,
    /// Without the brackets of an IPv6 address.
    pub host: String,
    pub port: u16,
}

impl FromStr for OriginUrl {
    /// It never quotes the URL, which may hold a password.
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "must be a URL that begins with http:// or https://, such as \"http://localhost:3000\"";
        let url: Uri = text.trim().parse().map_err(|_| FORM)?;
        let (Some(scheme @ ("http" | "https")), Some(authority)) = (url.scheme_str(), url.authority()) else {
            return Err(FORM);
        };
        if text.contains('@') {
            return Err("must not hold a user or password; clients' own credentials pass through");
        }
        if url.path() != "/" || url.query().is_some() {
            return Err("must end after the host and port; each request's own path and query are sent as they are");
        }
        let tls = scheme == "https";
        let port = match authority.port_u16() {
            Some(port @ 1..) => port,
            None if authority.as_str() == authority.host() => {
                if tls {
                    443
                } else {
                    80
                }
            }
            _ => return Err("must have a port from 1 to 65535, or none"),
        };
        let host = authority.host().trim_matches(['[', ']']).to_owned();
        if host.is_empty() { Err(FORM) } else { Ok(Self { tls, authority: authority.clone(), host, port }) }
    }
}

fn urls<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let urls = Vec::<String>::deserialize(from)?;
    urls.iter().try_for_each(|url| url.parse::<OriginUrl>().map(drop)).map_err(D::Error::custom)?;
    Ok(urls)
}

pub(super) fn at_least_one<'de, D: Deserializer<'de>>(from: D) -> Result<usize, D::Error> {
    Some(usize::deserialize(from)?).filter(|&count| count > 0).ok_or_else(|| D::Error::custom("must be at least 1"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_its_host_and_port() {
        let read = |text: &str| text.parse().map(|url: OriginUrl| (url.tls, url.host, url.port));
        assert_eq!(read("HTTP://shop"), Ok((false, "shop".into(), 80)));
        assert_eq!(read("https://shop/"), Ok((true, "shop".into(), 443)));
        assert_eq!(read("http://[::1]:3000"), Ok((false, "::1".into(), 3000)));
    }

    #[test]
    fn a_url_with_a_part_that_would_be_ignored_is_refused_by_name() {
        let cases = [("shop:3000", "http://"), ("ftp://shop", "http://"), ("http://a:b@shop", "password")];
        let more = [("http://shop/api", "path"), ("http://shop:99999", "port"), ("http://:80", "http://")];
        for (text, named) in cases.into_iter().chain(more) {
            assert!(text.parse::<OriginUrl>().unwrap_err().contains(named), "{text}");
        }
    }
}
