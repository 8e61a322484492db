//! `[[route]]`: the settings for some paths.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use super::{
    BloomSettings, CacheSettings, DegradeSettings, OriginSettings, ParamSettings, RateLimitSettings, ReplySettings,
    values,
};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RouteSettings {
    pub path: String,
    /// Lower case; `*.example.com` matches every name below. Without a port it matches every port.
    pub host: Option<String>,
    /// `[origin]` with this route's own keys laid over it.
    pub origin: Option<OriginSettings>,
    #[serde(deserialize_with = "values::some_positive_duration")]
    pub timeout: Option<Duration>,
    pub tags: Vec<String>,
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
