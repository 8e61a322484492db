//! Lets a few unknown ids a second through, in case the filter is behind the origin.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::{Arc, Weak};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;

use super::filters::LiveFilter;
use crate::ledger::Record;

pub struct Probes {
    budget: Option<DefaultDirectRateLimiter>,
    under_way: Mutex<HashMap<u64, Weak<Unknown>>>,
}

pub enum Verdict {
    Pass,
    Probe(Probe),
    Refuse,
}

/// An id that the filter does not know, on its way to the origin all the same.
#[derive(Clone)]
pub struct Probe(Arc<Unknown>);

struct Unknown {
    live: Arc<LiveFilter>,
    digest: u64,
}

impl Probes {
    pub fn new(each_second: u32) -> Self {
        let budget = NonZeroU32::new(each_second).map(|probes| RateLimiter::direct(Quota::per_second(probes)));
        Self { budget, under_way: Mutex::default() }
    }

    /// Requests for an id that is being probed are free, or a crowd for one new item would mostly be turned away.
    pub fn send(&self, live: &Arc<LiveFilter>, digest: u64) -> Verdict {
        let Some(budget) = &self.budget else { return Verdict::Refuse };
        let mut under_way = self.under_way.lock();
        if under_way.get(&digest).is_some_and(|probe| probe.strong_count() > 0) {
            return Verdict::Pass;
        }
        if budget.check().is_err() {
            // A probe may have found it, and ended, since the caller looked.
            return if live.filter.may_exist(digest) { Verdict::Pass } else { Verdict::Refuse };
        }
        let probe = Arc::new(Unknown { live: live.clone(), digest });
        under_way.retain(|_, probe| probe.strong_count() > 0);
        under_way.insert(digest, Arc::downgrade(&probe));
        Verdict::Probe(Probe(probe))
    }
}

impl Probe {
    pub(in crate::guard) fn exists(self) -> Option<Record> {
        self.0.live.discover(self.0.digest)
    }
}
