//! What a load cost the shop and its clients, and tables of that.

use std::fmt::Write;

use indicatif::HumanCount;
use serde::Serialize;

use super::load::Tally;
use super::shop::Visits;

#[derive(Debug, Serialize)]
pub struct Figures {
    pub requests: usize,
    pub origin_calls: usize,
    pub peak_origin_concurrency: usize,
    pub errors: usize,
    pub p99_ms: f64,
}

impl Figures {
    pub fn of(tally: &Tally, visits: &Visits) -> Self {
        Self {
            requests: tally.requests(),
            origin_calls: visits.calls,
            peak_origin_concurrency: visits.peak_concurrency,
            errors: tally.errors,
            p99_ms: tally.p99().as_micros() as f64 / 1000.0,
        }
    }

    fn column(&self, title: &str) -> [String; 6] {
        let [requests, calls, peak, errors] =
            [self.requests, self.origin_calls, self.peak_origin_concurrency, self.errors].map(grouped);
        [title.into(), requests, calls, peak, errors, format!("{:.1} ms", self.p99_ms)]
    }
}

pub fn side_by_side(left: (&str, &Figures), right: (&str, &Figures)) -> String {
    let names = ["", "requests", "origin calls", "peak origin concurrency", "errors", "p99"];
    let rows = names.iter().zip(left.1.column(left.0)).zip(right.1.column(right.0));
    rows.fold(String::new(), |mut table, ((name, left), right)| {
        let _ = writeln!(table, "  {name:<24}{left:>14}{right:>14}");
        table
    })
}

/// With commas between the thousands.
pub fn grouped(count: usize) -> String {
    HumanCount(count as u64).to_string()
}
