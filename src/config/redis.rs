//! `[redis]`: the store that a fleet shares.

use std::path::PathBuf;

use serde::Deserialize;

use super::Secret;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RedisSettings {
    pub url: Secret,
    pub namespace: String,
    pub ca: Option<PathBuf>,
    pub read_from_replicas: bool,
}

impl Default for RedisSettings {
    fn default() -> Self {
        Self { url: Secret::default(), namespace: "seawall".into(), ca: None, read_from_replicas: false }
    }
}
