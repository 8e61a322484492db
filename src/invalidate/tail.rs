//! Follows the log into the ledger, and tells the fleet how far it has got.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tracing::{info, warn};

use super::{COHERENCE, Invalidator, News};
use crate::clock::{Millis, duration};
use crate::ledger::Position;
use crate::redis::connection::RedisError;
use crate::redis::log::{Ack, Batch, Cursor, Log, Snapshot, Token};

pub struct Tail {
    node: Arc<Invalidator>,
    /// With a connection of its own, as reading blocks.
    log: Log,
    cursor: Option<Cursor>,
    /// The epoch being followed, and when it began.
    epoch: Option<(u64, Millis)>,
    /// Once the ledger reaches this number, it holds all that the log held at this moment.
    goal: Option<(u64, Millis)>,
    next_heartbeat: Millis,
    session: Option<u64>,
}

impl Tail {
    pub fn new(node: Arc<Invalidator>, log: Log) -> Self {
        Self { node, log, cursor: None, epoch: None, goal: None, next_heartbeat: 0, session: None }
    }

    pub async fn run(mut self) {
        loop {
            self.log.connection().up().await;
            let Err(error) = self.follow().await;
            if self.node.set_following(false) {
                warn!(%error, "lost the purge log; serving from memory until Redis returns");
            }
            self.goal = None;
            self.session = None;
            tokio::time::sleep(RETRY).await;
        }
    }

    async fn follow(&mut self) -> Result<std::convert::Infallible, RedisError> {
        let mut writers = Vec::new();
        loop {
            let session = self.log.connection().session();
            let thorough = session != self.session || self.node.clock.now() >= self.next_heartbeat;
            if thorough || !writers.is_empty() {
                self.report(thorough, &writers).await?;
                self.session = session;
                writers.clear();
            }
            let block = duration((self.next_heartbeat - self.node.clock.now()).max(1));
            for batch in self.log.read(self.cursor, block).await? {
                if !self.apply(&batch) {
                    break;
                }
                let writer = batch.writer.map(|(writer, _)| writer);
                writers.extend(writer.filter(|writer| *writer != self.node.name && self.node.is_following()));
            }
            writers.sort_unstable();
            writers.dedup();
            self.note_progress();
        }
    }

    async fn report(&mut self, thorough: bool, writers: &[Token]) -> Result<(), RedisError> {
        let (node, sent) = (self.node.clone(), self.node.clock.now());
        let dropped_at = node.outbox.lock().dropped_at;
        // Before Redis's clock is known, any epoch is too old.
        let dropped_on_redis = dropped_at.map(|at| self.epoch.map_or(Millis::MAX, |_| at + node.offset() + 100));
        let log = self.log.report(self.cursor, thorough, dropped_on_redis, writers).await?;
        let now = node.clock.now();
        if now - sent < CLOCK_ROUND_TRIP || self.epoch.is_none() {
            node.offset.store(log.now - sent.midpoint(now), Ordering::Relaxed);
        }
        if self.epoch != Some((log.head.epoch, log.born)) {
            self.lose_place();
            self.epoch = Some((log.head.epoch, log.born));
            node.outbox.lock().send_again();
        }
        if thorough {
            self.next_heartbeat = now + HEARTBEAT;
            self.note_heartbeat(&log, now);
        }
        node.change_outbox(|outbox| outbox.dropped_at = outbox.dropped_at.filter(|at| Some(*at) != dropped_at));
        self.goal.get_or_insert((log.head.number, sent));
        self.note_progress();
        Ok(())
    }

    fn note_heartbeat(&self, log: &Snapshot, now: Millis) {
        self.node.members.lock().update(log);
        self.node.outbox.lock().forget_settled(now);
    }

    /// Returns false if the batch does not follow on from the last.
    fn apply(&mut self, batch: &Batch) -> bool {
        let Some((epoch, _)) = self.epoch.filter(|(_, born)| *born == batch.born) else {
            self.next_heartbeat = 0;
            return false;
        };
        match self.cursor {
            Some(cursor) if batch.after == Some(cursor.token) => {}
            // Trimmed past us, or rewritten by a failover. The next report says which, if it still has the cursor.
            Some(_) if self.next_heartbeat > 0 && self.node.set_following(false) => {
                self.next_heartbeat = 0;
                return false;
            }
            Some(_) => {
                self.lose_place();
                return false;
            }
            None => self.begin_run(Position { epoch, number: batch.number.saturating_sub(batch.count) }),
        }
        self.node.apply(&batch.records, Some(batch.number));
        self.cursor =
            Some(Cursor { position: Position { epoch, number: batch.number }, born: batch.born, token: batch.token });
        if let Some((_, ticket)) = batch.writer.filter(|(writer, _)| *writer == self.node.name) {
            self.node.change_outbox(|outbox| outbox.note_returned(ticket));
        }
        true
    }

    fn begin_run(&self, start: Position) {
        if self.node.ledger.stamp().shared.is_some() {
            self.node.metrics.epochs.inc();
            warn!("purge records may have been missed; entries in memory are now stale");
        }
        self.node.ledger.begin_run(start);
        self.node.tell(News::Gap);
    }

    /// From here the log is read again from its start.
    fn lose_place(&mut self) {
        self.node.set_following(false);
        self.node.coherent_until.store(0, Ordering::Release);
        self.cursor = None;
        self.goal = None;
        self.next_heartbeat = 0;
    }

    fn note_progress(&mut self) {
        *self.node.cursor.lock() = self.cursor;
        let Some(Cursor { position, .. }) = self.cursor else { return };
        if let Some((_, asked)) = self.goal.take_if(|(number, _)| position.number >= *number) {
            // The margin is for clocks that run at different speeds.
            self.node.coherent_until.store(asked + COHERENCE - 100, Ordering::Release);
            if self.node.set_following(true) {
                info!(node = %self.node.name, epoch = %Token(position.epoch), "following the purge log in Redis");
            }
        }
        self.node.hear(&Ack { node: self.node.name, position });
    }
}

const HEARTBEAT: Millis = 400;
const RETRY: Duration = Duration::from_millis(100);
/// A slower round trip says too little about Redis's clock.
const CLOCK_ROUND_TRIP: Millis = 50;
