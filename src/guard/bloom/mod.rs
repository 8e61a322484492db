//! Turns away ids that do not exist, and learns those that come to.

mod bits;
mod filter;
mod filters;
mod id;
mod probe;
mod source;
mod upkeep;

use std::borrow::Cow;
use std::sync::Arc;

use http::StatusCode;
use serde_json::Value;

pub use self::bits::Bits;
pub use self::filters::{Filters, LiveFilter};
use self::probe::Probes;
pub use self::probe::{Probe, Verdict};
pub use self::source::{from_file, from_list};
use super::canned::Canned;
use crate::config::BloomSettings;
use crate::ledger::Record;

/// One route's use of a filter.
pub struct IdCheck {
    pub param: String,
    pub live: Arc<LiveFilter>,
    pub reply: Arc<Canned>,
    field: String,
    probes: Probes,
    /// The paths whose writes answer with a new id, without a trailing slash.
    creators: Vec<matchit::Router<()>>,
}

impl IdCheck {
    pub fn new(path: &str, settings: &BloomSettings, live: Arc<LiveFilter>) -> anyhow::Result<Self> {
        let reply = match &settings.reply {
            Some(reply) => Canned::load(reply, StatusCode::NOT_FOUND)?,
            None => Canned::text(StatusCode::NOT_FOUND, "Not found"),
        };
        let paths = settings.created_by.iter().map(String::as_str).chain([collection(path, &settings.param)]);
        let creators = paths.map(|path| {
            let mut router = matchit::Router::new();
            router.insert(without_last_slash(path), ()).map(|()| router)
        });
        Ok(Self {
            param: settings.param.clone(),
            live,
            reply: Arc::new(reply),
            field: settings.field.clone(),
            probes: Probes::new(settings.probes),
            creators: creators.collect::<Result<_, _>>()?,
        })
    }

    /// Refuses only a request whose every id is unknown, and only once the probes are spent.
    pub fn judge<'a>(&self, ids: impl Iterator<Item = Cow<'a, str>>) -> Verdict {
        let Some((digest, count)) = self.unknown(ids) else { return Verdict::Pass };
        match self.probes.send(&self.live, digest) {
            // A 200 for several ids does not say which of them exists.
            Verdict::Probe(_) if count > 1 => Verdict::Pass,
            verdict => verdict,
        }
    }

    /// Where there are ids and the filter knows none: the last one's digest, and how many there are.
    pub fn unknown<'a>(&self, ids: impl Iterator<Item = Cow<'a, str>>) -> Option<(u64, usize)> {
        let mut digests = ids.filter(|id| !id.is_empty()).map(|id| id::digest(&id)).zip(1..);
        digests.try_fold(None, |_, last| (!self.live.filter.may_exist(last.0)).then_some(Some(last)))?
    }

    pub fn discover(&self, id: &str) -> Option<Record> {
        self.live.discover(id::digest(id))
    }

    /// Gives a record even for a known id, so that a caller who repeats it hears whether it has arrived.
    pub fn add(&self, id: &str) -> Record {
        let digest = id::digest(id);
        self.live.filter.discover(digest);
        self.live.record(digest)
    }

    pub fn is_created_by(&self, path: &str) -> bool {
        self.creators.iter().any(|router| router.at(without_last_slash(path)).is_ok())
    }

    /// Learns the ids in a write's reply: `7`, `{"id":7}`, `{"data":7}`, `{"shop":{"id":7}}`, or arrays of those.
    pub fn discover_in(&self, reply: &Value, records: &mut Vec<Record>) {
        match reply {
            Value::String(id) => records.extend(self.discover(id)),
            Value::Number(id) => records.extend(self.discover(&id.to_string())),
            Value::Array(items) => items.iter().for_each(|item| self.discover_in(item, records)),
            Value::Object(fields) => {
                let is_id =
                    |name: &str| name.eq_ignore_ascii_case(&self.field) || name.eq_ignore_ascii_case(&self.param);
                // Where an object has an id, those nested in it belong to other things.
                let has_id = fields.keys().any(|name| is_id(name));
                for (name, value) in fields {
                    let is_nested = value.is_object() || value.get(0).is_some_and(Value::is_object);
                    if is_id(name) || matches!(name.as_str(), "data" | "result" | "ids") || (is_nested && !has_id) {
                        self.discover_in(value, records);
                    }
                }
            }
            Value::Null | Value::Bool(_) => {}
        }
    }
}

/// `/shops/` for `/shops/{id}/menu`. Where the id is in the query, the path itself.
fn collection<'a>(path: &'a str, param: &str) -> &'a str {
    let before = path.split_once(&format!("{{{param}}}")).or_else(|| path.split_once(&format!("{{*{param}}}")));
    before.and_then(|(before, _)| before.rfind('/')).map_or(path, |slash| &path[..=slash])
}

fn without_last_slash(path: &str) -> &str {
    path.strip_suffix('/').filter(|rest| !rest.is_empty()).unwrap_or(path)
}
