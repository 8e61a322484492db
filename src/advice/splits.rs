//! Finds the request header that splits the cache, by comparing successive misses on one URL.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use foldhash::quality::RandomState;
use http::{HeaderName, HeaderValue};
use parking_lot::Mutex;

pub struct Splits {
    hasher: RandomState,
    /// The hash of the URL that last missed in each place.
    urls: Box<[AtomicU64]>,
    misses: Box<[Mutex<Option<Miss>>]>,
}

struct Miss {
    url: u64,
    when: Instant,
    headers: Vec<Seen>,
}

struct Seen {
    name: HeaderName,
    /// A hash, never the value. None where the header was there before and is not now.
    value: Option<u64>,
    /// In how many misses running it has differed from the one before.
    changes: u32,
}

impl Splits {
    pub fn new() -> Self {
        Self {
            hasher: RandomState::default(),
            urls: (0..PLACES).map(|_| AtomicU64::new(0)).collect(),
            misses: (0..PLACES).map(|_| Mutex::new(None)).collect(),
        }
    }

    /// The headers to blame for this miss: of those that changed, the ones that have kept changing for longest.
    pub fn culprits(
        &self,
        host: &str,
        target: &str,
        selecting: &[(&HeaderName, &HeaderValue)],
        now: impl FnOnce() -> Instant,
    ) -> Vec<HeaderName> {
        let url = self.hasher.hash_one((host, target));
        let place = url as usize % PLACES;
        if self.urls[place].swap(url, Relaxed) != url {
            return Vec::new();
        }
        let Some(mut last) = self.misses[place].try_lock() else { return Vec::new() };
        let mut miss = Miss { url, when: now(), headers: self.hashed(selecting) };
        // Misses far apart are put down to expiry.
        if let Some(before) = last.take().filter(|before| before.url == url && miss.when - before.when < SUCCESSIVE) {
            miss.compare(before.headers);
        }
        let longest = miss.headers.iter().map(|seen| seen.changes).max().filter(|&changes| changes > 0);
        let culprits = miss.headers.iter().filter(|seen| Some(seen.changes) == longest);
        let culprits = culprits.map(|seen| seen.name.clone()).collect();
        *last = Some(miss);
        culprits
    }

    fn hashed(&self, selecting: &[(&HeaderName, &HeaderValue)]) -> Vec<Seen> {
        let headers = selecting.chunk_by(|a, b| a.0 == b.0).filter(|lines| lines[0].0.as_str().len() <= LONGEST_NAME);
        let seen = headers.take(MOST_HEADERS).map(|lines| {
            let mut hasher = self.hasher.build_hasher();
            lines.iter().for_each(|(_, value)| value.as_bytes().hash(&mut hasher));
            Seen { name: lines[0].0.clone(), value: Some(hasher.finish()), changes: 0 }
        });
        seen.collect()
    }
}

impl Miss {
    fn compare(&mut self, mut before: Vec<Seen>) {
        for seen in &mut self.headers {
            let earlier = before.iter().position(|earlier| earlier.name == seen.name).map(|at| before.swap_remove(at));
            seen.changes = match earlier {
                Some(earlier) if earlier.value == seen.value => 0,
                Some(earlier) => earlier.changes.saturating_add(1),
                None => 1,
            };
        }
        let gone = before.into_iter().filter(|earlier| earlier.value.is_some());
        self.headers.extend(gone.map(|gone| Seen { value: None, changes: gone.changes.saturating_add(1), ..gone }));
    }
}

const PLACES: usize = 1024;
const MOST_HEADERS: usize = 24;
const LONGEST_NAME: usize = 64;
const SUCCESSIVE: Duration = Duration::from_secs(30);

#[cfg(test)]
mod tests {
    use super::*;

    fn miss(splits: &Splits, target: &str, headers: &[(&str, &str)], now: Instant) -> Vec<HeaderName> {
        let owned: Vec<(HeaderName, HeaderValue)> =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        let selecting: Vec<_> = owned.iter().map(|(name, value)| (name, value)).collect();
        splits.culprits("shop.test", target, &selecting, || now)
    }

    #[test]
    fn the_header_that_always_changes_is_blamed_over_one_that_sometimes_does() {
        let (splits, now, mut random) = (Splits::new(), Instant::now(), fastrand::Rng::with_seed(3));
        for n in 0..200 {
            let language = if n < 3 { "en" } else { random.choice(["de", "en", "fr"]).unwrap() };
            let headers = [("accept", "*/*"), ("accept-language", language), ("x-nonce", &n.to_string())];
            assert_eq!(miss(&splits, "/a", &headers, now), if n < 2 { &[][..] } else { &["x-nonce"] }, "miss {n}");
        }
    }

    #[test]
    fn a_header_that_comes_and_goes_is_blamed() {
        let (splits, now) = (Splits::new(), Instant::now());
        let blamed = [&[][..], &[], &[("x-a", "1")], &[], &[]].map(|headers| miss(&splits, "/a", headers, now).len());
        assert_eq!(blamed, [0, 0, 1, 1, 0]);
    }

    #[test]
    fn misses_on_different_urls_or_far_apart_blame_nothing() {
        let (splits, start) = (Splits::new(), Instant::now());
        for n in 0..5000 {
            assert!(miss(&splits, &format!("/{n}"), &[("x-nonce", &n.to_string())], start).is_empty());
            assert!(miss(&splits, "/slow", &[("x-nonce", &n.to_string())], start + SUCCESSIVE * n).is_empty());
        }
    }
}
