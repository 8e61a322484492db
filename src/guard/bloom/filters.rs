//! A node's filters: one for each source, shared by the routes that name it and kept across reloads.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::filter::Filter;
use super::upkeep::Upkeep;
use crate::config::{BloomSettings, Source};
use crate::ledger::Record;
use crate::redis::filters::SharedFilter;
use crate::redis::once::Once;

#[derive(Default)]
pub struct Filters {
    live: Mutex<Vec<Weak<LiveFilter>>>,
}

/// A filter that is kept current for as long as a route holds it.
pub struct LiveFilter {
    pub filter: Arc<Filter>,
    family: blake3::Hash,
    recipe: blake3::Hash,
    _upkeep: AbortOnDropHandle<()>,
}

impl Filters {
    /// The filter for these settings. A new one starts loading on the current runtime.
    pub fn open(&self, settings: &BloomSettings, fleet: Option<&Once>) -> Arc<LiveFilter> {
        let (family, recipe) = (family(&settings.source), recipe(settings));
        let relatives = self.matching(|live| live.family == family);
        if let Some(same) = relatives.iter().find(|live| live.recipe == recipe) {
            return same.clone();
        }
        let filter = Arc::new(Filter::default());
        relatives.iter().for_each(|relative| filter.inherit(&relative.filter));
        let [family_name, recipe_name] = [family, recipe].map(|hash| hash.to_hex()[..32].to_owned());
        let share = |once: &Once| (once.clone(), SharedFilter::new(once, &family_name, &recipe_name, settings.rebuild));
        let task = format!("filter:{recipe_name}");
        let upkeep = Upkeep { filter: filter.clone(), settings: settings.clone(), task, fleet: fleet.map(share) };
        let _upkeep = AbortOnDropHandle::new(tokio::spawn(upkeep.run()));
        let opened = Arc::new(LiveFilter { filter, family, recipe, _upkeep });
        let mut live = self.live.lock();
        live.retain(|filter| filter.strong_count() > 0);
        live.push(Arc::downgrade(&opened));
        opened
    }

    /// Applies a record of the log. Where two families share a tag both learn the id, which costs only an origin call.
    pub fn learn(&self, tag: u16, id: u128) {
        for live in self.matching(|live| live.tag() == tag) {
            live.filter.learn(id as u64);
        }
    }

    pub fn matching(&self, is_wanted: impl Fn(&LiveFilter) -> bool) -> Vec<Arc<LiveFilter>> {
        self.live.lock().iter().filter_map(Weak::upgrade).filter(|live| is_wanted(live)).collect()
    }
}

impl LiveFilter {
    /// Adds an id here. Returns the record that tells the fleet, unless it has been told.
    pub fn discover(&self, digest: u64) -> Option<Record> {
        self.filter.discover(digest).then(|| self.record(digest))
    }

    pub fn record(&self, digest: u64) -> Record {
        Record::created(self.tag(), digest.into())
    }

    fn tag(&self) -> u16 {
        let [high, low, ..] = *self.family.as_bytes();
        u16::from_be_bytes([high, low])
    }
}

/// Names the set of ids. Nodes may keep one file in different folders.
fn family(source: &Source) -> blake3::Hash {
    blake3::hash(match source {
        Source::File(path) => path.file_name().unwrap_or_default().as_encoded_bytes(),
        Source::Url(name) | Source::RedisSet(name) => name.as_bytes(),
    })
}

/// Names everything that decides the bits, and when they are due.
fn recipe(settings: &BloomSettings) -> blake3::Hash {
    let BloomSettings { source, headers, field, false_positive_rate, rebuild, .. } = settings;
    let mut hasher = blake3::Hasher::new();
    hasher.update(family(source).as_bytes());
    hasher.update(format!("{source}\n{field}\n{false_positive_rate}\n{}\n", rebuild.as_millis()).as_bytes());
    for (name, value) in &headers.0 {
        hasher.update(name.as_ref()).update(b":").update(value.as_bytes()).update(b"\n");
    }
    hasher.finalize()
}
