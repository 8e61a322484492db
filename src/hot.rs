//! Finds the keys that are read most, over a sliding window and in fixed memory.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use heavykeeper::TopK;
use parking_lot::Mutex;
use serde::Serialize;

use crate::config::HotSettings;
use crate::guard::redact;
use crate::telemetry::Metrics;

pub struct HotKeys {
    window: Mutex<Window>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HotKey {
    /// Host, path and query, with the values of credentials hidden.
    pub url: String,
    /// Reads a second, estimated from a sample.
    pub rate: u64,
    /// Whether the rate is at the threshold or above.
    pub hot: bool,
}

impl HotKeys {
    /// Moves the window on, from the current runtime, for as long as the value lives.
    pub fn start(settings: &HotSettings, metrics: Arc<Metrics>) -> Arc<Self> {
        let keys = Arc::new(Self { window: Mutex::new(Window::new(settings.threshold.get(), Instant::now())) });
        let alive = Arc::downgrade(&keys);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(SLICE).await;
                let Some(keys) = alive.upgrade() else { break };
                let (hot, newly_hot) = keys.window.lock().slide(Instant::now());
                metrics.hot_keys.set(hot as i64);
                for (url, rate) in newly_hot {
                    tracing::warn!(url = redact::query(&url), rate, "hot key");
                }
            }
        });
        keys
    }

    pub fn reload(&self, settings: &HotSettings) {
        self.window.lock().threshold = settings.threshold.get();
    }

    /// Counts a read that was picked at random, one in `weight`.
    pub fn record(&self, host: &str, target: &str, weight: u64) {
        self.window.lock().record(host, target, weight);
    }

    /// The most read keys of the last few seconds, hottest first.
    pub fn top(&self) -> Vec<HotKey> {
        let window = self.window.lock();
        let (rates, threshold) = (window.rates(Instant::now()), window.threshold);
        drop(window);
        let describe =
            |(url, rate): (String, u64)| HotKey { url: redact::credentials(&url), rate, hot: rate >= threshold };
        rates.into_iter().map(describe).collect()
    }
}

struct Window {
    threshold: u64,
    open: Slice,
    /// When each finished slice began, and the reads of its top keys. Oldest first.
    closed: VecDeque<(Instant, Vec<(String, u64)>)>,
    /// Keys that were logged as hot, and have not cooled since.
    announced: HashSet<String>,
    url: String,
}

impl Window {
    fn new(threshold: u64, now: Instant) -> Self {
        Self {
            threshold,
            open: Slice::new(now),
            closed: VecDeque::new(),
            announced: HashSet::new(),
            url: String::new(),
        }
    }

    fn record(&mut self, host: &str, target: &str, weight: u64) {
        self.url.clear();
        self.url.extend([host, target].map(|part| &part[..part.floor_char_boundary(LONGEST_PART)]));
        // The sketch evicts by count, so a sample that counted as `weight` would make a cold key hard to dislodge.
        self.open.sketch.add(self.url.as_str(), 1);
        self.open.samples += 1;
        self.open.reads += weight;
    }

    /// Closes the open slice. Returns how many keys are hot, and those that have just become so.
    fn slide(&mut self, now: Instant) -> (usize, Vec<(String, u64)>) {
        let finished = std::mem::replace(&mut self.open, Slice::new(now));
        self.closed.push_back((finished.began, finished.top()));
        if self.closed.len() > SLICES {
            self.closed.pop_front();
        }
        let mut rates = self.rates(now);
        // A key that hovers around the threshold is announced once.
        self.announced.retain(|url| rates.iter().any(|(warm, rate)| warm == url && *rate > self.threshold / 2));
        rates.retain(|(_, rate)| *rate >= self.threshold);
        let hot = rates.len();
        rates.retain(|(url, _)| self.announced.insert(url.clone()));
        (hot, rates)
    }

    fn rates(&self, now: Instant) -> Vec<(String, u64)> {
        let began = self.closed.front().map_or(self.open.began, |(began, _)| *began);
        let seconds = now.duration_since(began).max(SLICE).as_secs_f64();
        let open = self.open.top();
        let mut reads = HashMap::<&str, u64>::new();
        for (url, count) in self.closed.iter().flat_map(|(_, top)| top).chain(&open) {
            *reads.entry(url).or_default() += count;
        }
        let mut reads = Vec::from_iter(reads);
        reads.sort_unstable_by_key(|&(url, count)| (std::cmp::Reverse(count), url));
        reads
            .iter()
            .take(TRACKED)
            .map(|&(url, count)| (url.to_owned(), (count as f64 / seconds).ceil() as u64))
            .collect()
    }
}

struct Slice {
    began: Instant,
    sketch: TopK<String>,
    samples: u64,
    reads: u64,
}

impl Slice {
    fn new(began: Instant) -> Self {
        Self { began, sketch: TopK::new(TRACKED, 2048, 2, 0.9), samples: 0, reads: 0 }
    }

    fn top(&self) -> Vec<(String, u64)> {
        let top = self.sketch.list().into_iter();
        top.map(|key| (key.item, key.count.saturating_mul(self.reads) / self.samples.max(1))).collect()
    }
}

const SLICE: Duration = Duration::from_secs(1);
const SLICES: usize = 5;
const TRACKED: usize = 100;
const LONGEST_PART: usize = 1024;

#[cfg(test)]
mod tests {
    use super::*;

    /// One second of reads of `/hot`, among 64,000 reads of keys that never come again. One read in 64 is sampled.
    fn second(window: &mut Window, now: &mut Instant, hot_reads: u64, random: &mut fastrand::Rng) -> (usize, usize) {
        let mut targets: Vec<_> = (0..1000).map(|_| format!("/cold/{}", random.u64(..))).collect();
        targets.extend((0..hot_reads / 64).map(|_| "/hot".to_owned()));
        random.shuffle(&mut targets);
        targets.iter().for_each(|target| window.record("shop.test", target, 64));
        *now += SLICE;
        let (hot, newly_hot) = window.slide(*now);
        (hot, newly_hot.len())
    }

    #[test]
    fn a_hot_key_stands_out_from_a_flood_of_cold_ones_and_is_announced_once_until_it_cools() {
        let (mut now, mut random) = (Instant::now(), fastrand::Rng::with_seed(5));
        let mut window = Window::new(1000, now);
        let hot: Vec<_> = (0..8).map(|_| second(&mut window, &mut now, 1920, &mut random)).collect();
        assert_eq!(hot[0], (1, 1));
        assert_eq!(hot[1..], [(1, 0); 7]);
        let rates = window.rates(now);
        assert_eq!((rates[0].0.as_str(), rates.len()), ("shop.test/hot", TRACKED));
        assert!((1700..=1920).contains(&rates[0].1), "{}", rates[0].1);

        let cooled = (0..SLICES).map(|_| second(&mut window, &mut now, 0, &mut random)).last();
        assert_eq!(cooled, Some((0, 0)));
        assert!(window.rates(now).iter().all(|(url, _)| url != "shop.test/hot"));
        assert_eq!(second(&mut window, &mut now, 12_800, &mut random), (1, 1));
    }
}
