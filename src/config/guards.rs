//! The settings of a route's guards, and `[hot]`.

use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ParamSettings {
    pub min: Option<i64>,
    pub max: Option<i64>,
    pub pattern: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BloomSettings {
    pub param: String,
    pub source: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RateLimitSettings {
    pub rate: String,
    pub per: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DegradeSettings {
    pub miss_rate: f64,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReplySettings {
    pub status: u16,
    pub body: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HotSettings {
    /// Reads a second.
    pub threshold: u64,
}

impl Default for HotSettings {
    fn default() -> Self {
        Self { threshold: 1000 }
    }
}
