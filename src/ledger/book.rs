//! An exact map of the latest records of one strength, hard or soft.

use std::cell::LazyCell;
use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;

use super::record::{KINDS, decoded, folder, site, subject};
use super::{Kind, Record, Subject};

/// When something was last purged.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mark {
    /// By this node's own count.
    pub local: u64,
    /// By the log's count; 0 where the log has not said.
    pub shared: u64,
}

#[derive(Default)]
pub struct Book {
    marks: HashMap<u128, Mark>,
    /// Oldest first, each with the `local` that it was entered under.
    order: VecDeque<([u8; 16], u64)>,
    /// Stands for purges of everything, and for the records that no longer fit: those might match anything.
    everything: Mark,
    /// These two let a check skip the digests that cannot find anything new.
    latest: [Mark; KINDS.len()],
    prefix_lengths: BTreeMap<u16, Mark>,
}

impl Book {
    pub fn enter(&mut self, record: &Record, mark: Mark, capacity: usize) {
        if record.kind == Kind::All {
            return self.everything.raise(mark);
        }
        if record.kind == Kind::Prefix {
            self.prefix_lengths.entry(record.detail).or_default().raise(mark);
        }
        if self.order.len() >= capacity {
            self.forget_oldest();
        }
        self.latest[record.kind as usize].raise(mark);
        self.marks.entry(record.subject).or_default().raise(mark);
        self.order.push_back((record.subject.to_ne_bytes(), mark.local));
    }

    /// Whether a record that matches `entry` has a mark that `is_newer`.
    pub fn touches(&self, entry: &Subject, is_newer: impl Fn(&Mark) -> bool) -> bool {
        let target = LazyCell::new(|| decoded(&entry.url.target));
        let path = LazyCell::new(|| decoded(entry.url.path()));
        let site = LazyCell::new(|| site(&entry.url.host));
        let has_news = |kind| is_newer(&self.latest[kind as usize]);
        let marked = |subject| self.marks.get(&subject).is_some_and(&is_newer);
        let marked_here = |kind, text: &[u8]| {
            let on_every_host = subject(kind, 0, text);
            marked(on_every_host) || marked(on_every_host ^ *site)
        };
        let parent = || folder(&path).rsplitn(2, |&byte| byte == b'/').nth(1).unwrap_or_default();
        let lengths = self.prefix_lengths.iter().filter(|(_, mark)| is_newer(mark));
        let mut prefixes = lengths.filter_map(|(length, _)| target.get(..usize::from(*length)));

        is_newer(&self.everything)
            || has_news(Kind::Path) && marked_here(Kind::Path, folder(&path))
            || has_news(Kind::Url) && marked_here(Kind::Url, &target)
            || has_news(Kind::Missing) && entry.negative && marked_here(Kind::Missing, parent())
            || has_news(Kind::Prefix) && prefixes.any(|prefix| marked_here(Kind::Prefix, prefix))
            || has_news(Kind::Tag) && entry.tags.lines().any(|tag| marked(Record::tag(tag).subject))
    }

    /// The log's numbers start again, so those from before mean nothing.
    pub fn forget_shared_numbers(&mut self) {
        let summaries = self.latest.iter_mut().chain(self.prefix_lengths.values_mut()).chain([&mut self.everything]);
        self.marks.values_mut().chain(summaries).for_each(|mark| mark.shared = 0);
    }

    fn forget_oldest(&mut self) {
        let Some((subject, local)) = self.order.pop_front() else { return };
        let subject = u128::from_ne_bytes(subject);
        // Where the same thing was purged again later, nothing is lost.
        if let Some(&mark) = self.marks.get(&subject).filter(|mark| mark.local == local) {
            self.marks.remove(&subject);
            self.everything.raise(mark);
        }
    }
}

impl Mark {
    fn raise(&mut self, to: Self) {
        *self = Self { local: self.local.max(to.local), shared: self.shared.max(to.shared) };
    }
}
