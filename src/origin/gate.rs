//! The cap on concurrent calls, and the queue in front of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;
use prometheus::IntGauge;
use tokio::sync::oneshot;

use super::error::Cause;
use crate::telemetry::Metrics;

pub struct Gate {
    cap: usize,
    max_queue: usize,
    inside: AtomicUsize,
    /// The queue's length, so that the lock is needed only while somebody waits.
    queued: AtomicUsize,
    queue: Mutex<Queue>,
    slow_uploads: AtomicUsize,
    metrics: Arc<Metrics>,
}

/// Reads and writes take turns. Background work goes when neither waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    Read,
    Write,
    Background,
}

/// A place under the cap.
pub struct Permit<'a> {
    gate: &'a Gate,
    in_flight: &'a IntGauge,
    stepped_out: Option<SlowUpload<'a>>,
}

/// A place among the uploads that wait for their clients.
pub struct SlowUpload<'a>(&'a Gate);

#[derive(Default)]
struct Queue {
    reads: Line,
    writes: Line,
    background: Line,
    next_number: u64,
    write_is_next: bool,
}

/// By order of arrival. A message hands over a place; a dropped sender turns the waiter away.
type Line = BTreeMap<u64, oneshot::Sender<()>>;

struct Ticket<'a> {
    gate: &'a Gate,
    priority: Priority,
    number: u64,
    turn: oneshot::Receiver<()>,
}

impl Gate {
    pub fn new(cap: usize, max_queue: usize, metrics: Arc<Metrics>) -> Self {
        let [inside, queued, slow_uploads] = [0; 3].map(AtomicUsize::new);
        Self { cap, max_queue, inside, queued, queue: Mutex::default(), slow_uploads, metrics }
    }

    pub fn try_enter(&self, worker: usize) -> Option<Permit<'_>> {
        (self.queued.load(SeqCst) == 0 && self.take_place()).then(|| self.permit(worker))
    }

    pub async fn enter(&self, worker: usize, priority: Priority) -> Result<Permit<'_>, Cause> {
        let (call, turn) = oneshot::channel();
        let number = self.change_queue(|queue| {
            queue.next_number += 1;
            let number = queue.next_number;
            queue.line(priority).insert(number, call);
            number
        });
        let mut ticket = Ticket { gate: self, priority, number, turn };
        (&mut ticket.turn).await.map_err(|_| Cause::QueueFull)?;
        Ok(self.permit(worker))
    }

    pub fn admit_slow_upload(&self) -> Result<SlowUpload<'_>, Cause> {
        add_below(&self.slow_uploads, MAX_SLOW_UPLOADS).then(|| SlowUpload(self)).ok_or(Cause::TooManySlowUploads)
    }

    fn permit(&self, worker: usize) -> Permit<'_> {
        let in_flight = self.metrics.origin_in_flight.on(worker);
        in_flight.inc();
        Permit { gate: self, in_flight, stepped_out: None }
    }

    fn take_place(&self) -> bool {
        add_below(&self.inside, self.cap)
    }

    fn leave(&self) {
        self.inside.fetch_sub(1, SeqCst);
        if self.queued.load(SeqCst) > 0 {
            self.change_queue(|_| ());
        }
    }

    /// Applies a change, hands out the free places, and cuts the queue to its length.
    fn change_queue<T>(&self, change: impl FnOnce(&mut Queue) -> T) -> T {
        let mut queue = self.queue.lock();
        let before = queue.len();
        let result = change(&mut queue);
        // Published before looking for a place: either we see a leaver's place, or the leaver sees the queue.
        self.queued.store(queue.len(), SeqCst);
        while queue.len() > 0 && self.take_place() {
            if queue.pop_next().is_none_or(|waiter| waiter.send(()).is_err()) {
                self.inside.fetch_sub(1, SeqCst);
            }
        }
        if queue.len() > self.max_queue {
            queue.shed();
        }
        self.queued.store(queue.len(), SeqCst);
        self.metrics.origin_queued.add(queue.len() as i64 - before as i64);
        result
    }
}

impl Permit<'_> {
    /// Lends the place to others while the call waits for its own client. A call that is refused must end.
    pub fn step_out(&mut self) -> Result<(), Cause> {
        if self.stepped_out.is_none() {
            self.stepped_out = Some(self.gate.admit_slow_upload()?);
            self.in_flight.dec();
            self.gate.leave();
        }
        Ok(())
    }

    /// The origin already has the call, so it counts again at once, even above the cap.
    pub fn step_in(&mut self) {
        if self.stepped_out.take().is_some() {
            self.gate.inside.fetch_add(1, SeqCst);
            self.in_flight.inc();
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.step_in();
        self.in_flight.dec();
        self.gate.leave();
    }
}

