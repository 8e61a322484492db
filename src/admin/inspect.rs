//! `/inspect`: what is stored for a request, or why nothing is, in JSON and in words.

use http::header::{ACCEPT, HOST};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode, Uri};
use serde::Deserialize;
use serde_json::{Value, json};

use super::input::{self, ESCAPE};
use super::reply::{Problem, Reply, json};
use crate::advice::Finding;
use crate::body::begins_with;
use crate::entry::Usability;
use crate::key::Url;
use crate::proxy::{Inspection, Setup, StoredCopy};
use crate::telemetry::Tier;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Question {
    url: String,
    /// Each is `Name: value`.
    headers: Vec<String>,
}

pub async fn answer(setup: &Setup, question: Question) -> Reply {
    let request = question.request()?;
    let Inspection { route, key, reason, selecting, copies } = setup.inspect(&request).await;
    // Guards stand behind memory, and in front of Redis.
    let is_hit = |copy: &StoredCopy| copy.selected && copy.tier == Tier::Memory && copy.usability <= Usability::Stale;
    let refusal = refusal(setup, &request).filter(|_| !copies.iter().any(is_hit));
    let reason = reason.as_ref().map(Finding::of);
    let (verdict, summary) = match (&refusal, &reason) {
        (Some(refusal), _) => ("refused", refusal.text.as_str()),
        (None, Some(reason)) => ("pass", reason.text.as_str()),
        (None, None) => verdict(&copies),
    };
    let report = json!({
        "url": request.uri.to_string(),
        "verdict": verdict,
        "summary": summary,
        "reason": refusal.as_ref().or(reason.as_ref()),
        "route": *route,
        "key": key.map(|key| key.to_string()),
        "selecting": selecting.iter().map(HeaderName::as_str).collect::<Value>(),
        "variants": copies.iter().filter(|copy| copy.usability != Usability::Purged).map(describe).collect::<Value>(),
    });
    Ok(json(StatusCode::OK, &report))
}

impl Question {
    pub fn in_query(request: &Parts) -> Result<Self, Problem> {
        let mut question = Self::default();
        for (name, value) in input::query(request) {
            match &*name {
                "url" => question.url = value.into(),
                "header" => question.headers.push(value.into()),
                _ => return Err(Problem::in_field(name, format!("expected url or header; {ESCAPE}"))),
            }
        }
        Ok(question)
    }

    /// The request that curl would send for this URL and these headers.
    fn request(&self) -> Result<Parts, Problem> {
        if self.headers.len() > MOST_HEADERS {
            return Err(Problem::in_field("headers", format!("the limit is {MOST_HEADERS}")));
        }
        let mut lines = input::each("headers", &self.headers, |line| header(line))?;
        if !lines.iter().any(|(name, _)| name == ACCEPT) {
            lines.push((ACCEPT, HeaderValue::from_static("*/*")));
        }
        let mut request = Request::new(());
        *request.headers_mut() = lines.into_iter().filter(|(_, value)| !value.is_empty()).collect();
        *request.uri_mut() = self.uri(request.headers()).map_err(|why| Problem::in_field("url", why))?;
        Ok(request.into_parts().0)
    }

    fn uri(&self, headers: &HeaderMap) -> Result<Uri, &'static str> {
        let text = self.url.trim();
        let url = Url::parse_given(text)?;
        let host = headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or(&url.host);
        if host.is_empty() {
            return Err("give the whole URL as clients ask for it, since the host is part of the key");
        }
        let scheme = if begins_with(text.as_bytes(), "https:") { "https" } else { "http" };
        let uri = Uri::builder().scheme(scheme).authority(host).path_and_query(&*url.target).build();
        uri.map_err(|_| "holds a character that no request can; percent-encode it")
    }
}

fn header(line: &str) -> Result<(HeaderName, HeaderValue), &'static str> {
    let parts = line.split_once(':').and_then(|(name, value)| name.trim().parse().ok().zip(value.trim().parse().ok()));
    parts.ok_or("expected one line, as in \"Accept: text/html\"")
}

/// Why a miss would not reach the origin, as far as the request alone decides that.
fn refusal(setup: &Setup, request: &Parts) -> Option<Finding> {
    let url = Url::of(request, request.uri.scheme_str() == Some("https"));
    let matched = setup.routes.find(&url.host, url.path());
    if matched.route.origin.urls.is_empty() {
        let text = "No route matches this host and path, and [origin] has no url, so this request gets a 404.";
        return Some(Finding { code: "no-route", subject: None, text: text.into(), fix: None, caveat: None });
    }
    setup.guards.foresee(&matched, url.query())
}

fn verdict(copies: &[StoredCopy]) -> (&'static str, &'static str) {
    match copies.iter().filter(|copy| copy.selected).map(|copy| copy.usability).min() {
        Some(Usability::Fresh) => ("fresh", "This request is answered from the cache."),
        Some(Usability::Stale) => ("stale", "This request gets the stale copy at once, and sets off its refresh."),
        Some(Usability::OnError) => ("stale", "This request waits for the origin; the old copy serves if that fails."),
        Some(Usability::Expired) => ("stale", "This request waits for the origin to confirm or replace the old copy."),
        Some(Usability::Purged) => {
            ("absent", "The copy was purged, or replaced by a write. The next request fetches it.")
        }
        None if copies.iter().any(|copy| copy.usability != Usability::Purged) => {
            ("absent", "Only other variants are stored: these headers select one that is not.")
        }
        None => (
            "absent",
            "Nothing is stored. Nobody has asked lately with this host and these headers, or the fetch failed.",
        ),
    }
}

fn describe(copy: &StoredCopy) -> Value {
    json!({
        "tier": copy.tier.name(),
        "selected": copy.selected,
        "status": copy.status.as_u16(),
        "age": copy.age / 1000,
        "ttl": copy.ttl.div_euclid(1000),
        "lifetime": copy.lifetime / 1000,
        "bytes": copy.bytes,
        "tags": copy.tags,
    })
}

const MOST_HEADERS: usize = 100;
