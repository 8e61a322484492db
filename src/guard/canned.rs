//! A reply that a guard gives in the origin's place.

use std::path::Path;

use anyhow::Context;
use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, EXPIRES};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use serde::de::IgnoredAny;

use super::list;
use crate::body::{Body, TEXT};
use crate::config::ReplySettings;

#[derive(Debug)]
pub struct Canned {
    status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
}

impl Canned {
    pub fn load(settings: &ReplySettings, default_status: StatusCode) -> anyhow::Result<Self> {
        let body = match &settings.file {
            Some(file) => list::read_file(file, LARGEST).with_context(|| format!("cannot use {}", file.display()))?,
            None => settings.body.clone().into_bytes(),
        };
        let kind = settings.file.as_deref().and_then(kind_of_file).unwrap_or_else(|| kind_of_text(&body));
        // An editor's byte order mark would stop many JSON parsers.
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body).to_vec();
        Ok(Self::new(settings.status.unwrap_or(default_status), settings.headers.0.clone(), kind, body.into()))
    }

    pub fn text(status: StatusCode, line: &str) -> Self {
        Self::new(status, HeaderMap::new(), TEXT, format!("{line}\n").into())
    }

    fn new(status: StatusCode, mut headers: HeaderMap, kind: &'static str, body: Bytes) -> Self {
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(kind));
        if !matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED) {
            headers.insert(CONTENT_LENGTH, body.len().into());
        }
        // It is not the origin's word, so no cache may keep it, whatever the settings say.
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        for lifetime in [EXPIRES.as_str(), "cdn-cache-control", "surrogate-control"] {
            headers.remove(lifetime);
        }
        Self { status, headers, body }
    }

    pub fn reply(&self) -> Response<Body> {
        let mut reply = Response::new(Body::Whole(self.body.clone()));
        *reply.status_mut() = self.status;
        *reply.headers_mut() = self.headers.clone();
        reply
    }
}

fn kind_of_file(file: &Path) -> Option<&'static str> {
    Some(match file.extension()?.to_str()?.to_ascii_lowercase().as_str() {
        "json" => JSON,
        "html" | "htm" => HTML,
        "xml" => "application/xml",
        "css" => "text/css",
        "js" => "text/javascript",
        "svg" => "image/svg+xml",
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        _ => return None,
    })
}

fn kind_of_text(body: &[u8]) -> &'static str {
    match body.trim_ascii_start() {
        [b'<', b'?', ..] => "application/xml",
        [b'<', ..] => HTML,
        json if serde_json::from_slice::<IgnoredAny>(json).is_ok() => JSON,
        _ => TEXT,
    }
}

const JSON: &str = "application/json";
const HTML: &str = "text/html; charset=utf-8";
const LARGEST: usize = 8 << 20;
