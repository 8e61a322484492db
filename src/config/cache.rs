//! `[cache]` and `[memory]`: what is stored, for whom, for how long and in how much room.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::values;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CacheSettings {
    pub enabled: bool,
    #[serde(deserialize_with = "values::duration")]
    pub ttl: Duration,
    #[serde(deserialize_with = "values::fraction")]
    pub jitter: f64,
    #[serde(deserialize_with = "values::duration")]
    pub stale_while_revalidate: Duration,
    #[serde(deserialize_with = "values::duration")]
    pub stale_if_error: Duration,
    #[serde(deserialize_with = "values::duration")]
    pub negative_ttl: Duration,
    /// JSON values: a 200 whose body equals one, or has all of an object's fields, means "not found".
    pub negative_bodies: Vec<String>,
    #[serde(deserialize_with = "values::size")]
    pub max_object_size: u64,
    pub consistency: Consistency,
    #[serde(deserialize_with = "values::duration")]
    pub purge_wait: Duration,
    pub purge_on_write: bool,
    /// Purge again this long after a write, for origins that read from lagging replicas.
    #[serde(deserialize_with = "values::some_duration")]
    pub repeat_after: Option<Duration>,
    pub refresh_ahead: bool,
    /// Keep entries until they are purged, and refresh them once a lifetime, read or not.
    pub never_expire: bool,
    pub credentials: Credentials,
    pub ignore_cookies: Vec<String>,
    #[serde(deserialize_with = "some_names")]
    pub session_cookies: Option<Vec<String>>,
    #[serde(deserialize_with = "names")]
    pub ignore_headers: Vec<String>,
    #[serde(deserialize_with = "some_names")]
    pub vary: Option<Vec<String>>,
    pub ignore_query: Vec<String>,
    pub sort_query: bool,
    pub override_origin: bool,
    /// Let a client's `Cache-Control` (`no-cache`, `max-age`, `no-store`) reach past the cache.
    pub honor_client_cache_control: bool,
    pub keep_tags: bool,
    pub compress: bool,
    pub long_poll: bool,
}

impl Default for CacheSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            ttl: Duration::from_secs(60),
            jitter: 0.1,
            stale_while_revalidate: Duration::from_secs(30),
            stale_if_error: Duration::from_secs(300),
            negative_ttl: Duration::from_secs(10),
            negative_bodies: Vec::new(),
            max_object_size: 8 << 20,
            consistency: Consistency::Eventual,
            purge_wait: Duration::from_millis(250),
            purge_on_write: true,
            repeat_after: None,
            refresh_ahead: true,
            never_expire: false,
            credentials: Credentials::Pass,
            ignore_cookies: Vec::new(),
            session_cookies: None,
            ignore_headers: Vec::new(),
            vary: None,
            ignore_query: Vec::new(),
            sort_query: false,
            override_origin: false,
            honor_client_cache_control: false,
            keep_tags: false,
            compress: false,
            long_poll: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Consistency {
    Eventual,
    Strict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Credentials {
    Pass,
    PerUser,
    Shared,
    Declared,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MemorySettings {
    #[serde(deserialize_with = "values::size")]
    pub size: u64,
}

impl Default for MemorySettings {
    fn default() -> Self {
        Self { size: 256 << 20 }
    }
}

/// Of headers or cookies. `"Accept, X-Tenant"` as one name would match nothing, and so let tenants share a reply.
fn names<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let names = Vec::<String>::deserialize(from)?;
    let is_odd = |name: &String| name.is_empty() || name.contains([' ', '\t', ',', ';', '=']) || name.ends_with(':');
    match names.iter().position(is_odd) {
        Some(index) => Err(D::Error::custom(format!("item {} must be one name; write [\"a\", \"b\"]", index + 1))),
        None => Ok(names),
    }
}

fn some_names<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<String>>, D::Error> {
    names(from).map(Some)
}
