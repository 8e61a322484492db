//! `[[route]]`: the settings for some paths.

use std::collections::BTreeMap;
use std::time::Duration;

use http::uri::Authority;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::{
    BloomSettings, CacheSettings, DegradeSettings, OriginSettings, ParamSettings, RateLimitSettings, ReplySettings,
    values,
};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RouteSettings {
    pub path: String,
    /// Lower case; `*.example.com` matches every name below. Without a port it matches every port.
    #[serde(deserialize_with = "host")]
    pub host: Option<String>,
    /// `[origin]` with this route's own keys laid over it.
    pub origin: Option<OriginSettings>,
    #[serde(deserialize_with = "values::some_positive_duration")]
    pub timeout: Option<Duration>,
    pub tags: Vec<String>,
    #[serde(deserialize_with = "invalidates")]
    pub invalidates: Vec<String>,
    pub params: BTreeMap<String, ParamSettings>,
    pub bloom: Option<BloomSettings>,
    pub rate_limit: Option<RateLimitSettings>,
    pub degrade: Option<DegradeSettings>,
    pub fallback: Option<ReplySettings>,
    /// `[cache]` with this route's own keys laid over it.
    #[serde(skip)]
    pub cache: CacheSettings,
}

/// Refuses a host that no request could have, or the route would silently never apply.
fn host<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    let host = String::deserialize(from)?.to_ascii_lowercase();
    let name = host.strip_prefix("*.").unwrap_or(&host);
    let is_plain = |found: &Authority| {
        let has_good_port = found.port_u16().is_some() || found.host() == name;
        has_good_port && !name.contains(['*', '@', ',']) && !found.host().split('.').any(str::is_empty)
    };
    let Some(authority) = name.parse().ok().filter(is_plain) else {
        return Err(D::Error::custom("write one name, such as \"api.example.com\" or \"*.example.com\""));
    };
    if authority.port_u16().is_some_and(|port| name != host || [80, 443].contains(&port)) {
        return Err(D::Error::custom("leave the port out: clients do not name 80 or 443, and a wildcard takes none"));
    }
    Ok(Some(host))
}

/// Refuses what would match no entry, while its author believes those entries purged.
fn invalidates<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let targets = Vec::<String>::deserialize(from)?;
    for target in &targets {
        let exact = match target.strip_prefix("tag:") {
            Some(tag) if !tag.is_empty() && tag == tag.trim() => tag,
            None if target.starts_with('/') => target.strip_suffix('*').unwrap_or(target),
            _ => {
                let forms = "a path (\"/shops\"), a prefix (\"/search*\") or a tag (\"tag:shops\")";
                return Err(D::Error::custom(format!("{target:?} is not {forms}")));
            }
        };
        if exact.replace("{*", "{").contains('*') {
            return Err(D::Error::custom(format!("{target:?}: `*` stands only at the end of a path")));
        }
    }
    Ok(targets)
}
