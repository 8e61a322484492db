//! The host, path and query that a request names, in the form that the key and the origin get.

use std::borrow::Cow;

use http::header::HOST;
use http::request::Parts;

use crate::route::Sharing;

#[derive(Clone, Debug, PartialEq)]
pub struct Url<'a> {
    pub host: Cow<'a, str>,
    /// The path and query.
    pub target: Cow<'a, str>,
}

impl<'a> Url<'a> {
    pub fn of(request: &'a Parts, tls: bool) -> Self {
        let host = match request.uri.authority() {
            Some(authority) => authority.as_str(),
            None => request.headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default(),
        };
        let target = match request.uri.path_and_query().map_or("/", |target| target.as_str()) {
            query if query.starts_with('?') => format!("/{query}").into(),
            target => target.into(),
        };
        Self { host: normal_host(host, tls), target }
    }

    /// Reads `http://host/path?query`, or `/path?query`, whose host is empty.
    pub fn parse(text: &'a str) -> Option<Self> {
        let text = text.split_once('#').map_or(text, |(url, _fragment)| url);
        if text.starts_with('/') {
            return Some(Self { host: "".into(), target: text.into() });
        }
        let (scheme, rest) = text.split_once("://")?;
        let tls = scheme.eq_ignore_ascii_case("https");
        let (host, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let target = if target.starts_with('/') { target.into() } else { format!("/{target}").into() };
        let valid = (tls || scheme.eq_ignore_ascii_case("http")) && !host.is_empty();
        valid.then(|| Self { host: normal_host(host, tls), target })
    }

    /// As `parse`, for what an operator typed. The error says what to change.
    pub fn parse_given(text: &'a str) -> Result<Self, &'static str> {
        let url = Self::parse(text).ok_or("must start with http://, https:// or /")?;
        if url.host.contains(['@', '*', ' ']) {
            return Err("the host must be one name, with no password and no wildcard");
        }
        Ok(url)
    }

    /// Where a `Location` leads, if it stays on this host. The scheme is not compared: a load balancer hides it.
    pub fn resolve(&self, reference: &str) -> Option<Url<'static>> {
        let host = if self.host.is_empty() { "unnamed" } else { &self.host };
        let base = ::url::Url::parse(&format!("http://{host}{}", self.target)).ok()?;
        let found = base.join(reference).ok()?;
        let port = |url: &::url::Url| url.port().filter(|port| ![80, 443].contains(port));
        let target = &found[::url::Position::BeforePath..::url::Position::AfterQuery];
        (found.host() == base.host() && port(&found) == port(&base))
            .then(|| Url { host: self.host.to_string().into(), target: target.to_owned().into() })
    }

    pub fn path(&self) -> &str {
        &self.target[..self.path_length()]
    }

    pub fn query(&self) -> Option<&str> {
        self.target.get(self.path_length() + 1..)
    }

    /// With the query as `ignore_query` and `sort_query` leave it.
    pub fn normalised(&self, sharing: &Sharing) -> Url<'_> {
        let mut url = Url { host: Cow::Borrowed(&self.host), target: Cow::Borrowed(&self.target) };
        if (sharing.sort_query || !sharing.ignore_query.is_empty())
            && let Some(query) = self.query()
        {
            let name = |pair| form_urlencoded::parse(str::as_bytes(pair)).next().unwrap_or_default().0;
            let mut pairs: Vec<_> =
                query.split('&').filter(|pair| !sharing.ignore_query.matches(&name(pair))).collect();
            if sharing.sort_query {
                // Stable, and by name alone: the order of a repeated parameter's values has meaning.
                pairs.sort_by_cached_key(|pair| name(pair));
            }
            let mark = if pairs.is_empty() { "" } else { "?" };
            url.target = format!("{}{mark}{}", self.path(), pairs.join("&")).into();
        }
        url
    }

    fn path_length(&self) -> usize {
        memchr::memchr(b'?', self.target.as_bytes()).unwrap_or(self.target.len())
    }

    pub fn to_static(&self) -> Url<'static> {
        Url { host: self.host.to_string().into(), target: self.target.to_string().into() }
    }
}

/// In lower case, without the scheme's default port.
pub fn normal_host(host: &str, tls: bool) -> Cow<'_, str> {
    let host = host.strip_suffix(if tls { ":443" } else { ":80" }).unwrap_or(host);
    if host.bytes().any(|byte| byte.is_ascii_uppercase()) { host.to_ascii_lowercase().into() } else { host.into() }
}

/// Without its port, or the final dot of a fully qualified name.
pub fn host_name(host: &str) -> &str {
    let name = host.rsplit_once(':').filter(|_| !host.ends_with(']')).map_or(host, |(name, _port)| name);
    name.strip_suffix('.').unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::route::tests::route_with;

    #[test]
    fn the_query_is_normalised_only_on_request() {
        let url = Url::parse("/x?b=2&utm_source=a&a=9&b=1").unwrap();
        assert_eq!(url.normalised(&route_with(|_| ()).sharing).target, url.target);
        let route = route_with(|cache| (cache.sort_query, cache.ignore_query) = (true, vec!["utm_*".into()]));
        assert_eq!(url.normalised(&route.sharing).target, "/x?a=9&b=2&b=1");
        assert_eq!(Url::parse("/x?utm_id=1").unwrap().normalised(&route.sharing).target, "/x");
    }

    #[test]
    fn a_location_resolves_only_on_the_same_host() {
        let url = Url::parse("HTTP://Shop.test:80/shops/1?x").unwrap();
        let resolve = |reference| url.resolve(reference).map(|url| url.target.into_owned());
        assert_eq!(resolve("2#top").as_deref(), Some("/shops/2"));
        assert_eq!(resolve("https://shop.test/a?b").as_deref(), Some("/a?b"));
        assert_eq!(resolve("//other.test/a"), None);
        assert_eq!(resolve("http://shop.test:81/a"), None);
    }
}