impl Drop for SlowUpload<'_> {
    fn drop(&mut self) {
        self.0.slow_uploads.fetch_sub(1, SeqCst);
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.gate.change_queue(|queue| queue.line(self.priority).remove(&self.number));
        if self.turn.try_recv().is_ok() {
            self.gate.leave();
        }
    }
}

impl Queue {
    fn len(&self) -> usize {
        self.reads.len() + self.writes.len() + self.background.len()
    }

    fn line(&mut self, priority: Priority) -> &mut Line {
        match priority {
            Priority::Read => &mut self.reads,
            Priority::Write => &mut self.writes,
            Priority::Background => &mut self.background,
        }
    }

    fn pop_next(&mut self) -> Option<oneshot::Sender<()>> {
        let priority = match (self.reads.is_empty(), self.writes.is_empty()) {
            (true, true) => Priority::Background,
            (false, writes_empty) if writes_empty || !self.write_is_next => Priority::Read,
            _ => Priority::Write,
        };
        self.write_is_next = priority != Priority::Write;
        self.line(priority).pop_first().map(|(_, waiter)| waiter)
    }

    /// Turns away the newest background call, or else the newest of the longer line.
    fn shed(&mut self) {
        let longer = if self.writes.len() > self.reads.len() { &mut self.writes } else { &mut self.reads };
        self.background.pop_last().or_else(|| longer.pop_last());
    }
}

fn add_below(count: &AtomicUsize, limit: usize) -> bool {
    count.fetch_update(SeqCst, SeqCst, |count| (count < limit).then_some(count + 1)).is_ok()
}

/// Each holds a buffer here, or a connection or a stream at the origin, outside the cap.
const MAX_SLOW_UPLOADS: usize = 4096;

#[cfg(test)]
mod tests {
    use std::pin::Pin;

    use futures_util::FutureExt;

    use super::Priority::{Background, Read, Write};
    use super::*;

    type Waiting<'a> = Pin<Box<dyn Future<Output = Result<Permit<'a>, Cause>> + 'a>>;

    fn gate(cap: usize, max_queue: usize) -> Gate {
        Gate::new(cap, max_queue, Metrics::new(1).unwrap().into())
    }

    fn join(gate: &Gate, priority: Priority) -> Waiting<'_> {
        let mut waiting: Waiting = Box::pin(gate.enter(0, priority));
        assert!(waiting.as_mut().now_or_never().is_none());
        waiting
    }

    #[test]
    fn reads_and_writes_take_turns_before_background_work() {
        let gate = gate(1, 10);
        let first = gate.try_enter(0);
        let mut waiting = [Background, Read, Read, Read, Write, Write].map(|priority| join(&gate, priority));
        drop(first);
        for next in [1, 4, 2, 5, 3, 0] {
            assert!(waiting[next].as_mut().now_or_never().unwrap().is_ok());
        }
    }

    #[test]
    fn a_full_queue_gives_up_background_work_and_then_its_longer_line() {
        let gate = gate(1, 3);
        let _first = gate.try_enter(0);
        let waiting = [Background, Read, Read, Read, Write].map(|priority| join(&gate, priority));
        let turned_away = waiting.map(|waiting| matches!(waiting.now_or_never(), Some(Err(Cause::QueueFull))));
        assert_eq!(turned_away, [true, false, false, true, false]);
    }

    #[test]
    fn no_place_is_lost_or_doubled_when_threads_enter_and_give_up_at_random() {
        let (gate, inside) = (gate(3, 4), AtomicUsize::new(0));
        std::thread::scope(|threads| {
            for seed in 0..6 {
                let (gate, inside, mut random) = (&gate, &inside, fastrand::Rng::with_seed(seed));
                threads.spawn(move || {
                    for _ in 0..3000 {
                        let mut waiting = Box::pin(gate.enter(0, random.choice([Read, Write, Background]).unwrap()));
                        let mut tries = (0..random.usize(..4)).inspect(|_| std::thread::yield_now());
                        let queue = || tries.find_map(|_| waiting.as_mut().now_or_never())?.ok();
                        if let Some(_permit) = gate.try_enter(0).or_else(queue) {
                            assert!(inside.fetch_add(1, SeqCst) < 3);
                            std::thread::yield_now();
                            inside.fetch_sub(1, SeqCst);
                        }
                    }
                });
            }
        });
        assert_eq!((gate.inside.load(SeqCst), gate.queued.load(SeqCst)), (0, 0));
        assert_eq!((gate.metrics.origin_in_flight.get(), gate.metrics.origin_queued.get()), (0, 0));
    }
}
