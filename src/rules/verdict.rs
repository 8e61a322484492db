//! The one decision of whether a reply may be stored, and given to anyone but the client that asked.

use std::time::SystemTime;

use http::header::{AGE, DATE, ETAG, EXPIRES, LAST_MODIFIED, LOCATION, TRAILER, VARY};
use http::{HeaderMap, HeaderName, StatusCode};

use super::directives::seconds;
use super::stored::hands_out_session;
use super::{Directives, Reason};
use crate::body::is_endless;
use crate::clock::{FOREVER, Millis, millis};
use crate::config::{CacheSettings, Consistency, Credentials};
use crate::key::{Credential, Url, list_items};

/// A request and the head of its reply.
#[derive(Clone, Copy)]
pub struct Exchange<'a> {
    pub url: &'a Url<'a>,
    pub credential: Option<&'a Credential>,
    pub is_probe: bool,
    pub status: StatusCode,
    pub headers: &'a HeaderMap,
    pub received: SystemTime,
    /// How long the origin took.
    pub delay: Millis,
    /// From 0 to 1: how much of the jitter this reply gets.
    pub chance: f64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Store(Freshness),
    /// An error that lacks only a lifetime: those who waited for it get it too.
    Share,
    Refuse(Reason),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Freshness {
    /// On arrival.
    pub age: Millis,
    /// From arrival. Zero or less where the reply came stale.
    pub fresh_for: Millis,
    pub while_revalidate: Millis,
    pub if_error: Millis,
    pub negative: bool,
}

pub fn judge(exchange: &Exchange, policy: &CacheSettings) -> Verdict {
    let directives = Directives::of_reply(exchange.headers);
    if let Some(reason) = forbidden(exchange, &directives, policy) {
        return Verdict::Refuse(reason);
    }
    let default = || default_lifetime(exchange, policy);
    let (lifetime, age, directives) = if policy.override_origin
        && let Ok(lifetime) = default()
    {
        (lifetime, 0, Directives::default())
    } else {
        match declared_lifetime(exchange, &directives).map_or_else(default, Ok) {
            Ok(lifetime) => (lifetime, age(exchange), directives),
            Err(_) if exchange.status.is_server_error() => return Verdict::Share,
            Err(reason) => return Verdict::Refuse(reason),
        }
    };

    // A header that the key leaves out can cause these, and frameworks give them the lifetime of the page.
    let is_mishap = exchange.status == StatusCode::BAD_REQUEST || exchange.status.is_server_error();
    let left = (lifetime - age).min(if is_mishap { LONGEST_MISHAP } else { FOREVER });
    let must_be_fresh = lifetime == 0
        || directives.must_revalidate
        || directives.proxy_revalidate
        || directives.s_maxage.is_some()
        || is_mishap;
    let negative = is_negative(exchange.status);
    let window = |own: Option<Millis>, configured| match own {
        _ if negative || policy.consistency == Consistency::Strict => 0,
        Some(own) if is_mishap => own.min(LONGEST_MISHAP),
        _ if policy.never_expire && !must_be_fresh => FOREVER,
        Some(own) => own,
        None if must_be_fresh => 0,
        None => millis(configured),
    };
    let freshness = Freshness {
        age,
        fresh_for: left - (left.max(0) as f64 * policy.jitter * exchange.chance) as Millis,
        while_revalidate: window(directives.stale_while_revalidate, policy.stale_while_revalidate),
        if_error: window(directives.stale_if_error, policy.stale_if_error),
        negative,
    };
    let has_validator = || exchange.headers.contains_key(ETAG) || exchange.headers.contains_key(LAST_MODIFIED);
    if freshness.fresh_for + freshness.while_revalidate.max(freshness.if_error) > 0
        || exchange.status.is_success() && has_validator()
    {
        Verdict::Store(freshness)
    } else if exchange.status.is_server_error() && !directives.no_cache {
        Verdict::Share
    } else {
        Verdict::Refuse(Reason::NoCache)
    }
}

/// Whether a status says that the origin is unwell, and nothing about the page: a good copy outlives it.
pub fn is_origin_trouble(status: StatusCode) -> bool {
    status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS
}

impl Freshness {
    /// The same reply, now that its body has turned out to mean "not found".
    pub fn as_negative(self, policy: &CacheSettings) -> Self {
        let fresh_for = self.fresh_for.min(millis(policy.negative_ttl));
        Self { age: self.age, fresh_for, while_revalidate: 0, if_error: 0, negative: true }
    }
}

