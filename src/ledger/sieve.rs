//! Clears most entries of recent records with no lock and no digest. Beside steady writes, nearly every hit on a key
//! that is not among the hottest has some records to look through.
//!
//! It only ever errs towards "look in the books", so a collision costs time and purges nothing.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::record::{KINDS, decoded, folder, site, subject};
use super::{Kind, Subject};
use crate::key::Url;

/// Each number is a head of the ledger, which is published after it and so orders it.
pub struct Sieve {
    /// Of the latest record of each kind.
    latest: [AtomicU64; KINDS.len()],
    /// Of the latest record of a URL or a path whose subject ends in these bits.
    places: Box<[AtomicU64; PLACES]>,
}

/// The last bits of the digests by which a record can name a URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prints {
    url: u16,
    path: u16,
    site: u16,
}

impl Default for Sieve {
    fn default() -> Self {
        Self { latest: Default::default(), places: Box::new([const { AtomicU64::new(0) }; PLACES]) }
    }
}

impl Sieve {
    pub fn enter(&self, kind: Kind, subject: u128, head: u64) {
        self.latest[kind as usize].store(head, Relaxed);
        if matches!(kind, Kind::Url | Kind::Path) {
            self.place(subject as u16).store(head, Relaxed);
        }
    }

    /// Whether no record since `stamp` can match the entry.
    pub fn clears(&self, stamp: u64, entry: &Subject, prints: Prints) -> bool {
        let has_news = |kind| self.latest[kind as usize].load(Relaxed) > stamp;
        let marked = |print| self.place(print).load(Relaxed) > stamp;
        let marked_here = |print| marked(print) || marked(print ^ prints.site);
        let may_match = |kind| match kind {
            Kind::All | Kind::Prefix => true,
            Kind::Url => marked_here(prints.url),
            Kind::Path => marked_here(prints.path),
            Kind::Missing => entry.negative,
            Kind::Tag => !entry.tags.is_empty(),
            Kind::Created => false,
        };
        !KINDS.into_iter().any(|kind| has_news(kind) && may_match(kind))
    }

    fn place(&self, print: u16) -> &AtomicU64 {
        &self.places[usize::from(print) % PLACES]
    }
}

impl Prints {
    pub fn of(url: &Url) -> Self {
        Self {
            url: subject(Kind::Url, 0, &decoded(&url.target)) as u16,
            path: subject(Kind::Path, 0, folder(&decoded(url.path()))) as u16,
            site: site(&url.host) as u16,
        }
    }
}

/// With 100 paths written since an entry's last read, it is cleared 19 times in 20.
const PLACES: usize = 4096;
