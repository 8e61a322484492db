//! The memory tier, and the only user of moka.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

use bytes::Bytes;
use crossbeam_utils::CachePadded;
use foldhash::fast::RandomState;
use moka::sync::Cache;

use crate::clock::{FOREVER, Millis};
use crate::entry::{Entry, Variants};
use crate::key::{Key, Url};
use crate::rules::Reason;

/// Nothing here expires by itself: that would cost every hit a timer. Readers check, and `sweep` frees.
pub struct Memory {
    real: Cache<Key, Slot, RandomState>,
    /// Negative entries and markers, apart so that a flood of unknown ids evicts nothing real.
    small: Cache<Key, Slot, RandomState>,
    /// Bytes ever put in.
    written: AtomicU64,
    bytes_per_turn: u64,
    turn: CachePadded<AtomicU64>,
    /// Part of the key of each large slot that was put in lately.
    lately_put: Box<[AtomicU64]>,
}

#[derive(Clone)]
pub enum Slot {
    Entry(Arc<Entry>),
    Variants(Arc<Until<Variants>>),
    /// The last reply was not shareable, so requests need not wait for each other.
    Unshareable(Arc<Until<Reason>>),
    /// An entry's body in another coding, or `None` where that could not be made.
    Rendition(Arc<Until<Option<Bytes>>>),
}

/// A value that is of use until some moment.
pub struct Until<T> {
    pub value: T,
    end: AtomicI64,
}

impl Memory {
    pub fn new(size: u64) -> Self {
        let cache = |size| {
            Cache::builder()
                .max_capacity(size)
                .weigher(|_, slot: &Slot| slot.weight())
                .build_with_hasher(RandomState::default())
        };
        let small = size / SMALL_SHARE;
        Self {
            real: cache(size - small),
            small: cache(small),
            written: 0.into(),
            bytes_per_turn: (size / TURNS).max(1),
            turn: CachePadded::default(),
            lately_put: (0..LATELY_PUT).map(|_| AtomicU64::new(0)).collect(),
        }
    }

    pub fn get(&self, key: &Key) -> Option<Slot> {
        self.real.get(key).or_else(|| self.small.get(key))
    }

    /// For a request that has already looked once, and must not make a missing key seem twice as popular.
    pub fn get_again(&self, key: &Key) -> Option<Slot> {
        [&self.real, &self.small].into_iter().find(|cache| cache.contains_key(key))?.get(key)
    }

    pub fn put(&self, key: Key, slot: Slot) {
        let (home, other) = if slot.is_small() { (&self.small, &self.real) } else { (&self.real, &self.small) };
        let weight = u64::from(slot.weight());
        if !slot.is_small() && self.is_outsize(weight) && self.was_turned_away(&key) {
            self.reserve(key);
        }
        home.insert(key, slot);
        other.invalidate(&key);
        let before = self.written.fetch_add(weight, Ordering::Relaxed);
        let has_passed = |step| (before + weight) / step != before / step;
        if has_passed(self.bytes_per_turn) {
            self.turn.fetch_add(1, Ordering::Relaxed);
        }
        // Left to itself, moka evicts only after 64 writes, however large they are.
        if has_passed(EVICT_EVERY) {
            home.run_pending_tasks();
        }
    }

    /// Whether it would have to evict several entries. Among those of its own size, moka judges it fairly.
    fn is_outsize(&self, weight: u64) -> bool {
        weight <= self.bytes_per_turn && weight * self.real.entry_count() > OUTSIZE * self.real.weighted_size()
    }

    /// Notes the key, and returns whether it was put in a moment ago and is gone already.
    fn was_turned_away(&self, key: &Key) -> bool {
        let mark = key.number() as u64;
        self.lately_put[mark as usize % LATELY_PUT].swap(mark, Ordering::Relaxed) == mark
            && !self.real.contains_key(key)
    }

    /// moka admits a key only if it is read more than all that it evicts put together, and counts reads to 15, so
    /// a large entry never gets in among small ones. A lapsed marker competes for it: replacing needs no admission.
    fn reserve(&self, key: Key) {
        self.real.insert(key, Slot::Unshareable(Until::new(Reason::TooLarge, -FOREVER)));
        self.real.run_pending_tasks();
    }

    /// Changes long before new entries could push out one that was just read.
    pub fn turn(&self) -> u64 {
        self.turn.load(Ordering::Relaxed)
    }

