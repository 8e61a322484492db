//! One worker's ready-made replies for its busiest keys, and header values that repeat.
//!
//! A hit from here needs no digest, no moka and no parsing, and writes to nothing that another core reads.

use std::hash::BuildHasher;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::fast::RandomState;
use http::header::AGE;
use http::{HeaderMap, HeaderValue, Response};

use super::label::Label;
use super::present::{OUR_HEADERS, timed};
use crate::body::Body;
use crate::clock::Millis;
use crate::entry::{Entry, Head};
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
    ready: Option<Box<Ready>>,
}

pub struct Ready {
    material: Box<[u8]>,
    pub entry: Arc<Entry>,
    headers: HeaderMap,
    body: Bytes,
    /// When `Age` next changes.
    until: Millis,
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
    /// The caller still has to check that the entry is fresh.
    pub fn find(&self, material: &[u8], now: Millis) -> Option<&Ready> {
        let ready = self.places[self.hasher.hash_one(material) as usize % PLACES].ready.as_deref()?;
        (now < ready.until && *ready.material == *material).then_some(ready)
    }

    /// Notes a hit that `find` did not serve.
    pub fn offer(&mut self, material: &[u8], entry: &Arc<Entry>, now: Millis) {
        let hash = self.hasher.hash_one(material);
        let place = &mut self.places[hash as usize % PLACES];
        place.streak = if place.hash == hash { place.streak.saturating_add(1) } else { 1 };
        place.hash = hash;
        let is_ready = place.ready.as_ref().is_some_and(|ready| now < ready.until && Arc::ptr_eq(&ready.entry, entry));
        if place.streak < STREAK || is_ready {
            return;
        }
        place.streak = 0;
        let mut headers = HeaderMap::new();
        self.write_head(&entry.about.head.detached(), entry, Outcome::Hit, now, &mut headers);
        self.places[hash as usize % PLACES].ready = Some(Box::new(Ready {
            material: material.into(),
            entry: entry.clone(),
            headers,
            body: Bytes::from_owner(entry.body.clone()),
            until: now + 1000 - entry.about.age(now) % 1000,
        }));
    }

    /// The whole stored reply, in a header map that the caller has no more use for.
    pub fn reply(&mut self, entry: &Entry, outcome: Outcome, now: Millis, mut headers: HeaderMap) -> Response<Body> {
        headers.clear();
        self.write_head(&entry.about.head, entry, outcome, now, &mut headers);
        assemble(entry, headers, entry.body.clone())
    }

    pub fn cache_status(&mut self, label: Label) -> HeaderValue {
        let spread = label.ttl.unwrap_or(0) as usize ^ (label.outcome as usize) << 6 ^ label.detail.map_or(0, str::len);
        remembered(&mut self.statuses[spread % VALUES], label, || label.cache_status())
    }

    /// Lets go of entries that memory may have evicted.
    pub fn sweep(&mut self, now: Millis) {
        self.places.iter_mut().for_each(|place| _ = place.ready.take_if(|ready| ready.until <= now));
    }

    fn write_head(&mut self, head: &Head, entry: &Entry, outcome: Outcome, now: Millis, headers: &mut HeaderMap) {
        head.unpack_into(headers, OUR_HEADERS);
        let (age, label) = timed(&entry.about, Label::new(outcome, Tier::Memory), now);
        headers.insert(AGE, remembered(&mut self.ages[age as usize % VALUES], age, || age.into()));
        label.write(headers, self.cache_status(label));
    }
}

impl Ready {
    pub fn reply(&self) -> Response<Body> {
        assemble(&self.entry, self.headers.clone(), self.body.clone())
    }
}

fn assemble(entry: &Entry, headers: HeaderMap, body: Bytes) -> Response<Body> {
    let mut reply = Response::new(Body::Whole(body));
    *reply.status_mut() = entry.about.status;
    *reply.headers_mut() = headers;
    reply
}

fn remembered<K: PartialEq>(
    slot: &mut Option<(K, HeaderValue)>,
    key: K,
    make: impl FnOnce() -> HeaderValue,
) -> HeaderValue {
    match slot {
        Some((known, value)) if *known == key => value.clone(),
        _ => slot.insert((key, make())).1.clone(),
    }
}

const PLACES: usize = 1024;
const VALUES: usize = 512;
/// Enough for moka, which counts to 15, to know the key as popular before its reads are hidden from it.
const STREAK: u8 = 16;
