//! One body on its way from the origin to many clients, each at its own speed.
//!
//! While the body may still be stored, all of it is kept and nobody holds the origin back. Once it is too large
//! to store, only a window is kept, and the origin is read no faster than the slowest client.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use http_body::{Frame, SizeHint};
use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce};

use super::chunks::Chunks;
use crate::body::BodyError;

pub struct Spool {
    pub length: Option<u64>,
    state: Mutex<State>,
    progress: Notify,
    whole: SetOnce<Option<Bytes>>,
    budget: Arc<Budget>,
    /// Of a finished body. A slow reader keeps all of it alive, whether or not memory does.
    still_charged: AtomicUsize,
}

#[derive(Default)]
struct State {
    chunks: Chunks,
    readers: HashMap<u64, Place>,
    last_reader: u64,
    overflowed: bool,
    /// Whether the body came whole, once it has ended.
    ended: Option<bool>,
}

#[derive(Default)]
struct Place {
    offset: usize,
    waker: Option<Waker>,
}

/// The bytes that all the fills of a node may hold at once.
pub struct Budget {
    limit: usize,
    used: AtomicUsize,
    /// Held by the one body that is there twice over, while it is gathered.
    gathering: tokio::sync::Mutex<()>,
}

/// Dropping it before `finish` aborts every reader's transfer.
pub struct Writer {
    spool: Arc<Spool>,
    charged: usize,
}

pub struct Reader {
    spool: Arc<Spool>,
    name: u64,
    offset: usize,
}

impl Spool {
    /// `None` once the start of the body is gone.
    pub fn reader(self: &Arc<Self>) -> Option<Reader> {
        let mut state = self.state.lock();
        if state.overflowed || state.ended == Some(false) {
            return None;
        }
        state.chunks.rewind();
        state.last_reader += 1;
        let name = state.last_reader;
        state.readers.insert(name, Place::default());
        Some(Reader { spool: self.clone(), name, offset: 0 })
    }

    /// `None` if the body broke off or was not kept.
    pub async fn whole(&self) -> Option<Bytes> {
        self.whole.wait().await.clone()
    }
}

impl Budget {
    pub fn new(bytes: usize) -> Arc<Self> {
        Arc::new(Self { limit: bytes, used: 0.into(), gathering: tokio::sync::Mutex::default() })
    }
}

impl Writer {
    pub fn new(length: Option<u64>, budget: Arc<Budget>) -> Self {
        let spool = Spool {
            length,
            state: Mutex::default(),
            progress: Notify::new(),
            whole: SetOnce::new(),
            budget,
            still_charged: 0.into(),
        };
        Self { spool: Arc::new(spool), charged: 0 }
    }

    pub fn spool(&self) -> &Arc<Spool> {
        &self.spool
    }

    /// Returns how much has come so far.
    pub fn push(&self, chunk: Bytes) -> usize {
        let state = &mut *self.spool.state.lock();
        if let Some(length) = self.spool.length.filter(|_| !state.overflowed) {
            state.chunks.gather_passed(state.slowest().unwrap_or(usize::MAX), length as usize);
        }
        state.chunks.push(chunk);
        state.wake_readers();
        state.chunks.end()
    }

    /// Whether the node has room to keep a body of known length. One that is only on its way to Redis soon makes some.
    pub async fn reserve(&mut self) -> bool {
        if self.afford(0) {
            return true;
        }
        tokio::time::sleep(WAIT_FOR_ROOM).await;
        self.afford(0)
    }

