//! This node's records, from when they are published until they are safely in the log.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::oneshot;

use crate::clock::Millis;
use crate::ledger::Record;
use crate::redis::log::Snapshot;

#[derive(Default)]
pub struct Outbox {
    unsent: VecDeque<Item>,
    /// Appended a moment ago. If the log is lost before every node has read them, they go again.
    sent: VecDeque<(Millis, Item)>,
    unsent_records: usize,
    last_ticket: u64,
    /// The last ticket that was applied here ahead of the log, and the last that the log has given back.
    owed: u64,
    returned: u64,
    /// When records were last thrown away for lack of room.
    pub dropped_at: Option<Millis>,
}

pub struct Item {
    pub ticket: u64,
    pub records: Arc<[Record]>,
    pub receipt: Option<oneshot::Sender<Arc<Snapshot>>>,
}

impl Outbox {
    pub fn push(&mut self, records: Arc<[Record]>, now: Millis) -> (u64, oneshot::Receiver<Arc<Snapshot>>) {
        if self.unsent_records + records.len() > CAPACITY {
            self.unsent.clear();
            self.unsent_records = 0;
            self.dropped_at = Some(now);
        }
        let (receipt, receiver) = oneshot::channel();
        self.last_ticket += 1;
        self.unsent_records += records.len();
        self.unsent.push_back(Item { ticket: self.last_ticket, records, receipt: Some(receipt) });
        (self.last_ticket, receiver)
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

    pub fn mark_sent(&mut self, tickets: std::ops::RangeInclusive<u64>, log: &Arc<Snapshot>, now: Millis) {
        while let Some(mut item) = self.unsent.pop_front_if(|item| tickets.contains(&item.ticket)) {
            self.unsent_records -= item.records.len();
            if let Some(receipt) = item.receipt.take() {
                let _nobody_waits_any_more = receipt.send(log.clone());
            }
            self.sent.push_back((now, item));
        }
    }

    pub fn first_unsent(&self) -> Option<u64> {
        self.unsent.front().map(|item| item.ticket)
    }

    /// Call it only while the log is known to be whole.
    pub fn forget_settled(&mut self, now: Millis) {
        let returned = self.returned;
        while self.sent.pop_front_if(|(at, item)| item.ticket <= returned && now - *at > KEPT_AFTER_SENDING).is_some() {
        }
    }

    pub fn send_again(&mut self) {
        while let Some((_, item)) = self.sent.pop_back() {
            self.unsent_records += item.records.len();
            self.returned = self.returned.min(item.ticket - 1);
            self.unsent.push_front(item);
        }
    }

    pub fn note_returned(&mut self, ticket: u64) {
        self.returned = self.returned.max(ticket);
    }

    /// Notes that a ticket is about to be applied ahead of the log. Returns false if the log has given it back already.
    pub fn owe(&mut self, ticket: u64) -> bool {
        self.owed = self.owed.max(ticket);
        ticket > self.returned
    }

    /// While this is true, an entry in Redis may be older than a purge that this node has acknowledged.
    pub fn is_in_debt(&self) -> bool {
        self.owed > self.returned || self.dropped_at.is_some()
    }

    pub fn waiting_records(&self) -> usize {
        self.unsent_records
    }
}

/// In records.
pub const CAPACITY: usize = 100_000;
const BATCH: usize = 1000;
const KEPT_AFTER_SENDING: Millis = 2000;
