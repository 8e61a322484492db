//! What was purged when. An entry is valid while no record that matches it is newer than its stamp.

mod book;
mod record;
mod sieve;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::RwLock;

use self::book::{Book, Mark};
pub use self::record::{Kind, Record, decoded, is_address, site};
pub use self::sieve::Prints;
use self::sieve::Sieve;
use crate::key::Url;

/// How many records the log and each ledger keep. An entry not read during that many may be a miss.
pub const CAPACITY: usize = 200_000;

pub struct Ledger {
    /// This node's own count of what it has applied. It outlives epochs.
    head: AtomicU64,
    books: RwLock<Books>,
    /// Written only under the books' lock.
    sieve: Sieve,
    capacity: usize,
}

#[derive(Default)]
struct Books {
    hard: Book,
    soft: Book,
    /// The last `head` at which records may have been missed.
    gap: u64,
    run: Option<Run>,
}

/// The stretch of the log that this node has applied without a break.
#[derive(Clone, Copy)]
pub struct Run {
    pub start: u64,
    pub end: Position,
}

/// A place in the fleet's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub epoch: u64,
    pub number: u64,
}

/// The ledger's state at one moment, by both counts.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    pub local: u64,
    pub shared: Option<Position>,
}

/// What records are matched against.
pub struct Subject<'a> {
    pub url: &'a Url<'a>,
    /// One a line.
    pub tags: &'a str,
    pub negative: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Clear,
    /// This node may have missed a record for it.
    Doubted,
    SoftPurged,
    Purged,
}

impl Ledger {
    pub fn new(capacity: usize) -> Self {
        Self { head: AtomicU64::new(0), books: RwLock::default(), sieve: Sieve::default(), capacity }
    }

    /// Takes no lock: a hit compares this with its entry's stamp, and goes further only if they differ.
    pub fn head(&self) -> u64 {
        self.head.load(Ordering::Acquire)
    }

    pub fn stamp(&self) -> Stamp {
        let books = self.books.read();
        Stamp { local: self.head(), shared: books.run.map(|run| run.end) }
    }

    pub fn run(&self) -> Option<Run> {
        self.books.read().run
    }

    /// `number` is the records' place in the log, or `None` for those that have not reached it.
    pub fn apply(&self, records: &[Record], number: Option<u64>) {
        let mut books = self.books.write();
        let mark = Mark { local: self.head() + 1, shared: number.unwrap_or(0) };
        for record in records.iter().filter(|record| record.kind != Kind::Created) {
            let book = if record.soft { &mut books.soft } else { &mut books.hard };
            book.enter(record, mark, self.capacity);
            self.sieve.enter(record.kind, record.subject, mark.local);
        }
        if let (Some(run), Some(number)) = (&mut books.run, number) {
            run.end.number = number;
        }
        self.head.store(mark.local, Ordering::Release);
    }

    /// Follows the log from `start`, having perhaps missed what came before.
    pub fn begin_run(&self, start: Position) {
        let mut books = self.books.write();
        books.hard.forget_shared_numbers();
        books.soft.forget_shared_numbers();
        books.run = Some(Run { start: start.number, end: start });
        books.gap = self.head() + 1;
        self.sieve.enter(Kind::All, 0, books.gap);
        self.head.store(books.gap, Ordering::Release);
    }

    /// For an entry that this node stamped.
    pub fn check(&self, stamp: u64, subject: &Subject) -> Standing {
        let books = self.books.read();
        let doubt = if books.gap > stamp { Standing::Doubted } else { Standing::Clear };
        books.standing(subject, |mark| mark.local > stamp).max(doubt)
    }

    /// As `check`, but as a rule far quicker. It answers for the records up to a `head` that was read before it.
    pub fn check_quickly(&self, stamp: u64, subject: &Subject, prints: Prints) -> Standing {
        if self.sieve.clears(stamp, subject, prints) { Standing::Clear } else { self.check(stamp, subject) }
    }

    /// For an entry from Redis.
    pub fn check_shared(&self, stamp: Position, subject: &Subject) -> Standing {
        let books = self.books.read();
        match books.run {
            Some(run) if run.end.epoch == stamp.epoch && stamp.number >= run.start => {
                books.standing(subject, |mark| mark.shared > stamp.number)
            }
            _ => Standing::Purged,
        }
    }
}

impl Run {
    /// Whether the batch that ends at `position` is part of it.
    pub fn covers(&self, position: Position) -> bool {
        position.epoch == self.end.epoch && (self.start + 1..=self.end.number).contains(&position.number)
    }
}

impl Books {
    fn standing(&self, subject: &Subject, is_newer: impl Fn(&Mark) -> bool) -> Standing {
        if self.hard.touches(subject, &is_newer) {
            Standing::Purged
        } else if self.soft.touches(subject, &is_newer) {
            Standing::SoftPurged
        } else {
            Standing::Clear
        }
    }
}