    /// Whether the node has room to keep one more chunk of this size.
    pub fn afford(&mut self, size: usize) -> bool {
        let held = self.spool.state.lock().chunks.weight_with(size);
        // A known length is paid for at once, or many large bodies would each get part of the way and none be kept.
        let needed = held.max(self.spool.length.map_or(0, |length| (length + length / SPARE) as usize));
        let cost = needed.saturating_sub(self.charged);
        let Budget { limit, used, .. } = &*self.spool.budget;
        // A fill that has the budget to itself may pass it, or a large `max_object_size` could never be reached.
        let charge = |used| (used + cost <= *limit || used == self.charged || cost == 0).then_some(used + cost);
        let paid = used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, charge).is_ok();
        self.charged += if paid { cost } else { 0 };
        // Passing a small body on would take about as much room as keeping it.
        paid || held.max(self.spool.length.unwrap_or(0) as usize) <= ALWAYS_KEPT
    }

    /// Does most of the copying of `finish` in turns, if no other fill is at that. `more` bytes are still to come.
    pub async fn gather(&mut self, more: usize) {
        let (received, left) = {
            let chunks = &self.spool.state.lock().chunks;
            (chunks.end(), chunks.ungathered())
        };
        if left <= GATHERED_AT_ONCE {
            return;
        }
        let Ok(_alone) = self.spool.budget.gathering.try_lock() else { return };
        while self.spool.state.lock().chunks.gather(TURN, received + more) {
            tokio::task::yield_now().await;
        }
    }

    /// Stops keeping what every reader has had.
    pub fn overflow(&mut self) {
        self.spool.state.lock().overflowed = true;
        let _already_set = self.spool.whole.set(None);
    }

    /// After `overflow`: waits until the window has room. Returns false once nobody is reading.
    pub async fn room(&mut self) -> bool {
        loop {
            let (held, slowest) = {
                let mut state = self.spool.state.lock();
                let Some(slowest) = state.slowest() else { return false };
                (state.chunks.forget_before(slowest), slowest)
            };
            self.refund(self.charged.saturating_sub(held));
            if held < WINDOW {
                return true;
            }
            if tokio::time::timeout(PATIENCE, self.spool.progress.notified()).await.is_err() {
                self.spool.state.lock().cut_off(slowest);
            }
        }
    }

    /// Returns the whole body, unless it overflowed.
    pub fn finish(mut self) -> Option<Bytes> {
        let mut state = self.spool.state.lock();
        state.ended = Some(true);
        if state.overflowed {
            return None;
        }
        self.spool.still_charged.store(std::mem::take(&mut self.charged), Ordering::Relaxed);
        let whole = state.chunks.join();
        let _only_set_here = self.spool.whole.set(Some(whole.clone()));
        Some(whole)
    }

    fn refund(&mut self, bytes: usize) {
        self.charged -= bytes;
        self.spool.budget.used.fetch_sub(bytes, Ordering::Relaxed);
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.refund(self.charged);
        let _already_set = self.spool.whole.set(None);
        let mut state = self.spool.state.lock();
        state.ended.get_or_insert(false);
        state.wake_readers();
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(*self.still_charged.get_mut(), Ordering::Relaxed);
    }
}

impl State {
    fn slowest(&self) -> Option<usize> {
        self.readers.values().map(|place| place.offset).min()
    }

    fn wake_readers(&mut self) {
        self.readers.values_mut().filter_map(|place| place.waker.take()).for_each(Waker::wake);
    }

    /// Drops the readers that are stuck at `offset`, if they keep another waiting.
    fn cut_off(&mut self, offset: usize) {
        if self.readers.values().any(|place| place.offset == self.chunks.end()) {
            self.readers.retain(|_, place| place.offset > offset);
        }
    }
}

impl http_body::Body for Reader {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let this = self.get_mut();
        let state = &mut *this.spool.state.lock();
        let Some(place) = state.readers.get_mut(&this.name) else {
            return Poll::Ready(Some(Err("the client reads too slowly for those who share its reply".into())));
        };
        match (state.chunks.at(this.offset), state.ended) {
            (Some(data), _) => {
                this.offset += data.len();
                place.offset = this.offset;
                if state.overflowed {
                    this.spool.progress.notify_one();
                }
                Poll::Ready(Some(Ok(Frame::data(data))))
            }
            (None, Some(true)) => Poll::Ready(None),
            (None, Some(false)) => Poll::Ready(Some(Err("the origin's reply broke off".into()))),
            (None, None) => {
                place.waker = Some(cx.waker().clone());
                Poll::Pending
            }
        }
    }

    fn size_hint(&self) -> SizeHint {
        let left = self.spool.length.map(|length| length.saturating_sub(self.offset as u64));
        left.map(SizeHint::with_exact).unwrap_or_default()
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.spool.state.lock().readers.remove(&self.name);
        self.spool.progress.notify_one();
    }
}

const ALWAYS_KEPT: usize = 256 << 10;
const WAIT_FOR_ROOM: Duration = Duration::from_millis(20);
const TURN: usize = 64 << 10;
const GATHERED_AT_ONCE: usize = 2 * TURN;
const WINDOW: usize = 64 << 10;
/// A known length is charged one part in this many more, for its chunks' overhead.
const SPARE: u64 = 64;
/// How long a client that reads nothing may hold back others, in a body too large to keep.
const PATIENCE: Duration = Duration::from_secs(5);

#[cfg(test)]
mod tests;
