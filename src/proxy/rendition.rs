//! An entry's body in another coding, made once and off the workers.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::Semaphore;

use crate::entry::Entry;
use crate::fill::{Cache, compress, gunzip};
use crate::flight::{Flights, Seat};
use crate::key::{Coding, Key};
use crate::memory::{Slot, Until};

pub struct Renditions {
    cache: Arc<Cache>,
    flights: Flights<Option<Bytes>>,
    threads: Semaphore,
}

impl Renditions {
    pub fn new(cache: Arc<Cache>, threads: usize) -> Arc<Self> {
        Arc::new(Self { cache, flights: Flights::default(), threads: Semaphore::new(threads) })
    }

    /// `None` if it has not been tried, and `Some(None)` if it could not be made.
    pub fn made(&self, entry: &Entry, coding: Coding) -> Option<Option<Bytes>> {
        match self.cache.memory.get(&key(entry, coding)) {
            Some(Slot::Rendition(rendition)) => Some(rendition.value.clone()),
            _ => None,
        }
    }

    /// `None` if `body` does not decode, or not within `limit`.
    pub async fn make(self: &Arc<Self>, entry: &Arc<Entry>, body: Bytes, coding: Coding, limit: u64) -> Option<Bytes> {
        let key = key(entry, coding);
        let pilot = match self.flights.join(key, None) {
            Seat::Wait(ticket) => return ticket.landing().await.cloned().flatten(),
            Seat::Lead(pilot) => pilot,
        };
        if let Some(made) = self.made(entry, coding) {
            pilot.land(made.clone());
            return made;
        }
        let (this, end) = (self.clone(), Slot::Entry(entry.clone()).end());
        // A task of its own, since others wait for it and this client may leave.
        let task = tokio::spawn(async move {
            let _thread = this.threads.acquire().await;
            let work = move || match coding {
                Coding::Identity => gunzip(&body, limit as usize),
                coding => compress(&body, coding).ok(),
            };
            let made =
                tokio::task::spawn_blocking(work).await.ok().flatten().map(|made| made.into_boxed_slice().into());
            this.cache.memory.put(key, Slot::Rendition(Until::new(made.clone(), end)));
            pilot.land(made.clone());
            made
        });
        task.await.ok().flatten()
    }
}

fn key(entry: &Entry, coding: Coding) -> Key {
    let about = &entry.about;
    Key::of([about.id, about.received as u64, coding as u64].map(u64::to_be_bytes).as_flattened())
}
