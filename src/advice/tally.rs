//! One route's commonest causes over the last few minutes, in a fixed amount of room.

use std::time::{Duration, Instant};

use super::finding::Cause;

pub struct Tally {
    rows: Vec<Row>,
    window_start: Instant,
    /// Clients choose their cookie and header names, so they must not choose how much is logged.
    reported: Vec<(Cause, Instant)>,
}

struct Row {
    cause: Cause,
    current: u64,
    previous: u64,
}

impl Tally {
    pub fn new(now: Instant) -> Self {
        Self { rows: Vec::new(), window_start: now, reported: Vec::new() }
    }

    /// Gives the cause back when it is time to log it.
    pub fn add(&mut self, cause: Cause, weight: u64, now: Instant) -> Option<Cause> {
        self.advance(now);
        let Some(row) = self.rows.iter_mut().find(|row| row.cause == cause) else {
            self.admit(Row { cause, current: weight, previous: 0 });
            return None;
        };
        row.current += weight;
        if row.count() < COSTLY || !cause.is_worth_a_log_line() {
            return None;
        }
        self.reported.retain(|(_, when)| now.saturating_duration_since(*when) < QUIET_FOR);
        if self.reported.len() == MOST_REPORTS || self.reported.iter().any(|(reported, _)| *reported == cause) {
            return None;
        }
        self.reported.push((cause.clone(), now));
        Some(cause)
    }

    pub fn top(&mut self, now: Instant) -> Vec<(Cause, u64)> {
        self.advance(now);
        self.rows.sort_by_key(|row| std::cmp::Reverse(row.count()));
        self.rows.iter().take(SHOWN).map(|row| (row.cause.clone(), row.count())).collect()
    }

    /// A newcomer takes the smallest row's place but not its count, so a flood of one-off names never looks costly.
    fn admit(&mut self, new: Row) {
        if self.rows.len() < ROWS {
            self.rows.push(new);
        } else if let Some(smallest) = self.rows.iter_mut().min_by_key(|row| row.count()) {
            *smallest = new;
        }
    }

    fn advance(&mut self, now: Instant) {
        let elapsed = now.saturating_duration_since(self.window_start);
        if elapsed < WINDOW {
            return;
        }
        self.rows.retain_mut(|row| {
            row.previous = std::mem::take(&mut row.current);
            row.previous > 0 && elapsed < WINDOW * 2
        });
        self.window_start = if elapsed < WINDOW * 2 { self.window_start + WINDOW } else { now };
    }
}

impl Row {
    fn count(&self) -> u64 {
        self.current + self.previous
    }
}

const ROWS: usize = 24;
const SHOWN: usize = 4;
const WINDOW: Duration = Duration::from_secs(300);
const COSTLY: u64 = 100;
const MOST_REPORTS: usize = 8;
const QUIET_FOR: Duration = Duration::from_secs(24 * 3600);

#[cfg(test)]
mod tests {
    use super::*;

    fn header(name: impl std::fmt::Display) -> Cause {
        Cause::Split(format!("x-{name}").parse().unwrap())
    }

    #[test]
    fn a_cause_is_forgotten_two_windows_after_it_stops() {
        let start = Instant::now();
        let mut tally = Tally::new(start);
        tally.add(header("a"), 5, start);
        tally.add(header("a"), 2, start + WINDOW);
        assert_eq!(tally.top(start + WINDOW), [(header("a"), 7)]);
        assert_eq!(tally.top(start + WINDOW * 2), [(header("a"), 2)]);
        assert_eq!(tally.top(start + WINDOW * 3), []);
    }

    #[test]
    fn a_flood_of_one_off_names_neither_grows_the_tally_nor_hides_a_steady_cause() {
        let now = Instant::now();
        let (mut tally, mut random, mut logged) = (Tally::new(now), fastrand::Rng::with_seed(7), Vec::new());
        for n in 0..20_000 {
            logged.extend(tally.add(if random.u8(..10) == 0 { header("steady") } else { header(n) }, 1, now));
        }
        assert_eq!(tally.rows.len(), ROWS);
        assert_eq!((&tally.top(now)[0].0, logged), (&header("steady"), vec![header("steady")]));
    }

    #[test]
    fn only_a_few_lines_a_day_are_logged() {
        let start = Instant::now();
        let mut tally = Tally::new(start);
        let mut lines = |now| (0..1000).filter_map(|n| tally.add(header(n / 4), COSTLY, now)).count();
        assert_eq!([start, start + WINDOW, start + QUIET_FOR].map(&mut lines), [MOST_REPORTS, 0, MOST_REPORTS]);
    }
}
