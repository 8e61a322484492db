//! Limits origin calls per client, URL, credential or route, in bounded memory.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use governor::clock::{Clock, DefaultClock};
use governor::nanos::Nanos;
use governor::state::StateStore;
use governor::{Quota, RateLimiter};
use http::header::{AUTHORIZATION, COOKIE};
use http::request::Parts;
use parking_lot::Mutex;

use crate::config::{Per, Rate, RateLimitSettings};
use crate::key::{Url, credential_param, is_credential_header, kept_cookies};
use crate::route::Sharing;

pub struct RateLimit {
    pub settings: RateLimitSettings,
    limiter: RateLimiter<u64, Allowances, DefaultClock>,
    /// Seeded, so that nobody can pick a key that shares another's allowance.
    hasher: RandomState,
}

impl RateLimit {
    pub fn new(settings: &RateLimitSettings) -> Self {
        let quota = quota(settings.rate, settings.burst.unwrap_or(settings.rate.count));
        let limiter = RateLimiter::new(quota, Allowances::default(), DefaultClock::default());
        Self { settings: settings.clone(), limiter, hasher: RandomState::new() }
    }

    /// Spends one call, or says how long until there is one.
    pub fn spend(&self, client: IpAddr, request: &Parts, sharing: &Sharing) -> Result<(), Duration> {
        let by_client = || self.hasher.hash_one(subscriber(client));
        let key = match self.settings.per {
            Per::Client => by_client(),
            Per::Credential => self.credential(request, sharing).unwrap_or_else(by_client),
            Per::Url => {
                let url = Url::of(request, false);
                let Url { host, target } = url.normalised(sharing);
                self.hasher.hash_one((host, target))
            }
            Per::Route => 0,
        };
        self.limiter.check_key(&key).map_err(|wait| wait.wait_time_from(self.limiter.clock().now()))
    }

    /// One credential only, so that a caller gains nothing by adding others to it.
    fn credential(&self, request: &Parts, sharing: &Sharing) -> Option<u64> {
        let headers = request.headers.iter().filter(|(name, _)| *name != COOKIE && is_credential_header(name));
        if let Some((_, value)) = headers.min_by_key(|(name, _)| (*name != AUTHORIZATION, name.as_str())) {
            return Some(self.hasher.hash_one(value));
        }
        let mut query = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
        if let Some((_, value)) = query.find(|(name, _)| credential_param(name).is_some()) {
            return Some(self.hasher.hash_one(value));
        }
        kept_cookies(&request.headers, sharing)
            .map(|(_, cookie)| self.hasher.hash_one(cookie))
            .reduce(u64::wrapping_add)
    }
}

pub fn quota(rate: Rate, burst: NonZeroU32) -> Quota {
    // The limiter counts in 64 bits of nanoseconds.
    let most = u32::try_from(LONGEST_BURST.as_nanos() / rate.interval().as_nanos()).ok().and_then(NonZeroU32::new);
    let quota = Quota::with_period(rate.interval()).unwrap_or(Quota::per_second(rate.count));
    quota.allow_burst(most.map_or(burst, |most| burst.min(most)))
}

/// An IPv6 subscriber has a whole /64 to pick addresses from.
fn subscriber(client: IpAddr) -> IpAddr {
    match client.to_canonical() {
        IpAddr::V6(address) => IpAddr::V6((address.to_bits() >> 64 << 64).into()),
        v4 => v4,
    }
}

/// For each key, when its allowance will be whole again.
///
/// A full shelf forgets the key that has spent least, so a flood of new keys frees none of those being limited.
struct Allowances {
    shelves: Box<[Shelf]>,
}

type Shelf = Mutex<Vec<(u64, Nanos)>>;

impl Default for Allowances {
    fn default() -> Self {
        Self { shelves: (0..SHELVES).map(|_| Mutex::default()).collect() }
    }
}

impl StateStore for Allowances {
    type Key = u64;

    fn measure_and_replace<T, F, E>(&self, key: &u64, measure: F) -> Result<T, E>
    where
        F: Fn(Option<Nanos>) -> Result<(T, Nanos), E>,
    {
        let mut shelf = self.shelves[(key % SHELVES) as usize].lock();
        let known = shelf.iter().position(|(other, _)| other == key);
        let (outcome, whole_at) = measure(known.map(|place| shelf[place].1))?;
        let least_spent = || (0..shelf.len()).min_by_key(|&place| shelf[place].1);
        match known.or_else(|| if shelf.len() < KEYS_PER_SHELF { None } else { least_spent() }) {
            Some(place) => shelf[place] = (*key, whole_at),
            None => shelf.push((*key, whole_at)),
        }
        Ok(outcome)
    }
}

const SHELVES: u64 = 1024;
const KEYS_PER_SHELF: usize = 64;
const LONGEST_BURST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    fn spender(limit: &RateLimit) -> impl Fn(IpAddr) -> bool {
        let (route, (request, ())) = (crate::route::tests::route_with(|_| ()), http::Request::new(()).into_parts());
        move |client| limit.spend(client, &request, &route.sharing).is_ok()
    }

    #[test]
    fn a_flood_of_clients_stays_within_the_table_and_frees_no_limited_client() {
        let limit = RateLimit::new(&toml::from_str("rate = '3/day'").unwrap());
        let spend = spender(&limit);
        let greedy = "192.0.2.1".parse().unwrap();
        assert_eq!([(); 4].map(|()| spend(greedy)), [true, true, true, false]);
        assert!((0..150_000).all(|client| spend(Ipv4Addr::from_bits(client).into())));
        assert!(!spend(greedy));
        drop(spend);
        let keys: usize = limit.limiter.into_state_store().shelves.iter().map(|shelf| shelf.lock().len()).sum();
        assert!(keys <= SHELVES as usize * KEYS_PER_SHELF);
    }

    #[test]
    fn addresses_of_one_ipv6_subscriber_share_an_allowance() {
        let limit = RateLimit::new(&toml::from_str("rate = '1/day'").unwrap());
        let spend = spender(&limit);
        let clients = ["2001:db8::1", "2001:db8::2", "2001:db8:0:1::1", "::ffff:192.0.2.1", "::ffff:192.0.2.2"];
        assert_eq!(clients.map(|client| spend(client.parse().unwrap())), [true, false, true, true, true]);
    }

    #[test]
    fn the_largest_burst_does_not_overflow() {
        let limit = RateLimit::new(&toml::from_str("rate = '1/day'\nburst = 4294967295").unwrap());
        let spend = spender(&limit);
        assert!((0..100).all(|_| spend(Ipv4Addr::LOCALHOST.into())));
    }
}