    pub fn remove(&self, key: &Key) {
        self.real.invalidate(key);
        self.small.invalidate(key);
    }

    /// Frees what is of no more use. It walks every entry, so keep it off the workers.
    pub fn sweep(&self, now: Millis) {
        for cache in [&self.real, &self.small] {
            cache.iter().filter(|(_, slot)| slot.end() <= now).for_each(|(key, _)| cache.invalidate(&*key));
        }
    }

    /// It walks every entry, so keep it off the workers.
    pub fn entries_for(&self, url: &Url) -> impl Iterator<Item = (Key, Arc<Entry>)> {
        self.real.iter().chain(&self.small).filter_map(|(key, slot)| match slot {
            Slot::Entry(entry) if entry.is_for(url) => Some((*key, entry)),
            _ => None,
        })
    }

    /// Entries and bytes held, after any evictions that are due.
    pub fn usage(&self) -> (u64, u64) {
        self.real.run_pending_tasks();
        self.small.run_pending_tasks();
        (self.real.entry_count() + self.small.entry_count(), self.real.weighted_size() + self.small.weighted_size())
    }
}

impl Slot {
    /// When it stops being of use.
    pub fn end(&self) -> Millis {
        match self {
            Self::Entry(entry) if entry.about.has_validator() => {
                entry.about.usable_until().max(entry.about.expires().max(entry.about.received) + KEPT_FOR_VALIDATORS)
            }
            Self::Entry(entry) => entry.about.usable_until(),
            Self::Variants(variants) => variants.end(),
            Self::Unshareable(marker) => marker.end(),
            Self::Rendition(rendition) => rendition.end(),
        }
    }

    fn is_small(&self) -> bool {
        match self {
            Self::Entry(entry) => entry.about.freshness.negative,
            Self::Unshareable(_) => true,
            Self::Variants(_) | Self::Rendition(_) => false,
        }
    }

    fn weight(&self) -> u32 {
        let size = match self {
            Self::Entry(entry) => entry.size(),
            Self::Variants(variants) => variants.value.names.iter().map(|name| 32 + name.as_str().len()).sum(),
            Self::Unshareable(_) => 0,
            Self::Rendition(rendition) => rendition.value.as_ref().map_or(0, Bytes::len),
        };
        u32::try_from(size + OVERHEAD).unwrap_or(u32::MAX)
    }
}

impl<T> Until<T> {
    pub fn new(value: T, end: Millis) -> Arc<Self> {
        Arc::new(Self { value, end: end.into() })
    }

    pub fn end(&self) -> Millis {
        self.end.load(Ordering::Relaxed)
    }

    pub fn end_at(&self, end: Millis) {
        self.end.fetch_min(end, Ordering::Relaxed);
    }

    pub fn extend(&self, end: Millis) {
        self.end.fetch_max(end, Ordering::Relaxed);
    }
}

/// Negative entries and markers get one part in this many.
const SMALL_SHARE: u64 = 32;
const TURNS: u64 = 16;
const EVICT_EVERY: u64 = 1 << 20;
/// Times the average entry.
const OUTSIZE: u64 = 4;
const LATELY_PUT: usize = 1024;
/// What moka's and our own bookkeeping take for each entry.
const OVERHEAD: usize = 560;
const KEPT_FOR_VALIDATORS: Millis = 10 * 60 * 1000;

#[cfg(test)]
mod tests {
    use super::*;

    /// As a request does: look, and fill on a miss. Returns whether it was a hit.
    fn read(memory: &Memory, name: u32, size: usize) -> bool {
        let key = Key::of(&name.to_be_bytes());
        let is_hit = matches!(memory.get(&key), Some(Slot::Rendition(_)));
        if !is_hit {
            memory.put(key, Slot::Rendition(Until::new(Some(vec![0u8; size].into()), FOREVER)));
        }
        memory.usage();
        is_hit
    }

    #[test]
    fn a_busy_large_entry_gets_into_a_memory_full_of_small_ones() {
        let memory = Memory::new(2 << 20);
        for name in (0..2500).chain(0..2500) {
            read(&memory, name, 500);
        }
        assert!((0..30).any(|_| read(&memory, u32::MAX, 100_000)));
        assert!(memory.usage().1 <= 2 << 20);
    }
}
