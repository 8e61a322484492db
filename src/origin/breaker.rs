//! An origin's circuits. One exists only while calls in it fail, so a healthy origin's calls find none.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Instant;

use arc_swap::ArcSwap;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use parking_lot::Mutex;

use super::circuit::Circuit;
use crate::telemetry::Metrics;

pub struct Breaker {
    circuits: ArcSwap<HashMap<Arc<str>, Arc<Mutex<Circuit>>>>,
    hasher: RandomState,
    metrics: Arc<Metrics>,
}

/// A call, as the breaker tells them apart.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    circuit: &'a str,
    path: u64,
}

impl Breaker {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self { circuits: ArcSwap::default(), hasher: RandomState::default(), metrics }
    }

    pub fn subject<'a>(&self, circuit: &'a str, path: &str) -> Subject<'a> {
        let circuit = circuit.get(..circuit.floor_char_boundary(MAX_NAME_BYTES)).unwrap_or(circuit);
        Subject { circuit, path: self.hasher.hash_one(path) }
    }

    pub fn admits(&self, subject: Subject) -> bool {
        let circuits = self.circuits.load();
        circuits.get(subject.circuit).is_none_or(|circuit| circuit.lock().admits(subject.path, Instant::now()))
    }

    pub fn succeeded(&self, subject: Subject) {
        self.update(subject, Circuit::succeeded);
    }

    pub fn failed(&self, subject: Subject) {
        let has_room = |circuits: &HashMap<_, _>| circuits.len() < MAX_CIRCUITS;
        if !self.update(subject, Circuit::failed) && has_room(&self.circuits.load()) {
            self.circuits.rcu(|circuits| {
                let mut circuits = HashMap::clone(circuits);
                if has_room(&circuits) {
                    circuits.entry(subject.circuit.into()).or_insert(Mutex::new(Circuit::new(Instant::now())).into());
                }
                circuits
            });
            self.update(subject, Circuit::failed);
        }
    }

    /// Each circuit with recent failures, and whether it is open.
    pub fn states(&self) -> Vec<(String, bool)> {
        let circuits = self.circuits.load();
        let mut states: Vec<_> = circuits.iter().map(|(name, it)| (name.to_string(), it.lock().is_open())).collect();
        states.sort();
        states
    }

    pub fn forget_quiet(&self, now: Instant) {
        let before = self.circuits.rcu(|circuits| {
            let mut circuits = HashMap::clone(circuits);
            circuits.retain(|_, circuit| !circuit.lock().is_forgotten(now));
            circuits
        });
        let after = self.circuits.load();
        before.keys().filter(|name| !after.contains_key(*name)).for_each(|name| self.remove_metric(name));
    }

    /// False when there is no such circuit.
    fn update(&self, subject: Subject, change: fn(&mut Circuit, u64, Instant)) -> bool {
        let circuits = self.circuits.load();
        let Some(mut circuit) = circuits.get(subject.circuit).map(|circuit| circuit.lock()) else { return false };
        let was_open = circuit.is_open();
        change(&mut circuit, subject.path, Instant::now());
        if circuit.is_open() != was_open {
            self.metrics.breaker_open.with_label_values(&[subject.circuit]).set(circuit.is_open().into());
            if was_open {
                tracing::info!(circuit = subject.circuit, "circuit breaker closed");
            } else {
                tracing::warn!(circuit = subject.circuit, "circuit breaker opened");
            }
        }
        true
    }

    fn remove_metric(&self, name: &str) {
        // A circuit that never opened has none.
        let _ = self.metrics.breaker_open.remove_label_values(&[name]);
    }
}

impl Drop for Breaker {
    fn drop(&mut self) {
        self.circuits.load().keys().for_each(|name| self.remove_metric(name));
    }
}

/// Clients choose the names where no route matches. Calls beyond these circuits meet only the cap.
const MAX_CIRCUITS: usize = 256;
const MAX_NAME_BYTES: usize = 64;

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn circuits_are_bounded_and_forgotten() {
        let breaker = Breaker::new(Metrics::new(1).unwrap().into());
        breaker.succeeded(breaker.subject("/fine", "/fine"));
        assert_eq!(breaker.states(), []);
        (0..1000).for_each(|nth| breaker.failed(breaker.subject(&format!("/{nth}{}", "é".repeat(99)), "/")));
        assert_eq!(breaker.states().len(), MAX_CIRCUITS);
        assert!(breaker.states().iter().all(|(name, _)| name.len() <= MAX_NAME_BYTES));
        breaker.forget_quiet(Instant::now() + Duration::from_secs(60));
        assert_eq!(breaker.states(), []);
    }
}