/// What no lifetime and no setting can outweigh.
fn forbidden(exchange: &Exchange, directives: &Directives, policy: &CacheSettings) -> Option<Reason> {
    let Exchange { status, headers, .. } = *exchange;
    let understood = status.canonical_reason().is_some();
    let reason = if status.is_informational() || NEVER_STORED.contains(&status.as_u16()) {
        Reason::Status(status)
    } else if directives.private {
        Reason::Private
    } else if if directives.must_understand { !understood } else { directives.no_store } {
        Reason::NoStore
    } else if headers.keys().any(hands_out_session) {
        Reason::SetCookie
    } else if list_items(headers, &VARY).any(|name| name == b"*" || HeaderName::from_bytes(name).is_err()) {
        Reason::VaryAll
    } else if is_endless(headers) || headers.contains_key(TRAILER) {
        Reason::Stream
    } else if policy.credentials == Credentials::Declared && !is_declared_shareable(exchange, directives) {
        Reason::Undeclared
    } else {
        return None;
    };
    Some(reason)
}

/// RFC 9111, section 3.5, applied to every credential but cookies, of which it asks only a stated lifetime.
fn is_declared_shareable(exchange: &Exchange, directives: &Directives) -> bool {
    let explicit = directives.public || directives.must_revalidate || directives.s_maxage.is_some();
    exchange.credential.is_none_or(|credential| {
        (explicit || matches!(credential, Credential::Cookie(_))) && declared_lifetime(exchange, directives).is_some()
    })
}

fn declared_lifetime(exchange: &Exchange, directives: &Directives) -> Option<Millis> {
    let expires = || {
        exchange.headers.get(EXPIRES).filter(|_| !directives.targeted)?;
        let sent = date(exchange.headers, &DATE).unwrap_or(exchange.received);
        Some(date(exchange.headers, &EXPIRES).and_then(|expires| expires.duration_since(sent).ok()).map_or(0, millis))
    };
    if directives.no_cache { Some(0) } else { directives.s_maxage.or(directives.max_age).or_else(expires) }
}

fn default_lifetime(exchange: &Exchange, policy: &CacheSettings) -> Result<Millis, Reason> {
    let lifetime = match exchange.status.as_u16() {
        200 | 203 | 204 | 301 | 308 => millis(policy.ttl),
        _ if is_negative(exchange.status) => millis(policy.negative_ttl),
        _ => 0,
    };
    let location = || exchange.url.resolve(exchange.headers.get(LOCATION)?.to_str().ok()?);
    if lifetime == 0 {
        Err(Reason::NoLifetime)
    } else if exchange.is_probe || is_health_path(exchange.url.path()) {
        Err(Reason::HealthCheck)
    } else if exchange.status.is_redirection() && location().is_some_and(|to| Some(to) == exchange.url.resolve("")) {
        Err(Reason::SelfRedirect)
    } else if !policy.override_origin && Directives::has_pragma(exchange.headers) {
        Err(Reason::NoCache)
    } else {
        Ok(lifetime)
    }
}

/// Only `Age` counts, not `Date`: an origin whose clock is a minute slow would make everything stale on arrival.
/// A reply without `Age` was made for this request, at the end of the wait rather than its start.
/// An `Age` that cannot be read might be any age.
fn age(exchange: &Exchange) -> Millis {
    list_items(exchange.headers, &AGE).next().map_or(0, |age| seconds(age).map_or(FOREVER, |age| age + exchange.delay))
}

pub(super) fn date(headers: &HeaderMap, name: &HeaderName) -> Option<SystemTime> {
    httpdate::parse_http_date(headers.get(name)?.to_str().ok()?).ok()
}

fn is_negative(status: StatusCode) -> bool {
    status == StatusCode::NOT_FOUND || status == StatusCode::GONE
}

/// `/healthz`, `/api/v1/ready`, `/health/db`, `/actuator/prometheus` and their like.
fn is_health_path(path: &str) -> bool {
    let is_among = |segment: &str, names: &[&str]| {
        let segment = segment.trim_matches(['_', '/']);
        names.iter().any(|name| segment.eq_ignore_ascii_case(name))
    };
    let mut segments = path.trim_end_matches('/').rsplit('/');
    segments.next().is_some_and(|last| is_among(last, HEALTH_NAMES))
        || segments.next().is_some_and(|parent| is_among(parent, &["health", "healthz", "readyz", "livez", "actuator"]))
        || is_among(path, &["status", "up"])
}

