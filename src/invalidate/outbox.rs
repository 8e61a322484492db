//! This node's records, from when they are published until they are safely in the log.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::oneshot;

use crate::clock::Millis;
use crate::ledger::{Position, Record, Run};
use crate::redis::log::Snapshot;

#[derive(Default)]
pub struct Outbox {
    unsent: VecDeque<Unsent>,
    /// Appended, and not read back yet.
    sent: VecDeque<Sent>,
    /// Read back a moment ago. If the log is lost before every node has read them, they go again.
    kept: VecDeque<Sent>,
    /// The records of `unsent` and `sent`.
    waiting: usize,
    last_ticket: u64,
    /// The last ticket that was applied here ahead of the log, and the last that the log has given back.
    owed: u64,
    returned: u64,
    /// When records were last thrown away for lack of room.
    pub dropped_at: Option<Millis>,
}

struct Unsent {
    ticket: u64,
    records: Arc<[Record]>,
    receipt: oneshot::Sender<Arc<Snapshot>>,
}

struct Sent {
    ticket: u64,
    records: Arc<[Record]>,
    at: Millis,
    position: Position,
}

impl Outbox {
    pub fn push(&mut self, records: Arc<[Record]>, now: Millis) -> (u64, oneshot::Receiver<Arc<Snapshot>>) {
        if self.waiting > 0 && self.waiting + records.len() > CAPACITY {
            self.unsent.clear();
            self.sent.clear();
            self.waiting = 0;
            self.dropped_at = Some(now);
        }
        let (receipt, receiver) = oneshot::channel();
        self.last_ticket += 1;
        self.waiting += records.len();
        self.unsent.push_back(Unsent { ticket: self.last_ticket, records, receipt });
        (self.last_ticket, receiver)
    }

    pub fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    /// The oldest unsent records, as one batch, and its last ticket. They stay until `mark_sent`.
    pub fn next_batch(&self) -> Option<(Vec<Record>, u64)> {
        let mut batch = (Vec::new(), self.unsent.front()?.ticket);
        for item in &self.unsent {
            if batch.0.len() >= BATCH {
                break;
            }
            batch.0.extend_from_slice(&item.records);
            batch.1 = item.ticket;
        }
        Some(batch)
    }

    pub fn mark_sent(&mut self, last: u64, log: &Arc<Snapshot>, now: Millis) {
        while let Some(Unsent { ticket, records, receipt }) = self.unsent.pop_front_if(|item| item.ticket <= last) {
            let _nobody_waits_any_more = receipt.send(log.clone());
            self.sent.push_back(Sent { ticket, records, at: now, position: log.head });
        }
    }

    /// `run` is what the ledger has applied.
    pub fn note_returned(&mut self, run: Run) {
        while let Some(item) = self.sent.pop_front_if(|item| run.covers(item.position)) {
            self.waiting -= item.records.len();
            self.returned = item.ticket;
            self.kept.push_back(item);
        }
    }

    /// `run` holds all that the log held at `asked`. What was appended before then and is not in it was lost.
    pub fn resend_lost(&mut self, run: Run, asked: Millis) {
        let mut lost = Vec::new();
        while let Some(item) = self.kept.pop_front_if(|item| !run.covers(item.position) || asked - item.at > KEPT_FOR) {
            lost.extend((!run.covers(item.position)).then_some(item.records));
        }
        self.note_returned(run);
        while let Some(item) = self.sent.pop_front_if(|item| item.at < asked) {
            self.waiting -= item.records.len();
            lost.push(item.records);
            self.note_returned(run);
        }
        for records in lost {
            self.owed = self.push(records, asked).0;
        }
    }

    /// Notes that a ticket is about to be applied ahead of the log.
    pub fn owe(&mut self, ticket: u64) {
        self.owed = self.owed.max(ticket);
    }

    /// While this is true, an entry in Redis may be older than a purge that this node has acknowledged.
    pub fn is_in_debt(&self) -> bool {
        self.owed > self.returned || self.dropped_at.is_some()
    }

    pub fn waiting_records(&self) -> usize {
        self.waiting
    }
}

/// In records.
const CAPACITY: usize = 100_000;
const BATCH: usize = 1000;
const KEPT_FOR: Millis = 2000;

#[cfg(test)]
mod tests {
    use super::*;

    /// Publishes `record`, applied ahead of the log, which takes it at this position and time.
    fn append(outbox: &mut Outbox, record: Record, (epoch, number): (u64, u64), now: Millis) {
        let (ticket, _) = outbox.push([record].into(), now);
        outbox.owe(ticket);
        appended(outbox, (epoch, number), now);
    }

    fn appended(outbox: &mut Outbox, (epoch, number): (u64, u64), now: Millis) {
        let log =
            Snapshot { now, born: 0, head: Position { epoch, number }, sees_failovers: true, members: Vec::new() };
        outbox.mark_sent(outbox.next_batch().unwrap().1, &Arc::new(log), now);
    }

    fn run(epoch: u64, start: u64, number: u64) -> Run {
        Run { start, end: Position { epoch, number } }
    }

    #[test]
    fn the_debt_lasts_until_the_record_has_been_read_back() {
        let mut outbox = Outbox::default();
        append(&mut outbox, Record::tag("a"), (1, 5), 0);
        outbox.note_returned(run(1, 0, 4));
        assert!(outbox.is_in_debt());
        outbox.note_returned(run(1, 0, 5));
        assert_eq!((outbox.is_in_debt(), outbox.waiting_records()), (false, 0));
    }

    #[test]
    fn a_record_that_went_to_a_replaced_master_goes_again_though_a_later_one_came_back() {
        let mut outbox = Outbox::default();
        append(&mut outbox, Record::tag("lost"), (1, 5), 0);
        append(&mut outbox, Record::tag("fine"), (2, 1), 1);
        append(&mut outbox, Record::tag("on its way"), (2, 2), 10);
        outbox.resend_lost(run(2, 0, 1), 10);
        assert_eq!(outbox.next_batch().unwrap().0, [Record::tag("lost")]);
        outbox.note_returned(run(2, 0, 2));
        assert!(outbox.is_in_debt());
        appended(&mut outbox, (2, 3), 11);
        outbox.note_returned(run(2, 0, 3));
        assert!(!outbox.is_in_debt());
    }

    #[test]
    fn a_record_that_was_trimmed_before_it_was_read_back_leaves_no_lasting_debt() {
        let mut outbox = Outbox::default();
        append(&mut outbox, Record::tag("a"), (1, 5), 0);
        outbox.resend_lost(run(1, 100, 200), 1);
        appended(&mut outbox, (1, 201), 2);
        outbox.note_returned(run(1, 100, 201));
        assert!(!outbox.is_in_debt());
    }

    #[test]
    fn only_the_last_moments_records_go_again_in_a_new_epoch() {
        let mut outbox = Outbox::default();
        append(&mut outbox, Record::tag("old"), (1, 1), 0);
        append(&mut outbox, Record::tag("recent"), (1, 2), KEPT_FOR);
        outbox.note_returned(run(1, 0, 2));
        outbox.resend_lost(run(1, 0, 2), KEPT_FOR + 1);
        assert!(!outbox.has_unsent());
        outbox.resend_lost(run(2, 0, 0), 10 * KEPT_FOR);
        assert_eq!(outbox.next_batch().unwrap().0, [Record::tag("recent")]);
    }
}
