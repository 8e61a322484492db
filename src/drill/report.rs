//! What a drill found, as JSON and as tables.

use std::fmt;

use serde::Serialize;

use crate::demo::figures::{Figures, side_by_side};

#[derive(Serialize)]
pub struct Report {
    scale: f64,
    /// The scenarios in which a check failed on the protected side.
    pub failed: Vec<String>,
    scenarios: Vec<Comparison>,
}

#[derive(Serialize)]
pub struct Comparison {
    pub name: String,
    pub story: String,
    pub unprotected: Rehearsal,
    pub protected: Rehearsal,
}

#[derive(Serialize)]
pub struct Rehearsal {
    #[serde(flatten)]
    pub figures: Figures,
    pub checks: Vec<Check>,
}

#[derive(Serialize)]
pub struct Check {
    promise: String,
    held: bool,
    seen: String,
}

impl Report {
    pub fn new(scale: f64, scenarios: Vec<Comparison>) -> Self {
        let failed = scenarios.iter().filter(|scenario| scenario.protected.checks.iter().any(|check| !check.held));
        Self { scale, failed: failed.map(|scenario| scenario.name.clone()).collect(), scenarios }
    }
}

impl Check {
    pub fn new(promise: impl Into<String>, held: bool, seen: String) -> Self {
        Self { promise: promise.into(), held, seen }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { unprotected, protected, .. } = self;
        f.write_str(&side_by_side(("plain cache", &unprotected.figures), ("Seawall", &protected.figures)))?;
        for (plain, check) in unprotected.checks.iter().zip(&protected.checks) {
            writeln!(f, "  {:<7}{}: {}", if check.held { "ok" } else { "FAILED" }, check.promise, check.seen)?;
            writeln!(f, "         (plain cache: {})", plain.seen)?;
        }
        Ok(())
    }
}
