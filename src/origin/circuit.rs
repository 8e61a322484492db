//! When one circuit opens and closes. Time is an argument.

use std::time::{Duration, Instant};

use smallvec::SmallVec;

pub struct Circuit {
    since: Instant,
    last_failure: Instant,
    failures: u32,
    successes: u32,
    /// Hashes of the paths that failed. While they are few, they alone are refused.
    culprits: SmallVec<[u64; MAX_CULPRITS + 1]>,
    /// Present while the circuit is open.
    next_probe: Option<Instant>,
}

impl Circuit {
    pub fn new(now: Instant) -> Self {
        Self { since: now, last_failure: now, failures: 0, successes: 0, culprits: SmallVec::new(), next_probe: None }
    }

    pub fn is_open(&self) -> bool {
        self.next_probe.is_some()
    }

    pub fn is_forgotten(&self, now: Instant) -> bool {
        now - self.last_failure >= if self.is_open() { FORGET_OPEN } else { WINDOW }
    }

    pub fn admits(&mut self, path: u64, now: Instant) -> bool {
        match self.next_probe {
            Some(probe) if self.blames(path) => {
                if now >= probe {
                    self.next_probe = Some(now + PROBE_EVERY);
                }
                now >= probe
            }
            _ => true,
        }
    }

    pub fn succeeded(&mut self, path: u64, now: Instant) {
        if self.is_open() && self.blames(path) {
            *self = Self::new(now);
        }
        self.successes = self.successes.saturating_add(1);
    }

    pub fn failed(&mut self, path: u64, now: Instant) {
        if !self.is_open() && now - self.since >= WINDOW {
            *self = Self::new(now);
        }
        if self.failures == 0 {
            self.since = now;
        }
        self.last_failure = now;
        self.failures = self.failures.saturating_add(1);
        if !self.blames(path) {
            self.culprits.push(path);
        }
        let lasting = self.failures >= MIN_FAILURES && now - self.since >= MIN_SPAN;
        if !self.is_open() && lasting && self.successes < self.failures.div_ceil(FAILURES_PER_SUCCESS) {
            self.next_probe = Some(now + PROBE_EVERY);
        }
    }

    fn blames(&self, path: u64) -> bool {
        self.culprits.len() > MAX_CULPRITS || self.culprits.contains(&path)
    }
}

const WINDOW: Duration = Duration::from_secs(5);
const MIN_FAILURES: u32 = 10;
/// One burst of failures says nothing about the calls that come after it.
const MIN_SPAN: Duration = Duration::from_secs(1);
const FAILURES_PER_SUCCESS: u32 = 10;
const MAX_CULPRITS: usize = 8;
pub const PROBE_EVERY: Duration = Duration::from_secs(1);
/// Longer than the default time-out, within which a probe reports back.
const FORGET_OPEN: Duration = Duration::from_secs(120);

#[cfg(test)]
mod tests {
    use super::*;

    /// A circuit after 100 calls, `gap` milliseconds apart, and the time of the last.
    fn after(gap: u64, call: impl Fn(u64) -> Result<u64, u64>) -> (Circuit, Instant) {
        let mut now = Instant::now();
        let mut circuit = Circuit::new(now);
        for nth in 0..100 {
            now += Duration::from_millis(gap);
            match call(nth) {
                Ok(path) => circuit.succeeded(path, now),
                Err(path) => circuit.failed(path, now),
            }
        }
        (circuit, now)
    }

    #[test]
    fn lasting_failure_opens_it_and_one_probe_a_second_finds_the_way_back() {
        let (mut circuit, now) = after(15, Err);
        assert!(!circuit.admits(500, now));
        let later = now + PROBE_EVERY;
        assert_eq!([circuit.admits(500, later), circuit.admits(501, later)], [true, false]);
        circuit.succeeded(500, later);
        assert!(circuit.admits(501, later));
    }

    #[test]
    fn a_burst_a_trickle_or_a_fair_share_of_successes_leaves_it_closed() {
        assert!(!after(1, Err).0.is_open());
        assert!(!after(1000, Err).0.is_open());
        assert!(!after(15, |nth| if nth % 5 == 4 { Ok(nth) } else { Err(nth) }).0.is_open());
    }

    #[test]
    fn a_few_broken_paths_shut_out_only_themselves() {
        let (mut circuit, now) = after(15, |nth| Err(nth % 3));
        assert!(circuit.admits(7, now));
        circuit.succeeded(7, now);
        assert!(!circuit.admits(2, now));
    }
}
