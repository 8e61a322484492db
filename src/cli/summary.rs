//! The one line that says what a configuration caches, and for how long.

use bytesize::ByteSize;
use humantime::format_duration;

use crate::config::{CacheSettings, Config, Credentials};

pub fn summary(config: &Config) -> String {
    let cache = &config.cache;
    let mut parts = Vec::new();
    if config.origin.urls.is_empty() {
        parts.push("serving only the routes that name an origin".into());
    } else if cache.enabled && !cache.long_poll {
        parts.push(format!("caching GET and HEAD replies from {} {}", origins(config), lifetime(cache)));
        parts.push(format!("requests with credentials {}", credentials(cache.credentials)));
    } else {
        parts.push(format!("passing requests to {} uncached", origins(config)));
    }
    match config.routes.len() {
        0 => {}
        1 => parts.push("1 route has its own settings".into()),
        count => parts.push(format!("{count} routes have their own settings")),
    }
    let store = if config.redis.is_some() { "in front of Redis" } else { "no Redis" };
    parts.push(format!("{} of memory, {store}", ByteSize(config.memory.size)));
    parts.join("; ")
}

/// Without any user and password.
fn origins(config: &Config) -> String {
    let urls = config.origin.urls.iter().filter_map(|url| url::Url::parse(&url.to_string()).ok());
    urls.map(|url| url.origin().ascii_serialization()).collect::<Vec<_>>().join(", ")
}

fn lifetime(cache: &CacheSettings) -> String {
    let ttl = format_duration(cache.ttl);
    let found = if cache.never_expire {
        "until they are purged".into()
    } else if cache.ttl.is_zero() {
        "only for as long as the origin says".into()
    } else if cache.override_origin {
        format!("for {ttl}, whatever the origin says")
    } else {
        format!("for as long as the origin says, or else {ttl}")
    };
    if cache.negative_ttl.is_zero() {
        return found;
    }
    format!("{found} ({} for 404 and 410)", format_duration(cache.negative_ttl))
}

fn credentials(setting: Credentials) -> &'static str {
    match setting {
        Credentials::Pass => "are not cached",
        Credentials::PerUser => "are cached for each user",
        Credentials::Shared => "all share one reply",
        Credentials::Declared => "share a reply whose headers allow it",
    }
}
