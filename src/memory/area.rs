//! One moka cache, with its own budget and policy.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crossbeam_utils::CachePadded;
use foldhash::fast::RandomState;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use super::{Slot, Until};
use crate::clock::FOREVER;
use crate::key::Key;
use crate::rules::Reason;

/// Nothing here expires by itself: that would cost every hit a timer.
pub struct Area {
    cache: Cache<Key, Slot, RandomState>,
    pub capacity: u64,
    /// An area that has never been needed costs a lookup nothing.
    is_used: AtomicBool,
    /// Bytes put in since moka last counted and evicted, or a few more.
    uncounted: CachePadded<AtomicU64>,
}

impl Area {
    pub fn new(capacity: u64, policy: EvictionPolicy) -> Self {
        let builder = Cache::builder().max_capacity(capacity).eviction_policy(policy);
        let cache = builder.weigher(|_, slot: &Slot| slot.weight()).build_with_hasher(RandomState::default());
        Self { cache, capacity, is_used: false.into(), uncounted: CachePadded::default() }
    }

    /// Counts as a read of the key, even if it is not here.
    pub fn get(&self, key: &Key) -> Option<Slot> {
        self.used()?.get(key)
    }

    pub fn has(&self, key: &Key) -> bool {
        self.used().is_some_and(|cache| cache.contains_key(key))
    }

    pub fn has_room_for(&self, slot: &Slot) -> bool {
        self.cache.weighted_size() + self.uncounted.load(Relaxed) + u64::from(slot.weight()) <= self.capacity
    }

    /// Under TinyLFU, a full area keeps a new key only if it is read more than those it would evict.
    pub fn put(&self, key: Key, slot: Slot) {
        if self.used().is_none() {
            self.is_used.store(true, Relaxed);
        }
        let weight = u64::from(slot.weight());
        self.cache.insert(key, slot);
        // Left to itself, moka evicts only after 64 writes, however large they are.
        if self.uncounted.fetch_add(weight, Relaxed) + weight > EVICT_EVERY.min(self.capacity / 16) {
            self.settle();
        }
    }

    /// As `put`, but a large slot is judged like a small one.
    ///
    /// moka admits a key only if it is read more than all that it evicts put together, and counts reads to 15, so a
    /// large entry never gets in among small ones. A lapsed marker competes for it: replacing needs no admission.
    pub fn put_fairly(&self, key: Key, slot: Slot) {
        if u64::from(slot.weight()) * self.cache.entry_count() > OUTSIZE * self.cache.weighted_size() {
            self.put(key, Slot::Unshareable(Until::new(Reason::TooLarge, -FOREVER)));
            self.settle();
        }
        self.put(key, slot);
    }

    pub fn remove(&self, key: &Key) {
        self.used().inspect(|cache| cache.invalidate(key));
    }

    pub fn slots(&self) -> impl Iterator<Item = (Key, Slot)> {
        self.cache.iter().map(|(key, slot)| (*key, slot))
    }

    /// Slots and bytes held, after any evictions that are due.
    pub fn usage(&self) -> (u64, u64) {
        self.settle();
        (self.cache.entry_count(), self.cache.weighted_size())
    }

    fn settle(&self) {
        self.uncounted.store(0, Relaxed);
        self.cache.run_pending_tasks();
    }

    fn used(&self) -> Option<&Cache<Key, Slot, RandomState>> {
        self.is_used.load(Relaxed).then_some(&self.cache)
    }
}

const EVICT_EVERY: u64 = 1 << 20;
/// Times the average slot.
const OUTSIZE: u64 = 4;
