//! Hands a shareable reply to its waiters as it comes, and stores it once it is whole.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{AGE, CONTENT_LENGTH, VARY};
use http::{HeaderMap, HeaderValue, Response, StatusCode};

use super::{Fill, Landing, Shared, Source, gunzip};
use crate::body::{Body, has_token};
use crate::clock::Millis;
use crate::entry::{About, Entry, Head, Usability, Variants};
use crate::key::{Coding, Key};
use crate::ledger::{Stamp, Standing, site};
use crate::memory::{Slot, Until};
use crate::redis::entries::{Deposit, Ending};
use crate::rules::{Encoding, Freshness, X_CACHE, is_negative_body, is_personal, vary_names};

pub struct Fetched {
    pub reply: Response<Body>,
    pub source: Source,
    pub asked: Coding,
    pub encoding: Encoding,
    pub tags: Vec<String>,
    pub freshness: Freshness,
    pub stamp: Stamp,
    pub sent: Millis,
    pub received: Millis,
    pub for_fleet: bool,
}

impl Fill {
    pub(super) async fn keep(&mut self, fetched: Fetched) -> Result<Deposit, Ending> {
        let Fetched { reply, source, asked, encoding, tags, freshness, stamp, sent, received, for_fleet } = fetched;
        let (mut head, body) = reply.into_parts();
        let variant = self.variant(&head.headers, encoding, asked);
        if matches!(encoding, Encoding::Compressible | Encoding::Decodable) {
            vary_on_coding(&mut head.headers);
        }
        head.headers.remove(CONTENT_LENGTH);
        let about = About {
            id: self.cache.invalidator.name.another().0,
            status: head.status,
            head: Head::pack(&head.headers, |name| name != AGE && name != X_CACHE && !is_personal(name)),
            tags: tags.join("\n").into(),
            encoding,
            received,
            freshness,
            took: received - sent,
            position: stamp.shared,
        };
        let mut headers = Some(head.headers);
        let order = self.order.clone();
        let entry = |about, body| Arc::new(Entry::new(about, body, &order.want.url, stamp.local, Standing::Clear));
        let shared = |entry| Shared { variant: variant.clone(), ..Shared::whole(entry, stamp.local, source) };

        let body = match body {
            Body::Whole(body) if source == Source::Revalidated => body,
            Body::Whole(body) => Bytes::copy_from_slice(&body),
            stream => Box::pin(self.relay(stream, shared(entry(about.clone(), Bytes::new())), &mut headers)).await?,
        };
        let entry = entry(self.settled(about, &body), body);
        let key = variant.as_ref().map_or(self.order.want.primary, |(_, key)| *key);
        if source != Source::Error && self.usability(&entry) != Usability::Purged {
            self.remember(key, &entry);
            if let Some((variants, _)) = &variant {
                self.remember_variants(variants, &entry);
            }
            if key != self.key && self.key != self.order.want.primary {
                self.cache.memory.remove(&self.key);
            }
        }
        self.pilot.close();
        self.land_with(Landing::Reply(shared(entry.clone())), headers, None);
        match source {
            Source::Error => Err(Ending::Failed),
            _ if entry.about.came_expired() => Err(Ending::Unshareable),
            _ => for_fleet.then(|| self.deposit(key, &entry, variant)).flatten().ok_or(Ending::Unstored),
        }
    }

    pub(super) fn remember(&self, key: Key, entry: &Arc<Entry>) {
        let slot = Slot::Entry(entry.clone());
        let primary = self.order.want.primary;
        if key != primary
            && let Some(Slot::Variants(variants)) = self.cache.memory.get(&primary)
        {
            variants.extend(slot.end());
        }
        self.cache.memory.put(key, slot);
    }

    fn remember_variants(&self, variants: &Arc<Until<Variants>>, entry: &Arc<Entry>) {
        let primary = self.order.want.primary;
        if !matches!(self.cache.memory.get(&primary), Some(Slot::Variants(known)) if known.value == variants.value) {
            variants.extend(Slot::Entry(entry.clone()).end());
            self.cache.memory.put(primary, Slot::Variants(variants.clone()));
        }
    }

    /// Worked out from what the origin was sent, which may not be what the client sent.
    fn variant(&self, reply: &HeaderMap, encoding: Encoding, asked: Coding) -> Option<(Arc<Until<Variants>>, Key)> {
        let names = vary_names(reply, encoding, &self.order.caller());
        if names.is_empty() {
            return None;
        }
        let (want, sent) = (&self.order.want, self.order.for_origin(asked));
        let key = want.client.caller(sent.headers(), &want.route).variant(want.primary, &names);
        Some((Until::new(Variants { names }, 0), key))
    }

    /// Makes the entry negative if its body says "not found".
    fn settled(&self, mut about: About, body: &[u8]) -> About {
        let route = &self.order.want.route;
        if !route.negative_bodies.is_empty() && about.status == StatusCode::OK && body.len() <= MAX_NEGATIVE_BODY {
            let decoded = gunzip(body, MAX_NEGATIVE_BODY);
            if is_negative_body(decoded.as_deref().unwrap_or(body), &route.negative_bodies) {
                about.freshness = about.freshness.as_negative(route.policy());
            }
        }
        about
    }

    fn deposit(&self, key: Key, entry: &Entry, variant: Option<(Arc<Until<Variants>>, Key)>) -> Option<Deposit> {
        let want = &self.order.want;
        Some(Deposit {
            key,
            value: entry.about.encode(&entry.body, key, self.cache.invalidator.offset())?,
            life: (entry.about.usable_until() - self.cache.clock.now()).clamp(LEAST_LIFE, MOST_LIFE),
            site: site(&want.url.host),
            variants: variant.map(|(variants, _)| (want.primary, variants.value.encode(want.primary))),
        })
    }
}

fn vary_on_coding(headers: &mut HeaderMap) {
    if !has_token(headers, VARY, "accept-encoding") {
        headers.append(VARY, HeaderValue::from_static("Accept-Encoding"));
    }
}

const MAX_NEGATIVE_BODY: usize = 16 << 10;
/// Long enough for the nodes that wait to collect it.
const LEAST_LIFE: Millis = 500;
/// Even a never-expiring entry must leave Redis once no node refreshes it.
const MOST_LIFE: Millis = 30 * 24 * 3600 * 1000;
