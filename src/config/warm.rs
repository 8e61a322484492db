//! `[warm]`: the entries to fill before anyone asks.

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use croner::Cron;
use http::header::ACCEPT;
use http::uri::Authority;
use http::{HeaderMap, HeaderValue};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::{Headers, Rate, Source, values};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WarmSettings {
    /// Whole URLs, or paths on `host`.
    #[serde(deserialize_with = "urls")]
    pub urls: Vec<String>,
    /// A list of URLs: one a line, CSV or JSON.
    #[serde(deserialize_with = "values::some_path")]
    pub file: Option<PathBuf>,
    /// A file, or a URL that is fetched through the proxy.
    #[serde(deserialize_with = "sitemap")]
    pub sitemap: Option<Source>,
    /// The host of URLs that are only a path.
    #[serde(deserialize_with = "host")]
    pub host: Option<Authority>,
    /// Each URL is fetched once with each set of headers.
    #[serde(deserialize_with = "variants")]
    pub headers: Vec<Headers>,
    /// Warm when the node starts.
    pub at_start: bool,
    /// A cron expression, in the node's time zone.
    #[serde(deserialize_with = "schedule")]
    pub schedule: Option<Cron>,
    /// Requests that all warm-ups together may make.
    pub rate: Rate,
    /// Requests that one warm-up has open at once.
    pub concurrency: NonZeroU16,
    /// How long `/readyz` may wait for the warm-up at start.
    #[serde(deserialize_with = "values::duration")]
    pub ready_wait: Duration,
}

impl WarmSettings {
    pub fn has_sources(&self) -> bool {
        !self.urls.is_empty() || self.file.is_some() || self.sitemap.is_some()
    }
}

impl Default for WarmSettings {
    fn default() -> Self {
        Self {
            urls: Vec::new(),
            file: None,
            sitemap: None,
            host: None,
            headers: vec![Headers(HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("*/*"))]))],
            at_start: true,
            schedule: None,
            rate: Rate::per_second::<50>(),
            concurrency: const { NonZeroU16::new(8).unwrap() },
            ready_wait: Duration::ZERO,
        }
    }
}

/// Whether this text is meant as something to warm: a whole URL, or a path.
pub fn is_url_or_path(text: &str) -> bool {
    let starts = |start: &str| text.get(..start.len()).is_some_and(|found| found.eq_ignore_ascii_case(start));
    starts("/") || starts("http://") || starts("https://")
}

fn urls<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let urls = Vec::<String>::deserialize(from)?;
    match urls.iter().position(|url| !is_url_or_path(url)) {
        Some(index) => Err(D::Error::custom(format!("URL {} must start with http://, https:// or /", index + 1))),
        None => Ok(urls),
    }
}

fn sitemap<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Source>, D::Error> {
    match values::path_or_url(from)?.parse() {
        Ok(Source::RedisSet(_)) | Err(_) => {
            Err(D::Error::custom("expected a file's path, or an http:// or https:// URL"))
        }
        Ok(source) => Ok(Some(source)),
    }
}

fn host<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Authority>, D::Error> {
    let host = String::deserialize(from)?.parse().ok().filter(|host: &Authority| !host.as_str().contains('@'));
    host.map(Some).ok_or_else(|| D::Error::custom("expected a host as clients send it, such as \"api.example.com\""))
}

fn schedule<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Cron>, D::Error> {
    let explain = |error| D::Error::custom(format!("{error}; \"0 4 * * *\" is every day at 04:00"));
    let cron: Cron = String::deserialize(from)?.parse().map_err(explain)?;
    cron.find_next_occurrence(&chrono::Utc::now(), false).map_err(|_| D::Error::custom("that time never comes"))?;
    Ok(Some(cron))
}

fn variants<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Headers>, D::Error> {
    let variants = Vec::deserialize(from)?;
    if variants.is_empty() { Err(D::Error::custom("an empty list would warm nothing")) } else { Ok(variants) }
}
