//! `bloom`: where the ids that exist are listed, and what to say about the others.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use http::Uri;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::limits::share;
use super::{Headers, ReplySettings};
use crate::config::values;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BloomSettings {
    /// The path or query parameter that holds the id.
    pub param: String,
    /// The ids that exist: a file, a URL or `redis-set://KEY`.
    pub source: Source,
    /// Sent to a `source` that is a URL.
    #[serde(default)]
    pub headers: Headers,
    /// The column or JSON field that holds the id, in the source and in replies to writes.
    #[serde(default = "default_field")]
    pub field: String,
    /// The share of unknown ids that the filter lets through.
    #[serde(default = "default_false_positives", deserialize_with = "false_positives")]
    pub false_positive_rate: f64,
    /// How often the source is read again.
    #[serde(default = "default_rebuild", deserialize_with = "rebuild")]
    pub rebuild: Duration,
    /// Unknown ids a second that still go to the origin.
    #[serde(default = "default_probes")]
    pub probes: u32,
    /// Paths whose writes answer with a new id, besides the route's own collection.
    #[serde(default, deserialize_with = "paths")]
    pub created_by: Vec<String>,
    /// The answer for an unknown id. By default, a plain 404.
    pub reply: Option<ReplySettings>,
}

/// Where a list is kept.
#[derive(Clone, PartialEq)]
pub enum Source {
    File(PathBuf),
    Url(String),
    /// Written `redis-set://KEY`: a set on the server of `[redis]`.
    RedisSet(String),
}

impl<'de> Deserialize<'de> for Source {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        values::path_or_url(from)?.parse().map_err(D::Error::custom)
    }
}

impl FromStr for Source {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let Some((scheme, rest)) = text.split_once("://") else { return Ok(Self::File(text.into())) };
        match scheme.to_ascii_lowercase().as_str() {
            "http" | "https" if text.parse::<Uri>().is_ok() => Ok(Self::Url(text.into())),
            "redis-set" if !rest.is_empty() => Ok(Self::RedisSet(rest.into())),
            _ => Err("write a file's path, an http:// or https:// URL, or \"redis-set://KEY\""),
        }
    }
}

/// Leaves out a URL's password and query, so it is safe to log.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::RedisSet(key) => write!(f, "redis-set://{key}"),
            Self::Url(url) => {
                let url: Uri = url.parse().unwrap_or_default();
                let host = url.authority().and_then(|authority| authority.as_str().rsplit('@').next());
                write!(f, "{}://{}{}", url.scheme_str().unwrap_or_default(), host.unwrap_or_default(), url.path())
            }
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn false_positives<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    Some(share(from)?).filter(|rate| *rate >= 1e-6).ok_or_else(|| D::Error::custom("the lowest rate is 0.000001"))
}

fn rebuild<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    Some(values::duration(from)?)
        .filter(|every| (1..=365 * 24 * 3600).contains(&every.as_secs()))
        .ok_or_else(|| D::Error::custom("must be between \"1s\" and \"365d\""))
}

fn paths<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let paths = Vec::<String>::deserialize(from)?;
    for path in &paths {
        if !path.starts_with('/') {
            return Err(D::Error::custom(format!("{path:?} must start with `/`")));
        }
        matchit::Router::new().insert(path, ()).map_err(|error| D::Error::custom(format!("{path:?}: {error}")))?;
    }
    Ok(paths)
}

fn default_field() -> String {
    "id".into()
}

fn default_false_positives() -> f64 {
    0.001
}

fn default_rebuild() -> Duration {
    Duration::from_secs(3600)
}

fn default_probes() -> u32 {
    10
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_is_shown_without_its_secrets() {
        let source = "https://ann:hunter2@ids.test:8443/shops?token=abc".parse::<Source>().unwrap();
        assert_eq!(format!("{source} {source:?}"), "https://ids.test:8443/shops https://ids.test:8443/shops");
    }

    #[test]
    fn a_source_of_an_unknown_kind_is_not_taken_for_a_file() {
        for text in ["redis-set://", "redis://cache.test/ids", "s3://bucket/ids.txt", "http://"] {
            assert!(text.parse::<Source>().is_err(), "{text}");
        }
    }
}
