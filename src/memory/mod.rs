//! The memory tier, and the only user of moka.
//!
//! Once `main` is full, a new entry waits in `window`, and competes for a place only if it is read again. TinyLFU alone
//! turns away keys that have just become popular, and LRU alone lets a crawler flush everything.

mod area;
mod notes;
mod slot;
#[cfg(test)]
mod tests;

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use crossbeam_utils::CachePadded;
use moka::policy::EvictionPolicy;

use self::area::Area;
use self::notes::Notes;
pub use self::slot::{Slot, Until};
use crate::clock::Millis;
use crate::entry::Entry;
use crate::key::{Key, Url};

/// Nothing here expires by itself. Readers check, and `sweep` frees.
pub struct Memory {
    main: Area,
    window: Area,
    /// Negative entries and markers, apart so that a flood of unknown ids evicts nothing real.
    small: Area,
    notes: Notes,
    /// Bytes ever put in.
    written: CachePadded<AtomicU64>,
    bytes_per_turn: u64,
    turn: CachePadded<AtomicU32>,
}

impl Memory {
    pub fn new(size: u64) -> Self {
        let (window, small) = (size / WINDOW_SHARE, size / SMALL_SHARE);
        Self {
            main: Area::new(size - window - small, EvictionPolicy::tiny_lfu()),
            window: Area::new(window, EvictionPolicy::lru()),
            small: Area::new(small, EvictionPolicy::tiny_lfu()),
            notes: Notes::new((size / BYTES_PER_NOTE).min(MAX_NOTES) as usize),
            written: CachePadded::default(),
            bytes_per_turn: (size / TURNS).max(1),
            turn: CachePadded::default(),
        }
    }

    /// moka hears of an entry's reads once a turn, so a burst of them does not pass for lasting popularity.
    pub fn get(&self, key: &Key) -> Option<Slot> {
        let (mut note, turn) = (self.notes.lock(key), self.turn());
        if let Some(entry) = note.entry(key, turn) {
            return Some(Slot::Entry(entry));
        }
        let found = (self.main.get(key))
            .or_else(|| self.window.get(key).inspect(|slot| self.promote(*key, slot.clone())))
            .or_else(|| self.small.get(key));
        note.write(*key, turn, found.as_ref());
        found
    }

    /// For a request that has already looked once, and must not make a missing key seem twice as popular.
    pub fn get_again(&self, key: &Key) -> Option<Slot> {
        let note = self.notes.lock(key);
        self.areas().find(|area| !note.lacks(key) && area.has(key))?.get(key)
    }

    pub fn put(&self, key: Key, slot: Slot) {
        let mut note = self.notes.lock(&key);
        let (is_new, weight) = (note.lacks(&key), u64::from(slot.weight()));
        let home = if slot.is_small() {
            &self.small
        } else if self.main.has_room_for(&slot) || weight > self.window.capacity || !is_new && self.is_admitted(&key) {
            &self.main
        } else {
            &self.window
        };
        home.put(key, slot);
        self.areas().filter(|area| !is_new && !ptr::eq(*area, home)).for_each(|area| area.remove(&key));
        note.erase(&key);
        let before = self.written.fetch_add(weight, Relaxed);
        if (before + weight) / self.bytes_per_turn != before / self.bytes_per_turn {
            self.turn.fetch_add(1, Relaxed);
        }
    }

    /// moka judges a newcomer only later, so the window keeps its copy for now.
    fn promote(&self, key: Key, slot: Slot) {
        if u64::from(slot.weight()) <= self.bytes_per_turn {
            self.main.put_fairly(key, slot);
        } else {
            self.main.put(key, slot);
        }
    }

    fn is_admitted(&self, key: &Key) -> bool {
        self.main.has(key) && !self.window.has(key)
    }

    /// Changes long before new entries could push out one that was just read.
    pub fn turn(&self) -> u32 {
        self.turn.load(Relaxed)
    }

    pub fn remove(&self, key: &Key) {
        let mut note = self.notes.lock(key);
        self.areas().for_each(|area| area.remove(key));
        note.erase(key);
    }

    /// Frees what is of no more use. It walks every entry, so keep it off the workers.
    pub fn sweep(&self, now: Millis) {
        for area in self.areas() {
            for (key, _) in area.slots().filter(|(_, slot)| slot.end() <= now) {
                let mut note = self.notes.lock(&key);
                // A fill may have replaced it since.
                if area.get(&key).is_some_and(|slot| slot.end() <= now) {
                    area.remove(&key);
                    note.erase(&key);
                }
            }
        }
        self.notes.sweep();
    }

    /// It walks every entry, so keep it off the workers.
    pub fn entries_for(&self, url: &Url) -> impl Iterator<Item = (Key, Arc<Entry>)> {
        let waiting = self.window.slots().filter(|(key, _)| !self.main.has(key));
        self.main.slots().chain(waiting).chain(self.small.slots()).filter_map(|(key, slot)| match slot {
            Slot::Entry(entry) if entry.is_for(url) => Some((key, entry)),
            _ => None,
        })
    }

    /// Entries and bytes held, after any evictions that are due.
    pub fn usage(&self) -> (u64, u64) {
        self.areas().map(Area::usage).fold((0, 0), |all, one| (all.0 + one.0, all.1 + one.1))
    }

    fn areas(&self) -> impl Iterator<Item = &Area> {
        [&self.main, &self.window, &self.small].into_iter()
    }
}

/// Each gets one part in this many. `benches/run hit-ratio` shows what a change costs.
const WINDOW_SHARE: u64 = 4;
const SMALL_SHARE: u64 = 32;
const TURNS: u64 = 16;
const BYTES_PER_NOTE: u64 = 2048;
const MAX_NOTES: u64 = 1 << 20;
