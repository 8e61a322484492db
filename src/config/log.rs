//! `[log]` and `[trace]`: what is recorded, and how.

use std::path::PathBuf;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::{Secret, values};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LogSettings {
    pub format: LogFormat,
    pub level: LogLevel,
    pub access: AccessFormat,
    /// Standard output when absent.
    #[serde(deserialize_with = "values::some_path")]
    pub access_file: Option<PathBuf>,
    /// The query parameters whose values may appear in the access log and in traces; `*` for all.
    pub show_query: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AccessFormat {
    #[default]
    Off,
    Combined,
    Json,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TraceSettings {
    /// Where spans are posted.
    #[serde(deserialize_with = "collector")]
    pub url: Secret,
    /// The share of new traces to record. A request with a `traceparent` follows its caller's choice.
    #[serde(default = "default_sample", deserialize_with = "values::fraction")]
    pub sample: f64,
    #[serde(default = "default_service")]
    pub service: String,
}

fn collector<'de, D: Deserializer<'de>>(from: D) -> Result<Secret, D::Error> {
    let url = reqwest::Url::parse(&String::deserialize(from)?).ok();
    let mut url = url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        Error::custom("not an HTTP URL; write the collector's OTLP/HTTP address, such as \"http://localhost:4318\"")
    })?;
    if url.path() == "/" {
        url.set_path("/v1/traces");
    }
    Ok(Secret(url.into()))
}

fn default_sample() -> f64 {
    1.0
}

fn default_service() -> String {
    "seawall".into()
}
