//! What is stored for a request, where and until when, or why nothing is.

use std::sync::Arc;

use http::request::Parts;
use http::{HeaderName, StatusCode};

use super::Setup;
use crate::clock::Millis;
use crate::entry::{Entry, Stored, Usability};
use crate::fill::Client;
use crate::key::{Caller, Key, Survey, Url};
use crate::memory::Slot;
use crate::redis::pieces::Server;
use crate::rules::{Reason, bypass};
use crate::telemetry::Tier;

#[derive(Debug)]
pub struct Inspection {
    pub route: Arc<str>,
    /// `None` where the request goes past the cache.
    pub key: Option<Key>,
    /// Why it goes past the cache, or why its last reply was not stored.
    pub reason: Option<Reason>,
    /// The request's headers that are part of its key, and those that the reply varies on.
    pub selecting: Vec<HeaderName>,
    /// Every variant of the URL in memory, and this request's own in Redis.
    pub copies: Vec<StoredCopy>,
}

#[derive(Debug)]
pub struct StoredCopy {
    pub key: Key,
    pub tier: Tier,
    /// Whether this is the variant that the request selects.
    pub selected: bool,
    pub usability: Usability,
    pub status: StatusCode,
    pub age: Millis,
    /// Freshness left; negative once stale.
    pub ttl: Millis,
    pub lifetime: Millis,
    pub bytes: usize,
    pub tags: Vec<String>,
}

impl Setup {
    /// Never calls the origin. `request` has an absolute URI or a `Host`.
    pub async fn inspect(&self, request: &Parts) -> Inspection {
        let tls = request.uri.scheme_str() == Some("https") && self.config.server.tls.is_some();
        let spelt = Url::of(request, tls);
        let route = self.routes.find(&spelt.host, spelt.path()).route;
        let url = spelt.normalised(&route.sharing);
        let survey = Survey::new(Client { address: None, tls, worker: 0 }.caller(&request.headers, route), &url);
        let mut reason = bypass(&request.method, false, url.path(), &survey, route.policy());
        let mut selecting: Vec<_> = survey.selecting.iter().map(|(name, _)| (*name).clone()).collect();
        selecting.dedup();

        let (mut key, mut in_redis) = (None, None);
        if reason.is_none() {
            let primary = survey.key(&url);
            if let Some(Slot::Variants(variants)) = self.cache().memory.get(&primary) {
                selecting.extend_from_slice(&variants.value.names);
            }
            let found = self.look_up(primary, &survey.caller, None);
            if let Some(Slot::Unshareable(marker)) = &found.slot
                && self.cache().clock.now() < marker.end()
            {
                reason = Some(marker.value.clone());
            }
            in_redis = self.read_redis(&url, primary, &survey.caller).await;
            key = Some(in_redis.as_ref().filter(|_| found.slot.is_none()).map_or(found.key, |(key, _)| *key));
        }

        let (cache, owned) = (self.cache().clone(), url.to_static());
        let in_memory =
            tokio::task::spawn_blocking(move || cache.memory.entries_for(&owned).take(MAX_COPIES).collect());
        let in_memory: Vec<_> = in_memory.await.unwrap_or_default();
        let copies = (in_memory.iter().map(|(key, entry)| (*key, Tier::Memory, &**entry)))
            .chain(in_redis.iter().map(|(key, entry)| (*key, Tier::Redis, entry)))
            .map(|(own, tier, entry)| self.describe(own, tier, Some(own) == key, entry, &url));
        let mut copies: Vec<_> = copies.collect();
        copies.sort_by_key(|copy| !copy.selected);
        Inspection { route: route.name.clone(), key, reason, selecting, copies }
    }

    async fn read_redis(&self, url: &Url<'_>, primary: Key, caller: &Caller<'_>) -> Option<(Key, Entry)> {
        let cache = self.cache();
        let entries = cache.leases.as_ref()?.entries(0);
        let shelf = entries.shelf(url);
        let read = async |key| {
            Stored::decode(&entries.get(Server::Master, &shelf, key).await.ok()??, key, cache.invalidator.offset())
        };
        let (key, stored) = match read(primary).await? {
            Stored::Variants(variants) => {
                let key = caller.variant(primary, &variants.names);
                (key, read(key).await?)
            }
            entry => (primary, entry),
        };
        let (Stored::Entry(about, body), ledger) = (stored, &cache.invalidator.ledger) else { return None };
        let (stamp, standing) = (ledger.head(), ledger.check_shared(about.position?, &about.subject(url)));
        Some((key, Entry::new(about, body, url, stamp, standing)))
    }

    fn describe(&self, key: Key, tier: Tier, selected: bool, entry: &Entry, url: &Url) -> StoredCopy {
        let (about, now) = (&entry.about, self.cache().clock.now());
        StoredCopy {
            key,
            tier,
            selected,
            usability: self.cache().usability(entry, url),
            status: about.status,
            age: about.age(now),
            ttl: about.expires() - now,
            lifetime: about.freshness.age + about.freshness.fresh_for,
            bytes: entry.body.len(),
            tags: about.tags.lines().map(String::from).collect(),
        }
    }
}

const MAX_COPIES: usize = 100;
