//! What moka last said of a key, so that it need not be asked again. Its lookups miss the processor's cache five
//! times, and a note's once.

use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};

use super::Slot;
use crate::entry::Entry;
use crate::key::{Digest, Key};

/// Keys share places. Whoever asks moka for a key, or changes it, holds its place meanwhile.
pub struct Notes(Box<[Mutex<Note>]>);

pub struct Note {
    key: Key,
    is_absent: bool,
    turn: u32,
    /// Weak, so that an evicted entry is freed.
    entry: Weak<Entry>,
}

impl Notes {
    pub fn new(places: usize) -> Self {
        Self((0..places.max(1)).map(|_| Mutex::new(Note::BLANK)).collect())
    }

    pub fn lock(&self, key: &Key) -> MutexGuard<'_, Note> {
        self.0[key.number() as usize % self.0.len()].lock()
    }

    /// Lets go of what is left of freed entries.
    pub fn sweep(&self) {
        for mut note in self.0.iter().map(Mutex::lock).filter(|note| note.entry.strong_count() == 0) {
            note.entry = Weak::new();
        }
    }
}

impl Note {
    const BLANK: Self = Self { key: Digest([0; 16]), is_absent: false, turn: 0, entry: Weak::new() };

    /// The key's entry, if moka has been asked for it in this turn.
    pub fn entry(&self, key: &Key, turn: u32) -> Option<Arc<Entry>> {
        if self.key == *key && self.turn == turn { self.entry.upgrade() } else { None }
    }

    /// Whether moka certainly has nothing under the key.
    pub fn lacks(&self, key: &Key) -> bool {
        self.is_absent && self.key == *key
    }

    pub fn write(&mut self, key: Key, turn: u32, found: Option<&Slot>) {
        let entry = if let Some(Slot::Entry(entry)) = found { Arc::downgrade(entry) } else { Weak::new() };
        *self = Self { key, is_absent: found.is_none(), turn, entry };
    }

    pub fn erase(&mut self, key: &Key) {
        if self.key == *key {
            *self = Self::BLANK;
        }
    }
}
