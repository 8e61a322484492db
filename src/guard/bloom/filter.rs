//! The ids that a node believes to exist: those of the source, and those that it has learned besides.

use std::collections::HashSet;

use parking_lot::{Mutex, RwLock};
use prometheus::IntGauge;
use tokio::sync::Notify;

use super::bits::Bits;

#[derive(Default)]
pub struct Filter {
    state: RwLock<State>,
    /// Learned on this node, and not yet in Redis.
    unshared: Mutex<Vec<u64>>,
    pub rebuild_now: Notify,
}

#[derive(Default)]
struct State {
    bits: Option<Bits>,
    /// Kept exactly, to be added to every new build: its source may have been read before they existed.
    learned: HashSet<u64>,
    learned_before: HashSet<u64>,
    gauges: Vec<IntGauge>,
}

impl Filter {
    /// True of every id until the first build.
    pub fn may_exist(&self, digest: u64) -> bool {
        self.state.read().bits.as_ref().is_none_or(|bits| bits.contains(digest))
    }

    /// Takes a new build in one step, so that no request finds a gap.
    pub fn install(&self, mut bits: Bits) {
        let mut state = self.state.write();
        state.all_learned().for_each(|digest| bits.insert(digest));
        state.bits = Some(bits);
        state.report();
    }

    /// Adds an id that another node found. False if it was learned already.
    pub fn learn(&self, digest: u64) -> bool {
        let mut state = self.state.write();
        if !state.learned.insert(digest) {
            return false;
        }
        if state.learned.len() >= LEARNED {
            state.learned_before = std::mem::take(&mut state.learned);
        }
        if let Some(bits) = &mut state.bits {
            bits.insert(digest);
        }
        state.report();
        true
    }

    /// Adds an id that this node found. False if the fleet need not hear of it.
    pub fn discover(&self, digest: u64) -> bool {
        let is_new = self.learn(digest);
        if is_new {
            self.keep_unshared(&[digest]);
        }
        is_new
    }

    pub fn take_unshared(&self) -> Vec<u64> {
        std::mem::take(&mut self.unshared.lock())
    }

    pub fn keep_unshared(&self, digests: &[u64]) {
        let mut unshared = self.unshared.lock();
        let room = LEARNED.saturating_sub(unshared.len());
        unshared.extend(digests.iter().take(room));
    }

    /// Takes over what a filter of the same source has learned, when a reload changes its settings.
    pub fn inherit(&self, old: &Self) {
        let learned: Vec<_> = old.state.read().all_learned().collect();
        for digest in learned {
            self.learn(digest);
        }
        let unshared = old.unshared.lock().clone();
        self.keep_unshared(&unshared);
    }

    pub fn report_to(&self, gauges: Vec<IntGauge>) {
        let mut state = self.state.write();
        state.gauges = gauges;
        state.report();
    }
}

impl State {
    fn all_learned(&self) -> impl Iterator<Item = u64> {
        self.learned_before.iter().chain(&self.learned).copied()
    }

    fn report(&self) {
        let ids = self.bits.as_ref().map_or(0, Bits::ids);
        self.gauges.iter().for_each(|gauge| gauge.set(ids as i64));
    }
}

/// At least this many of the latest learned ids, and at most twice as many, outlive a build that lacks them.
pub const LEARNED: usize = 200_000;

#[cfg(test)]
mod tests {
    use super::super::id::digest;
    use super::*;

    #[test]
    fn ids_learned_before_or_between_builds_are_in_every_later_one() {
        let [early, late, listed, unknown] = ["1", "2", "3", "4"].map(digest);
        let filter = Filter::default();
        assert!(filter.may_exist(unknown) && filter.discover(early));
        filter.install(Bits::of(&[listed], 0.001));
        assert!(filter.learn(late) && !filter.discover(late));
        filter.install(Bits::of(&[], 0.001));
        assert_eq!([early, late, listed, unknown].map(|id| filter.may_exist(id)), [true, true, false, false]);
        assert_eq!(filter.take_unshared(), [early]);
    }

    #[test]
    fn only_the_latest_learned_ids_are_kept_exactly() {
        let filter = Filter::default();
        let last = 3 * LEARNED as u64 + 7;
        (0..last).for_each(|digest| assert!(filter.discover(digest)));
        let kept: HashSet<_> = filter.state.read().all_learned().collect();
        assert!(kept.len() <= 2 * LEARNED && (last - LEARNED as u64..last).all(|digest| kept.contains(&digest)));
        assert_eq!(filter.take_unshared().len(), LEARNED);
    }
}
