//! `[origin]`: the service behind the proxy.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use super::values;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OriginSettings {
    /// Empty only where every request must match a route with an origin of its own.
    #[serde(rename = "url")]
    pub urls: Vec<String>,
    pub host: OriginHost,
    #[serde(deserialize_with = "values::duration")]
    pub timeout: Duration,
    pub max_concurrency: usize,
    pub ca: Option<PathBuf>,
}

impl Default for OriginSettings {
    fn default() -> Self {
        Self {
            urls: Vec::new(),
            host: OriginHost::Preserve,
            timeout: Duration::from_secs(60),
            max_concurrency: 512,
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
