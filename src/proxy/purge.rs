//! A purge that someone asked for: through the admin port, or with `PURGE` on the public one.

use std::sync::Arc;

use futures_util::future::{join, join_all};
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Setup;
use super::label::{Label, Served};
use super::visit::Visit;
use crate::invalidate::Delivery;
use crate::key::Url;
use crate::ledger::{Record, is_address};
use crate::rules::take_tags;
use crate::telemetry::{Outcome, Tier};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Purge {
    pub urls: Vec<String>,
    pub tags: Vec<String>,
    pub prefixes: Vec<String>,
    pub all: bool,
    pub soft: bool,
}

/// Nothing was purged.
#[derive(Debug, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct PurgeError {
    pub field: String,
    pub problem: String,
}

impl Setup {
    pub async fn purge(self: &Arc<Self>, purge: &Purge) -> Result<Delivery, PurgeError> {
        let refuse = |field: &str, problem: &str| PurgeError { field: field.into(), problem: problem.into() };
        match purge.urls.len() + purge.tags.len() + purge.prefixes.len() {
            0 if !purge.all => return Err(refuse("urls", "name at least one of urls, tags, prefixes and all")),
            count if count > MAX_ITEMS => {
                return Err(refuse("urls", &format!("more than {MAX_ITEMS} urls, tags and prefixes in one purge")));
            }
            _ => {}
        }
        if let Some(index) = purge.tags.iter().position(|tag| tag.trim().is_empty()) {
            return Err(refuse(&format!("tags[{index}]"), "a tag cannot be empty"));
        }
        let urls: Vec<_> = parse("urls", &purge.urls, exact)?.iter().flat_map(|url| self.spellings(url)).collect();
        let prefixes = parse("prefixes", &purge.prefixes, prefix)?;

        let records = (urls.iter().map(Record::url))
            .chain(prefixes.iter().map(|prefix| Record::prefix(&scoped(prefix, &prefix.target))))
            .chain(purge.tags.iter().map(|tag| Record::tag(tag.trim())))
            .chain(purge.all.then(Record::all));
        let records = records.map(|record| record.softly(purge.soft)).collect();
        let (cache, wait, soft) = (self.cache().clone(), self.config.cache.purge_wait, purge.soft);
        let strict = self.routes.all().iter().any(|route| route.is_strict());
        // A task of its own: a caller that hangs up must not leave it half done.
        let task = self.cache().tasks.spawn(async move {
            let free = async {
                let Some(leases) = cache.leases.as_ref().filter(|_| !soft) else { return };
                for urls in urls.chunks(FREED_AT_ONCE) {
                    let _as_best_it_can = join_all(urls.iter().map(|url| leases.control.free(url))).await;
                }
            };
            // Together they share round trips. Afterwards, freeing would also take what had been fetched again.
            join(cache.invalidator.publish(records, wait, strict), free).await.0
        });
        task.await.map_err(|_| refuse("urls", "the node is stopping"))
    }

    /// A URL as each route that might hold it spells it in keys.
    fn spellings(&self, url: &Url) -> Vec<Url<'static>> {
        let url = scoped(url, &url.target);
        let routes =
            self.config.routes.iter().filter_map(|route| route.host.as_deref()).filter(|_| url.host.is_empty());
        let mut spellings = Vec::new();
        for host in routes.chain([&*url.host]) {
            let spelling = url.normalised(&self.routes.find(host, url.path()).route.sharing).to_static();
            if !spellings.contains(&spelling) {
                spellings.push(spelling);
            }
        }
        spellings
    }
}

impl Purge {
    /// The status and JSON that answer a purge.
    pub fn answer(delivery: &Delivery) -> (StatusCode, Value) {
        let mut answer = json!({ "applied": delivery.applied, "nodes": delivery.nodes });
        let Some(pending) = delivery.pending else { return (StatusCode::OK, answer) };
        answer["reason"] = pending.to_string().into();
        (StatusCode::ACCEPTED, answer)
    }

    /// `PURGE /path`, `/prefix*` or `/prefix.*`; or, with `Surrogate-Key` or `Cache-Tag`, those tags.
    fn from_request(request: &Parts, tls: bool) -> Self {
        let url = Url::of(request, tls);
        let site = if url.host.is_empty() { String::new() } else { format!("http://{}", url.host) };
        let soft = request.headers.get("soft-purge").is_some_and(|soft| soft == "1" || soft == "true");
        let mut purge = Self { tags: take_tags(&mut request.headers.clone(), true), soft, ..Self::default() };
        if purge.tags.is_empty() {
            let list = if url.target.ends_with('*') { &mut purge.prefixes } else { &mut purge.urls };
            list.push(format!("{site}{}", url.target));
        }
        purge
    }
}

impl Visit {
    pub async fn purge(&self, request: &Parts) -> Served {
        let (admin, refused) = (&self.setup.config.admin, Label::new(Outcome::Refused, Tier::Proxy).because("purge"));
        let is_trusted = |address| admin.purge_from.iter().any(|network| network.contains(&address));
        if !admin.accepts(&request.headers) && !self.client_address(request).is_some_and(is_trusted) {
            return refused.on_text(StatusCode::FORBIDDEN, "PURGE needs the admin token, or an address in purge_from");
        }
        match self.setup.purge(&Purge::from_request(request, self.client.tls)).await {
            Ok(delivery) => {
                let (status, answer) = Purge::answer(&delivery);
                let mut served = Label { outcome: Outcome::Pass, ..refused }.on_text(status, &answer.to_string());
                served.reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
                served
            }
            Err(error) => refused.on_text(StatusCode::BAD_REQUEST, &error.to_string()),
        }
    }
}

/// The host that a purge applies to. One sent to a node's address names no site, so it applies to all.
pub fn scope(host: &str) -> &str {
    if is_address(host) { "" } else { host }
}

fn scoped<'a>(url: &'a Url, target: &'a str) -> Url<'a> {
    Url { host: scope(&url.host).into(), target: target.into() }
}

fn parse<'a>(
    field: &str,
    texts: &'a [String],
    read: fn(&str) -> Result<Url<'_>, &'static str>,
) -> Result<Vec<Url<'a>>, PurgeError> {
    let placed = |(index, text): (usize, &'a String)| {
        read(text.trim()).map_err(|problem| PurgeError { field: format!("{field}[{index}]"), problem: problem.into() })
    };
    texts.iter().enumerate().map(placed).collect()
}

/// A wildcard would match nothing, and the caller would believe the entries gone.
fn exact(text: &str) -> Result<Url<'_>, &'static str> {
    let url = Url::parse_given(text)?;
    if url.path().contains('*') || url.target.ends_with("?*") {
        return Err("a URL takes no wildcard: purge by prefix, or write a literal * as %2A");
    }
    Ok(url)
}

fn prefix(text: &str) -> Result<Url<'_>, &'static str> {
    let url = Url::parse_given(text.strip_suffix(".*").unwrap_or(text).trim_end_matches('*'))?;
    if url.path().contains('*') {
        return Err("a prefix takes a wildcard only at its end; write a literal * as %2A");
    }
    Ok(url)
}

const MAX_ITEMS: usize = 10_000;
const FREED_AT_ONCE: usize = 100;
