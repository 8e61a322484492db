//! When an entry is next refreshed: once at a time, early if it is busy, less often while the origin fails.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU8, AtomicU16};

use super::About;
use crate::clock::Millis;

#[derive(Default)]
pub struct Pace {
    not_before: AtomicI64,
    failures: AtomicU8,
    /// Counted only shortly before expiry, and only until there are enough: most hits write nothing.
    late_reads: AtomicU16,
}

impl Pace {
    /// Claims the next refresh. Whoever gets it must `release` it.
    pub fn claim(&self, now: Millis) -> bool {
        let due = self.not_before.load(Relaxed);
        due <= now && self.not_before.compare_exchange(due, Millis::MAX, Relaxed, Relaxed).is_ok()
    }

    /// Allows another refresh from `next`, unless a failure has set a time.
    pub fn release(&self, next: Millis) {
        let _backing_off = self.not_before.compare_exchange(Millis::MAX, next, Relaxed, Relaxed);
    }

    pub fn fail(&self, now: Millis) {
        let failures = self.failures.load(Relaxed).min(MAX_DOUBLINGS);
        self.failures.store(failures + 1, Relaxed);
        self.not_before.store(now + (FIRST_BACK_OFF << failures), Relaxed);
    }

    /// Whether the origin failed this entry so lately that no client should wait to find it failing again.
    pub fn has_just_failed(&self, now: Millis) -> bool {
        self.failures.load(Relaxed) > 0 && now - FAILURE_REMEMBERED < self.not_before.load(Relaxed)
    }

    /// Notes a hit on a fresh entry, and returns whether to refresh it ahead of its expiry.
    pub fn read(&self, about: &About, now: Millis) -> bool {
        let (lead, watch) = windows(about);
        let left = about.expires() - now;
        if left > lead + watch {
            return false;
        }
        let enough = (watch * BUSY_READS_PER_SECOND / 1000).max(3);
        if Millis::from(self.late_reads.load(Relaxed)) < enough {
            self.late_reads.fetch_add(1, Relaxed);
            return false;
        }
        left <= lead
    }

    /// When a refresh should start, to be done before the entry expires.
    pub fn refresh_from(about: &About) -> Millis {
        about.expires() - windows(about).0
    }
}

/// How long before expiry a refresh starts, and for how long before that reads are counted.
fn windows(about: &About) -> (Millis, Millis) {
    let lifetime = about.freshness.fresh_for.max(0);
    let lead = ((lifetime / 20).clamp(150, 2000) + 2 * about.took).min(lifetime / 2);
    (lead, (lifetime - lead).min(2000))
}

/// Low enough that a key read ten times a second on average nearly always counts.
const BUSY_READS_PER_SECOND: Millis = 7;
const FAILURE_REMEMBERED: Millis = 10_000;
const FIRST_BACK_OFF: Millis = 1000;
/// So the longest back-off is 4 s, and a mended origin is noticed soon.
const MAX_DOUBLINGS: u8 = 2;
