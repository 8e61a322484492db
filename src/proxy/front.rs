//! One worker's ready-made replies for its busiest keys, and header values that repeat.
//!
//! A hit from here needs no digest, no moka and no parsing, and writes to nothing that another core reads.

use std::cell::OnceCell;
use std::hash::BuildHasher;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::fast::RandomState;
use http::header::{AGE, CACHE_STATUS, CONTENT_LENGTH};
use http::{HeaderMap, HeaderValue, Response};

use super::decide::Decision;
use super::label::{Label, Served};
use super::present::timed;
use crate::body::Body;
use crate::clock::Millis;
use crate::entry::{Entry, Head};
use crate::memory::Slot;
use crate::rules::{Reason, X_CACHE};
use crate::server::Packed;
use crate::telemetry::{Outcome, Tier};

pub struct Front {
    hasher: RandomState,
    places: Box<[Place]>,
    ages: Box<[Option<(i64, HeaderValue)>]>,
    statuses: Box<[Option<(Label, HeaderValue)>]>,
}

#[derive(Default)]
struct Place {
    /// The last key that came here, and how many times in a row: a passing key evicts no busy one.
    hash: u64,
    streak: u8,
    kept: Option<Box<Kept>>,
}

struct Kept {
    material: Box<[u8]>,
    until: Millis,
    /// Memory's turn when it was made. Reads from here are hidden from moka, which must not evict the key for that.
    turn: u32,
    ready: Ready,
}

pub enum Ready {
    Hit(Hit),
    Unshareable(Reason),
}

/// A reply that is right until its `Age` changes, provided that its entry is still fresh.
pub struct Hit {
    pub entry: Arc<Entry>,
    packed: Packed,
    headers: OnceCell<HeaderMap>,
}

impl Default for Front {
    fn default() -> Self {
        Self {
            hasher: RandomState::default(),
            places: (0..PLACES).map(|_| Place::default()).collect(),
            ages: vec![None; VALUES].into(),
            statuses: vec![None; VALUES].into(),
        }
    }
}

impl Front {
    pub fn find(&self, material: &[u8], now: Millis, turn: u32) -> Option<&Ready> {
        let kept = self.places[self.hasher.hash_one(material) as usize % PLACES].kept.as_deref()?;
        (now < kept.until && turn == kept.turn && *kept.material == *material).then_some(&kept.ready)
    }

    /// Notes what memory had for a request that `find` did not serve.
    pub fn offer(&mut self, material: &[u8], slot: &Slot, now: Millis, turn: u32) {
        let hash = self.hasher.hash_one(material);
        let place = &mut self.places[hash as usize % PLACES];
        place.streak = if place.hash == hash { place.streak + 1 } else { 1 };
        place.hash = hash;
        if place.streak < STREAK {
            return;
        }
        place.streak = 0;
        let (until, ready) = match slot {
            Slot::Entry(entry) => {
                let packed =
                    Packed { head: self.head(entry, Outcome::Hit, now), body: Bytes::from_owner(entry.body.clone()) };
                let hit = Hit { entry: entry.clone(), packed, headers: OnceCell::new() };
                (now + 1000 - entry.about.age(now) % 1000, Ready::Hit(hit))
            }
            Slot::Unshareable(marker) => {
                (marker.end().min(now + UNSHAREABLE_FOR), Ready::Unshareable(marker.value.clone()))
            }
            Slot::Variants(_) | Slot::Rendition(_) => return,
        };
        self.places[hash as usize % PLACES].kept =
            Some(Box::new(Kept { material: material.into(), until, turn, ready }));
    }

    /// The stored headers, and ours.
    pub fn head(&mut self, entry: &Entry, outcome: Outcome, now: Millis) -> Head {
        let (age, label) = timed(&entry.about, Label::new(outcome, Tier::Memory), now);
        let age = remembered(&mut self.ages[age as usize % VALUES], age, || age.into());
        let status = cache_status(&mut self.statuses, label);
        entry.about.head.with(&[(&AGE, age), (&CACHE_STATUS, status), (&X_CACHE, &label.x_cache())])
    }

    pub fn labelled(&mut self, reply: Response<Body>, label: Label) -> Served {
        label.on_with(reply, cache_status(&mut self.statuses, label).clone())
    }

    /// Lets go of entries that memory may have evicted.
    pub fn sweep(&mut self, now: Millis) {
        self.places.iter_mut().for_each(|place| _ = place.kept.take_if(|kept| kept.until <= now));
    }
}

impl Hit {
    pub fn answer(&self, is_sent_packed: bool) -> Decision {
        if is_sent_packed {
            return Decision::Packed(self.packed.clone(), Outcome::Hit);
        }
        let mut reply = Response::new(Body::Whole(self.packed.body.clone()));
        *reply.status_mut() = self.entry.about.status;
        *reply.headers_mut() = self.headers.get_or_init(|| self.unpack()).clone();
        Decision::Now(Served { reply, outcome: Outcome::Hit, tier: Tier::Memory })
    }

    fn unpack(&self) -> HeaderMap {
        let mut headers = self.packed.head.unpack(1);
        if !self.packed.body.is_empty() {
            // For HTTP/2, hyper would grow each copy of the map to add it.
            headers.insert(CONTENT_LENGTH, self.packed.body.len().into());
        }
        headers
    }
}

fn cache_status(statuses: &mut [Option<(Label, HeaderValue)>], label: Label) -> &HeaderValue {
    let spread = label.ttl.unwrap_or(0) as usize ^ (label.outcome as usize) << 6 ^ label.detail.map_or(0, str::len);
    remembered(&mut statuses[spread % VALUES], label, || label.cache_status())
}

fn remembered<K: PartialEq>(
    slot: &mut Option<(K, HeaderValue)>,
    key: K,
    make: impl FnOnce() -> HeaderValue,
) -> &HeaderValue {
    slot.take_if(|(known, _)| *known != key);
    &slot.get_or_insert_with(|| (key, make())).1
}

/// How late a busy URL may be seen to have become shareable.
const UNSHAREABLE_FOR: Millis = 50;
const PLACES: usize = 1024;
const VALUES: usize = 512;
const STREAK: u8 = 8;
