//! What clients did and saw, and which faults were in force, all on one clock.

use super::shop::{Item, Page};

#[derive(Default)]
pub struct History {
    pub reads: Vec<Read>,
    pub writes: Vec<Write>,
    pub outages: Vec<Outage>,
}

/// One run of one node: a restart makes a new one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Process {
    pub node: usize,
    pub run: u32,
}

/// In microseconds.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: u64,
    pub end: u64,
}

#[derive(Clone, Debug)]
pub struct Read {
    pub item: Item,
    pub by: Process,
    pub during: Span,
    pub seen: Seen,
}

#[derive(Clone, Debug)]
pub enum Seen {
    Page {
        page: Page,
        source: Source,
        age_header: Option<u64>,
    },
    /// A 200 that is not a whole page of this item for this user.
    Wrong(String),
    Failed(String),
    Hung,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Fresh,
    Stale,
    Origin,
}

/// A write through a node, or a change at the origin followed by a purge.
#[derive(Clone, Debug)]
pub struct Write {
    pub item: Item,
    pub by: Process,
    pub during: Span,
    pub done: Done,
}

#[derive(Clone, Debug)]
pub enum Done {
    /// The client was told that it is finished.
    Version(u64),
    /// A purge that was answered 202.
    Pending(u64),
    Failed(String),
    Hung,
}

/// A fault, from its start until the fleet has been seen to be whole again.
#[derive(Clone, Debug)]
pub struct Outage {
    pub name: String,
    pub during: Span,
    pub harm: Harm,
}

/// What a fault does, in the terms in which the promises state their limits.
#[derive(Clone, Debug, Default)]
pub struct Harm {
    /// Nodes that cannot follow or write the purge log in time.
    pub cut_off: Vec<usize>,
    pub killed: Option<usize>,
    pub paused: Option<usize>,
    /// Redis may lose records that it has taken.
    pub loses_log: bool,
    /// The killed node may take undelivered records with it.
    pub loses_outbox: bool,
    pub two_masters: bool,
    pub origin_fails: bool,
}

impl Span {
    pub fn overlaps(self, other: Span) -> bool {
        self.start <= other.end && other.start <= self.end
    }
}