#[rustfmt::skip]
const HEALTH_NAMES: &[&str] = &[
    "health", "healthz", "healthy", "healthcheck", "health-check", "health_check", "heartbeat", "ready", "readyz",
    "readiness", "live", "livez", "liveness", "alive", "ping", "metrics",
];

const LONGEST_MISHAP: Millis = 10_000;

/// Partial replies, and those about one caller or one attempt rather than the page.
const NEVER_STORED: [u16; 15] = [206, 304, 401, 403, 407, 408, 412, 413, 416, 421, 425, 428, 429, 431, 511];

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(path: &str, status: u16, lines: &str, change: impl FnOnce(&mut CacheSettings)) -> Verdict {
        let lines = lines.lines().map(|line| line.split_once(": ").unwrap());
        let headers =
            lines.map(|(name, value)| (name.parse::<HeaderName>().unwrap(), value.parse().unwrap())).collect();
        let mut policy = CacheSettings::default();
        change(&mut policy);
        let exchange = Exchange {
            url: &Url { host: "shop.test".into(), target: path.into() },
            credential: None,
            is_probe: false,
            status: StatusCode::from_u16(status).unwrap(),
            headers: &headers,
            received: SystemTime::UNIX_EPOCH,
            delay: 0,
            chance: 0.5,
        };
        judge(&exchange, &policy)
    }

    /// Milliseconds fresh, then seconds in each stale window.
    fn times(verdict: Verdict) -> (Millis, Millis, Millis) {
        let Verdict::Store(stored) = verdict else { panic!("{verdict:?}") };
        (stored.fresh_for, stored.while_revalidate / 1000, stored.if_error / 1000)
    }

    #[test]
    fn lifetimes_and_stale_windows_follow_the_reply() {
        for (status, headers, expected) in [
            (200, "", (57_000, 30, 300)),
            (404, "", (9_500, 0, 0)),
            (200, "cache-control: max-age=100\nage: 99", (950, 30, 300)),
            (200, "cache-control: max-age=9, s-maxage=20", (19_000, 0, 0)),
            (200, "cache-control: s-maxage=20, stale-while-revalidate=5", (19_000, 5, 0)),
            (200, "cache-control: must-revalidate", (57_000, 0, 0)),
            (200, "cache-control: no-cache\netag: \"1\"", (0, 0, 0)),
            (302, "expires: Thu, 01 Jan 1970 00:00:20 GMT", (19_000, 30, 300)),
            (200, "cache-control: no-store, must-understand, max-age=20", (19_000, 30, 300)),
        ] {
            assert_eq!(times(verdict("/x", status, headers, |_| ())), expected, "{status} {headers}");
        }
    }

    #[test]
    fn each_refusal_has_its_reason() {
        for (path, status, headers, reason) in [
            ("/x", 200, "cache-control: private, max-age=60", Reason::Private),
            ("/x", 200, "set-cookie: a=b", Reason::SetCookie),
            ("/x", 200, "vary: accept, *", Reason::VaryAll),
            ("/x", 200, "content-type: text/event-stream", Reason::Stream),
            ("/x", 200, "expires: 0", Reason::NoCache),
            ("/x", 503, "cache-control: no-store", Reason::NoStore),
            ("/x", 403, "cache-control: max-age=60", Reason::Status(StatusCode::FORBIDDEN)),
            ("/x", 302, "", Reason::NoLifetime),
            ("/x?a", 301, "location: https://shop.test/x?a", Reason::SelfRedirect),
            ("/api/Health/", 200, "", Reason::HealthCheck),
            ("/actuator/prometheus", 200, "", Reason::HealthCheck),
        ] {
            assert_eq!(verdict(path, status, headers, |_| ()), Verdict::Refuse(reason), "{path} {status} {headers}");
        }
        assert_eq!(verdict("/x", 503, "", |_| ()), Verdict::Share);
    }

    #[test]
    fn override_origin_beats_lifetimes_but_not_privacy() {
        let overridden = |headers| verdict("/x", 200, headers, |policy| policy.override_origin = true);
        assert_eq!(times(overridden("cache-control: no-cache, must-revalidate\nage: 500")), (57_000, 30, 300));
        assert_eq!(overridden("cache-control: private"), Verdict::Refuse(Reason::Private));
    }
}
