//! Single flight in a node: the first to ask for a key leads, and the rest wait for what it lands.

mod chunks;
mod spool;

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::SetOnce;

pub use self::spool::{Budget, Reader, Spool, Writer};
use crate::key::Key;

pub struct Flights<T> {
    shards: [Arc<Shard<T>>; SHARDS],
}

type Shard<T> = Mutex<HashMap<Key, Ticket<T>>>;

pub enum Seat<T> {
    Lead(Pilot<T>),
    Wait(Ticket<T>),
}

/// A flight takes on waiters until its pilot is dropped, which may be well after it has landed.
pub struct Pilot<T> {
    ticket: Ticket<T>,
    listing: Option<(Arc<Shard<T>>, Key)>,
}

pub struct Ticket<T>(Arc<SetOnce<Option<T>>>);

impl<T> Default for Flights<T> {
    fn default() -> Self {
        Self { shards: std::array::from_fn(|_| Arc::default()) }
    }
}

impl<T> Flights<T> {
    /// `rejected` is a flight whose reply the caller cannot take. If that one is still open, a new one replaces it.
    pub fn join(&self, key: Key, rejected: Option<&Ticket<T>>) -> Seat<T> {
        let shard = &self.shards[usize::from(key.0[0]) % SHARDS];
        let mut flights = shard.lock();
        match flights.get(&key) {
            Some(open) if !rejected.is_some_and(|rejected| rejected.is(open)) => Seat::Wait(open.copy()),
            _ => {
                let ticket = Ticket(Arc::default());
                flights.insert(key, ticket.copy());
                Seat::Lead(Pilot { ticket, listing: Some((shard.clone(), key)) })
            }
        }
    }
}

impl<T> Pilot<T> {
    /// A flight that nobody can join.
    pub fn solo() -> Self {
        Self { ticket: Ticket(Arc::default()), listing: None }
    }

    /// Only the first landing counts.
    pub fn land(&self, result: T) {
        let _already_landed = self.ticket.0.set(Some(result));
    }

    /// Takes on no more waiters.
    pub fn close(&mut self) {
        if let Some((shard, key)) = self.listing.take() {
            let mut flights = shard.lock();
            if flights.get(&key).is_some_and(|open| open.is(&self.ticket)) {
                flights.remove(&key);
            }
        }
    }
}

impl<T> Drop for Pilot<T> {
    fn drop(&mut self) {
        self.close();
        let _already_landed = self.ticket.0.set(None);
    }
}

impl<T> Ticket<T> {
    /// `None` if the pilot gave up.
    pub async fn landing(&self) -> Option<&T> {
        self.0.wait().await.as_ref()
    }

    fn copy(&self) -> Self {
        Self(self.0.clone())
    }

    fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

const SHARDS: usize = 64;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::key::Digest;

    const KEY: Key = Digest([1; 16]);

    #[tokio::test]
    async fn those_who_reject_a_flight_share_the_next() {
        let flights = Flights::default();
        let (Seat::Lead(first), Seat::Wait(old)) = (flights.join(KEY, None), flights.join(KEY, None)) else { panic!() };
        let Seat::Lead(second) = flights.join(KEY, Some(&old)) else { panic!() };
        drop(first);
        let Seat::Wait(new) = flights.join(KEY, Some(&old)) else { panic!() };
        second.land(2);
        assert_eq!((old.landing().await, new.landing().await), (None, Some(&2)));
    }
}
