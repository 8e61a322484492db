//! A route's rules for which requests share an entry, ready to apply.

use serde_json::json;
use wildmatch::WildMatch;

use crate::config::{Consistency, Credentials, OriginHost, OriginSettings, RouteSettings};

pub struct Sharing {
    /// Part of every key, so that entries made under a wrong setting die with it.
    pub fingerprint: [u8; 16],
    pub credentials: Credentials,
    pub ignore_cookies: Patterns,
    pub session_cookies: Option<Patterns>,
    pub ignore_headers: Patterns,
    pub vary: Option<Patterns>,
    pub ignore_query: Patterns,
    pub sort_query: bool,
}

/// Names, in which `*` stands for any text.
pub struct Patterns {
    exact: Vec<String>,
    wild: Vec<WildMatch>,
}

impl Sharing {
    pub(super) fn new(route: &RouteSettings, origin: &OriginSettings) -> Self {
        let cache = &route.cache;
        let headers = |names: &[String]| Patterns::new(names.iter().map(|name| name.to_ascii_lowercase()));
        let exactly = |names: &[String]| Patterns::new(names.iter().cloned());
        Self {
            fingerprint: fingerprint(route, origin),
            credentials: cache.credentials,
            ignore_cookies: exactly(&cache.ignore_cookies),
            session_cookies: cache.session_cookies.as_deref().map(exactly),
            ignore_headers: headers(&cache.ignore_headers),
            vary: cache.vary.as_deref().map(headers),
            ignore_query: exactly(&cache.ignore_query),
            sort_query: cache.sort_query,
        }
    }
}

impl Patterns {
    fn new(names: impl Iterator<Item = String>) -> Self {
        let (wild, exact): (Vec<_>, _) = names.partition(|name| name.contains('*'));
        Self { exact, wild: wild.iter().map(|name| WildMatch::new(name)).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.exact.is_empty() && self.wild.is_empty()
    }

    pub fn matches(&self, name: &str) -> bool {
        self.names(name) || self.wild.iter().any(|pattern| pattern.matches(name))
    }

    /// Whether `name` is spelt out, without the help of a `*`.
    pub fn names(&self, name: &str) -> bool {
        self.exact.iter().any(|exact| exact == name)
    }
}

/// Keys in Redis depend on this text: a change to it makes every stored entry a miss.
fn fingerprint(route: &RouteSettings, origin: &OriginSettings) -> [u8; 16] {
    let cache = &route.cache;
    let mut urls: Vec<_> = origin.urls.iter().map(ToString::to_string).collect();
    urls.sort();
    let credentials = match cache.credentials {
        Credentials::Pass => "pass",
        Credentials::PerUser => "per_user",
        Credentials::Shared => "shared",
        Credentials::Declared => "declared",
    };
    let rules = json!([
        [urls, origin.host == OriginHost::Preserve],
        [credentials, cache.ignore_cookies, cache.session_cookies, cache.ignore_headers, cache.vary],
        [cache.ignore_query, cache.sort_query],
        [cache.override_origin, cache.ttl.is_zero(), cache.never_expire, cache.negative_bodies],
        [route.tags, cache.keep_tags, cache.compress, cache.consistency == Consistency::Strict],
    ]);
    let mut fingerprint = [0; 16];
    blake3::Hasher::new().update(rules.to_string().as_bytes()).finalize_xof().fill(&mut fingerprint);
    fingerprint
}
