//! Single flight in the fleet: a short lease in Redis, which its holder keeps alive and others wait on.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, sleep, timeout};

use crate::key::{Key, Url};
use crate::redis::entries::{Claimed, Deposit, Ending, Entries, Shelf};
use crate::redis::log::Token;
use crate::telemetry::Metrics;

pub struct Leases {
    /// One for each worker, so that a miss wakes no other thread.
    entries: Vec<Entries>,
    /// On the node's own connection, for work that should hold up no worker.
    pub control: Entries,
    /// By a key's last bits. A wake-up is only a hint to look again, so keys may share one.
    wake_ups: Box<[Notify]>,
    node: Token,
}

/// One fill's dealings with Redis.
pub struct Lease<'a> {
    entries: &'a Entries,
    wake_up: &'a Notify,
    shelf: Shelf,
    key: Key,
    token: Bytes,
    held: bool,
}

pub enum Claim {
    Value(Bytes),
    Won,
    Ended(Ending),
    /// Redis is away, or the holder is taking too long.
    Alone,
}

impl Leases {
    pub fn new(entries: Vec<Entries>, control: Entries, node: Token) -> Self {
        Self { entries, control, wake_ups: (0..WAKE_UPS).map(|_| Notify::new()).collect(), node }
    }

    pub fn entries(&self, worker: usize) -> &Entries {
        &self.entries[worker % self.entries.len()]
    }

    pub fn lease(&self, worker: usize, url: &Url, key: Key) -> Lease<'_> {
        let entries = self.entries(worker);
        let token = format!("{:x}", self.node.another().0 | 1 << 63).into();
        Lease {
            entries,
            wake_up: self.wake_up(key.number() as u16),
            shelf: entries.shelf(url),
            key,
            token,
            held: false,
        }
    }

    /// Passes on what is heard on [`Entries::wake_channel`].
    pub async fn listen(&self, mut messages: mpsc::Receiver<(String, Bytes)>) {
        while let Some((_, digits)) = messages.recv().await {
            if let Some(bits) = str::from_utf8(&digits).ok().and_then(|digits| u16::from_str_radix(digits, 16).ok()) {
                self.wake_up(bits).notify_waiters();
            }
        }
    }

    fn wake_up(&self, bits: u16) -> &Notify {
        &self.wake_ups[usize::from(bits) % WAKE_UPS]
    }
}

impl Lease<'_> {
    /// An entry whose mark is not `rejected`, or else the lease. Waits while another node holds that.
    pub async fn claim(&mut self, rejected: &[u8], deadline: Instant, metrics: &Metrics) -> Claim {
        let mut waiting = None;
        loop {
            // Made before asking, so that a release in between is not missed.
            let woken = self.wake_up.notified();
            match self.entries.claim(&self.shelf, self.key, rejected, &self.token).await {
                Ok(Claimed::Busy) if Instant::now() < deadline => {
                    waiting.get_or_insert_with(|| metrics.lease_wait.start_timer());
                    let _polls_as_well = timeout(POLL, woken).await;
                }
                Ok(Claimed::Value(value)) => return Claim::Value(value),
                Ok(Claimed::Won) => {
                    self.held = true;
                    return Claim::Won;
                }
                Ok(Claimed::Ended(ending)) => return Claim::Ended(ending),
                Ok(Claimed::Busy) => return Claim::Alone,
                Err(error) => {
                    // It may have won unawares, and then other nodes are waiting for it.
                    self.held = error.may_have_run();
                    return Claim::Alone;
                }
            }
        }
    }

    /// A look at the entry that is cheaper than `claim`, where there is one to be had.
    pub async fn peek(&self) -> Option<Bytes> {
        self.entries.peek(&self.shelf, self.key).await
    }

    /// The watchdog: run it beside the fetch, so that a slow origin keeps the lease and a dead node loses it.
    pub async fn keep_alive(&self) -> Infallible {
        loop {
            sleep(RENEW_EVERY).await;
            if self.held {
                let _tried_again_next_time = Box::pin(self.entries.renew(&self.shelf, self.key, &self.token)).await;
            }
        }
    }

    pub async fn release(self, outcome: Result<Deposit, Ending>) {
        if self.held || !matches!(outcome, Err(Ending::Failed | Ending::Unstored)) {
            // A large entry takes many round trips.
            tokio::select! {
                biased;
                _lapses_by_itself = self.entries.release(&self.shelf, self.key, &self.token, outcome) => {}
                never = self.keep_alive() => match never {},
            }
        }
    }
}

/// A quarter of a lease's life.
const RENEW_EVERY: Duration = Duration::from_millis(300);
/// Pub/sub may drop a wake-up, and a dead holder sends none.
const POLL: Duration = Duration::from_millis(100);
const WAKE_UPS: usize = 4096;
