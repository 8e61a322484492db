//! Sheds a busy route's misses while too many of its reads miss.

use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use governor::{DefaultDirectRateLimiter, RateLimiter};
use parking_lot::Mutex;

use super::limit::quota;
use crate::config::{DegradeSettings, Rate};

pub struct Degrade {
    pub settings: DegradeSettings,
    window: Mutex<Window>,
    /// Some misses always go through, or a cold cache would never fill.
    allowance: DefaultDirectRateLimiter,
}

struct Window {
    began: Instant,
    hits_before: u64,
    misses: u64,
    is_degraded: bool,
}

impl Degrade {
    pub fn new(settings: &DegradeSettings, now: Instant, hits: u64) -> Self {
        let allow = settings.allow.unwrap_or_else(|| Rate {
            period: settings.min_load.period.div_f64(settings.miss_rate.max(0.001)),
            ..settings.min_load
        });
        let burst = NonZeroU32::new(allow.each_second() as u32).unwrap_or(NonZeroU32::MIN);
        let window = Window { began: now, hits_before: hits, misses: 0, is_degraded: false };
        Self { settings: settings.clone(), window: window.into(), allowance: RateLimiter::direct(quota(allow, burst)) }
    }

    /// Counts a miss and says whether it may go on. `hits` is the route's running total, so that hits cost nothing here.
    pub fn admits(&self, route: &str, now: Instant, hits: impl FnOnce() -> u64) -> bool {
        let mut window = self.window.lock();
        window.misses += 1;
        let elapsed = now.saturating_duration_since(window.began);
        if elapsed >= WINDOW {
            let hits = hits();
            let reads = (hits.saturating_sub(window.hits_before) + window.misses) as f64;
            let miss_rate = window.misses as f64 / reads;
            let is_busy = reads / elapsed.as_secs_f64() >= self.settings.min_load.each_second();
            let is_degraded = is_busy && miss_rate > self.settings.miss_rate;
            match (window.is_degraded, is_degraded) {
                (false, true) => tracing::warn!(route, miss_rate, "route degraded"),
                (true, false) => tracing::info!(route, miss_rate, "route recovered"),
                _ => {}
            }
            *window = Window { began: now, hits_before: hits, misses: 0, is_degraded };
        }
        !window.is_degraded || self.allowance.check().is_ok()
    }
}

pub const WINDOW: Duration = Duration::from_secs(1);

#[cfg(test)]
mod tests {
    use super::*;

    /// How many misses are admitted in each second, given its hits and misses.
    fn admitted(seconds: &[(u64, u32)]) -> Vec<u32> {
        let (start, mut hits) = (Instant::now(), 0);
        let degrade = Degrade::new(&toml::from_str("miss_rate = 0.4\nallow = '1/day'").unwrap(), start, hits);
        let seconds = seconds.iter().zip(0..).map(|(&(more_hits, misses), second)| {
            let admits = |miss: &u32| degrade.admits("/", start + WINDOW * second + WINDOW * *miss / misses, || hits);
            let admitted = (0..misses).filter(admits).count() as u32;
            hits += more_hits;
            admitted
        });
        seconds.collect()
    }

    #[test]
    fn a_route_degrades_under_load_with_many_misses_and_recovers_when_they_fall() {
        assert_eq!(admitted(&[(700, 300), (500, 500), (500, 500), (700, 300), (700, 300)]), [300, 500, 1, 0, 300]);
    }

    #[test]
    fn a_quiet_route_never_degrades() {
        assert_eq!(admitted(&[(0, 50), (0, 50), (0, 50)]), [50, 50, 50]);
    }

    #[test]
    fn a_degraded_route_recovers_when_the_load_ends() {
        assert_eq!(admitted(&[(0, 500), (0, 500), (0, 0), (0, 0), (0, 0), (0, 0), (0, 0), (0, 0), (0, 5)])[8], 5);
    }
}
