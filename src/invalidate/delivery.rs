//! Takes records to the log, and waits until the fleet has applied them.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{COHERENCE, Invalidator};
use crate::clock::{Millis, duration};
use crate::ledger::Record;
use crate::redis::log::{Log, Member, Snapshot};

/// How far a write or a purge has got. It has always been applied on this node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivery {
    pub applied: usize,
    /// Live nodes, as far as is known.
    pub nodes: usize,
    /// Why some node may not have applied it yet.
    pub pending: Option<Pending>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Pending {
    #[error("Redis is away; other nodes will apply it when Redis returns")]
    RedisAway,
    #[error("the fleet has only just formed, so a node may not have registered yet")]
    NewEpoch,
    #[error("a node has not answered in time; it will apply it when it catches up")]
    NodeBehind,
}

impl Invalidator {
    /// Applies records on every node, waiting for at most `wait`. A `strict` one also outwaits coherence leases.
    pub async fn publish(&self, records: Vec<Record>, wait: Duration, strict: bool) -> Delivery {
        self.metrics.purges.inc();
        if !self.is_shared || records.is_empty() {
            self.apply(&records, None);
            return Delivery { applied: 1, nodes: 1, pending: None };
        }
        let started = Instant::now();
        let records: Arc<[Record]> = records.into();
        let (ticket, receipt) = self.change_outbox(|outbox| outbox.push(records.clone(), self.clock.now()));
        let patience = if strict { wait.max(duration(COHERENCE)) } else { wait };
        let appended = match self.session() {
            Some(_) => timeout_at(started + patience, receipt).await.ok().and_then(Result::ok),
            None => None,
        };
        let delivery = match &appended {
            Some(append) => self.await_members(append, started + wait, strict).await,
            None => {
                let nodes = self.members.lock().listed.len().max(1);
                Delivery { applied: 1, nodes, pending: Some(Pending::RedisAway) }
            }
        };
        // As a rule this node's own tail has applied them by now, and a second time would cost a second miss.
        if !appended.zip(self.ledger.run()).is_some_and(|(append, run)| run.covers(append.head)) {
            self.change_outbox(|outbox| outbox.owe(ticket));
            self.apply(&records, None);
        }
        if delivery.pending.is_none() {
            self.metrics.purge_lag.observe(started.elapsed().as_secs_f64());
        }
        delivery
    }

    async fn await_members(&self, append: &Snapshot, deadline: Instant, strict: bool) -> Delivery {
        let answered = Instant::now();
        let lease_end = |heard: Millis| answered + lease_left(heard, append.now);
        // Leases that were granted before the log was lost are on no list, and so are outwaited.
        let mut unlisted_end = lease_end(append.born);
        if !append.sees_failovers {
            unlisted_end = unlisted_end.max(self.session().unwrap_or(answered) + duration(COHERENCE));
        }
        loop {
            let heard = self.heard.notified();
            let now = Instant::now();
            let until = {
                let members = self.members.lock();
                let (roll, is_settled) = members.roll(append);
                let patience = |member: &Member| {
                    let usual = if members.is_lagging(member.node) { answered } else { deadline };
                    if strict { usual.max(lease_end(member.heard)) } else { usual }
                };
                // Nodes that have not registered in a new epoch cannot be asked, so they are given time instead.
                let earliest = if is_settled { answered } else { deadline };
                let earliest = if strict { earliest.max(unlisted_end) } else { earliest };
                let behind = roll.iter().filter(|member| !members.has_applied(member.node, append));
                behind.map(patience).fold(earliest, Instant::max)
            };
            if until <= now {
                // A wait that the caller cut short says nothing about a node.
                return self.tally(append, deadline >= answered + POLL);
            }
            if now - answered >= POLL {
                self.poll.notify_one();
            }
            let _or_time_to_poll = timeout((until - now).min(POLL), heard).await;
        }
    }

    fn tally(&self, append: &Snapshot, was_fair_wait: bool) -> Delivery {
        let mut members = self.members.lock();
        let (roll, is_settled) = members.roll(append);
        let others = || roll.iter().map(|member| member.node).filter(|node| *node != self.name);
        let (nodes, behind) = (others().count() + 1, others().filter(|node| !members.has_applied(*node, append)));
        let behind: Vec<_> = behind.collect();
        if was_fair_wait {
            behind.iter().for_each(|node| members.note_missed(*node, append));
        }
        let pending = if is_settled { behind.first().map(|_| Pending::NodeBehind) } else { Some(Pending::NewEpoch) };
        Delivery { applied: nodes - behind.len(), nodes, pending }
    }

    /// Appends what waits in the outbox. Records that arrive during one round trip share the next.
    pub(super) async fn send(&self, log: &Log) {
        let mut checked_session = None;
        loop {
            log.connection().up().await;
            let Some((records, last)) = self.outbox.lock().next_batch() else {
                self.unsent.notified().await;
                continue;
            };
            let (session, cursor) = (self.session(), *self.cursor.lock());
            let Ok(append) = log.append(cursor, session != checked_session, &records).await else {
                sleep(RETRY).await;
                continue;
            };
            checked_session = session;
            self.members.lock().update(&append);
            self.change_outbox(|outbox| {
                outbox.mark_sent(last, &Arc::new(append), self.clock.now());
                // The tail may have been quicker than this reply.
                self.ledger.run().inspect(|run| outbox.note_returned(*run));
            });
        }
    }

    /// Asks Redis how far the members have got while someone waits, as pub/sub may drop their acknowledgements.
    pub(super) async fn poll_members(&self, log: &Log) {
        loop {
            self.poll.notified().await;
            let cursor = *self.cursor.lock();
            if let Ok(snapshot) = log.report(cursor, true, None, &[]).await {
                self.members.lock().update(&snapshot);
                self.heard.notify_waiters();
            }
            sleep(POLL).await;
        }
    }
}

/// Of a coherence lease renewed at `heard`. Redis's clock may have gone back since, which lengthens no lease.
fn lease_left(heard: Millis, now: Millis) -> Duration {
    duration((heard - now).min(0) + COHERENCE)
}

const POLL: Duration = Duration::from_millis(25);
const RETRY: Duration = Duration::from_millis(50);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_of_the_clock_holds_a_strict_write_for_one_lease_at_most() {
        let now = 1_000_000_000;
        let left = [-3_600_000, -500, 0, 4_999, 3_600_000].map(|ahead| lease_left(now + ahead, now).as_millis());
        assert_eq!(left, [0, 1500, 2000, 2000, 2000]);
    }
}
