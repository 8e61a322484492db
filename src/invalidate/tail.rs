//! Follows the log into the ledger, and tells the fleet how far it has got.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tracing::{info, warn};

use super::{COHERENCE, Invalidator, News};
use crate::clock::{Millis, duration};
use crate::ledger::Position;
use crate::redis::connection::RedisError;
use crate::redis::log::{Ack, Batch, Cursor, Log, Token};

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
    /// The last batch read did not follow on from the cursor.
    saw_break: bool,
}

impl Tail {
    pub fn new(node: Arc<Invalidator>, log: Log) -> Self {
        Self { node, log, cursor: None, epoch: None, goal: None, next_heartbeat: 0, saw_break: false }
    }

    pub async fn run(mut self) {
        loop {
            self.log.connection().up().await;
            let Err(error) = self.follow().await;
            if self.node.set_following(false) {
                warn!(%error, "lost the purge log; serving from memory until Redis returns");
            }
            self.goal = None;
            tokio::time::sleep(RETRY).await;
        }
    }

    async fn follow(&mut self) -> Result<Infallible, RedisError> {
        let (mut writers, mut checked_session) = (Vec::new(), None);
        loop {
            let session = self.log.connection().session();
            let is_heartbeat = session != checked_session || self.node.clock.now() >= self.next_heartbeat;
            if is_heartbeat || !writers.is_empty() {
                self.report(is_heartbeat, &writers).await?;
                checked_session = session;
                writers.clear();
            }
            let block = duration((self.next_heartbeat - self.node.clock.now()).max(1));
            for batch in self.log.read(self.cursor, block).await? {
                if !self.apply(&batch) {
                    self.next_heartbeat = 0;
                    break;
                }
                writers.extend(batch.writer.filter(|writer| *writer != self.node.name && self.node.is_following()));
            }
            writers.sort_unstable();
            writers.dedup();
            self.note_progress();
        }
    }

    async fn report(&mut self, is_heartbeat: bool, writers: &[Token]) -> Result<(), RedisError> {
        let (node, sent) = (self.node.clone(), self.node.clock.now());
        let dropped_at = node.outbox.lock().dropped_at;
        // Before Redis's clock is known, any epoch is too old.
        let dropped_on_redis = dropped_at.map(|at| self.epoch.map_or(Millis::MAX, |_| at + node.offset() + MARGIN));
        // An earlier epoch that comes back, as with a former master, lacks every record since.
        let too_early = dropped_on_redis.max(self.epoch.map(|(_, born)| born - 1));
        let log = self.log.report(self.cursor, is_heartbeat, too_early, writers).await?;
        let now = node.clock.now();
        // Redis read its clock somewhere in the round trip, so a slow one moves the estimate only if it must.
        node.offset.store(node.offset().clamp(log.now - now, log.now - sent), Ordering::Relaxed);
        if self.epoch != Some((log.head.epoch, log.born)) {
            self.epoch = Some((log.head.epoch, log.born));
            self.lose_place();
        }
        if dropped_at.is_some() {
            node.change_outbox(|outbox| outbox.dropped_at.take_if(|at| Some(*at) == dropped_at));
        }
        if is_heartbeat {
            self.next_heartbeat = now + HEARTBEAT;
            node.members.lock().update(&log);
        }
        self.goal.get_or_insert((log.head.number, sent));
        self.note_progress();
        Ok(())
    }

    /// Returns false if Redis must first be asked whether this is still the same log.
    fn apply(&mut self, batch: &Batch) -> bool {
        let Some((epoch, _)) = self.epoch.filter(|(_, born)| *born == batch.born) else { return false };
        let follows_on = self.cursor.is_some_and(|cursor| batch.after == Some(cursor.token));
        // After a failover, the report starts a new epoch for everyone. After a trim, the gap is only ours.
        self.saw_break = !follows_on && self.cursor.is_some() && !self.saw_break;
        if self.saw_break {
            return false;
        }
        if !follows_on {
            self.begin_run(Position { epoch, number: batch.number.saturating_sub(batch.count) });
        }
        self.node.apply(&batch.records, Some(batch.number));
        let position = Position { epoch, number: batch.number };
        self.cursor = Some(Cursor { position, born: batch.born, token: batch.token });
        true
    }

    fn begin_run(&self, start: Position) {
        self.node.set_following(false);
        if self.node.ledger.run().is_some() {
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
    }

    fn note_progress(&mut self) {
        let node = &self.node;
        *node.cursor.lock() = self.cursor;
        let Some(run) = self.cursor.and(node.ledger.run()) else { return };
        node.change_outbox(|outbox| outbox.note_returned(run));
        if let Some((_, asked)) = self.goal.take_if(|(number, _)| run.end.number >= *number) {
            node.change_outbox(|outbox| outbox.resend_lost(run, asked));
            node.coherent_until.store(asked + COHERENCE - MARGIN, Ordering::Release);
            if node.set_following(true) {
                info!(node = %node.name, epoch = %Token(run.end.epoch), "following the purge log in Redis");
            }
        }
        node.hear(&Ack { node: node.name, position: run.end });
    }
}

const HEARTBEAT: Millis = 400;
const RETRY: Duration = Duration::from_millis(100);
/// For clocks that disagree, or run at different speeds.
const MARGIN: Millis = 100;
