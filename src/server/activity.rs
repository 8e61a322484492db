//! What one connection is doing, noted without clocks or timers for the sweep to judge.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};

use futures_util::task::AtomicWaker;
use hyper::upgrade::OnUpgrade;
use parking_lot::Mutex;

use super::limits::MAX_HEAD_BYTES;
use crate::body::{Tether, begins_with};
use crate::entry::Head;

#[derive(Default)]
pub struct Activity {
    requests: AtomicU64,
    written: AtomicU64,
    /// Replies being made or streamed, uploads being read, and tunnels.
    busy: AtomicU32,
    /// Streamed replies whose last piece the client has not made room for.
    unread: AtomicU32,
    write_blocked: AtomicBool,
    /// An HTTP/1 head has begun to arrive, and nothing was written since.
    in_head: AtomicBool,
    head: Mutex<Vec<u8>>,
    /// Header lines for the next HTTP/1 reply.
    lines: Mutex<Head>,
    has_lines: AtomicBool,
    last_call: AtomicBool,
    draining: AtomicBool,
    pub task: AtomicWaker,
    /// The client may still be sending when the connection ends.
    pub may_be_sending: AtomicBool,
    /// The client speaks HTTP/1.0, where a close does not show that a body broke off.
    pub needs_reset: AtomicBool,
    /// The origin's end of a tunnel, between the 101 and the splice.
    pub tunnel: Mutex<Option<OnUpgrade>>,
    pub tether: OnceLock<Tether>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Snapshot {
    pub requests: u64,
    pub written: u64,
    pub busy: bool,
    pub in_head: bool,
    /// We have bytes for the client that it does not take.
    pub blocked: bool,
    pub draining: bool,
}

/// While one lives, its connection is not idle.
pub struct Busy {
    activity: Arc<Activity>,
    unread: bool,
}

impl Activity {
    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            requests: self.requests.load(Relaxed),
            written: self.written.load(Relaxed),
            busy: self.busy.load(Relaxed) > 0,
            in_head: self.in_head.load(Relaxed),
            blocked: self.write_blocked.load(Relaxed) || self.unread.load(Relaxed) > 0,
            draining: self.is_draining(),
        }
    }

    pub fn busy(self: &Arc<Self>) -> Busy {
        self.busy.fetch_add(1, Relaxed);
        Busy { activity: self.clone(), unread: false }
    }

    pub fn note_request(&self) {
        add(&self.requests, 1);
    }

    pub fn note_http1_read(&self, bytes: &[u8]) {
        if bytes.is_empty() || self.busy.load(Relaxed) > 0 {
            return;
        }
        let mut head = self.head.lock();
        if !self.in_head.load(Relaxed) {
            self.in_head.store(true, Relaxed);
            head.clear();
        }
        let room = MAX_HEAD_BYTES.saturating_sub(head.len());
        head.extend_from_slice(bytes.get(..room).unwrap_or(bytes));
    }

    pub fn note_written(&self, bytes: usize) {
        add(&self.written, bytes as u64);
        self.in_head.store(false, Relaxed);
    }

    pub fn note_blocked(&self, blocked: bool) {
        self.write_blocked.store(blocked, Relaxed);
    }

    /// At a new request: whether hyper has sent all earlier replies. It reads ahead of them only after an upload.
    pub fn is_flushed(&self) -> bool {
        !self.write_blocked.load(Relaxed) && !self.may_be_sending.load(Relaxed)
    }

    pub fn leave_lines(&self, lines: Head) {
        *self.lines.lock() = lines;
        self.has_lines.store(true, Relaxed);
    }

    pub fn take_lines(&self) -> Option<Head> {
        self.has_lines.load(Relaxed).then(|| {
            self.has_lines.store(false, Relaxed);
            std::mem::take(&mut *self.lines.lock())
        })
    }

    /// Whether the head as it arrived had both a length and chunks. hyper drops the length without telling.
    pub fn head_was_framed_twice(&self) -> bool {
        let head = self.head.lock();
        let lines = head.trim_ascii_start().split(|&byte| byte == b'\n').take_while(|line| line.len() > 1);
        ["content-length:", "transfer-encoding:"].iter().all(|name| lines.clone().any(|line| begins_with(line, name)))
    }

    /// From now on, each HTTP/1 reply says that it is the connection's last.
    pub fn announce_close(&self) {
        self.last_call.store(true, Relaxed);
    }

    pub fn is_closing(&self) -> bool {
        self.last_call.load(Relaxed)
    }

    /// Has the connection finish what it has begun, and close.
    pub fn drain(&self) {
        self.draining.store(true, Relaxed);
        self.task.wake();
    }

    pub fn is_draining(&self) -> bool {
        self.draining.load(Relaxed)
    }
}

impl Busy {
    pub fn activity(&self) -> &Activity {
        &self.activity
    }

    pub fn set_unread(&mut self, unread: bool) {
        match (std::mem::replace(&mut self.unread, unread), unread) {
            (false, true) => self.activity.unread.fetch_add(1, Relaxed),
            (true, false) => self.activity.unread.fetch_sub(1, Relaxed),
            _ => return,
        };
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.set_unread(false);
        self.activity.busy.fetch_sub(1, Relaxed);
    }
}

/// Only the connection's own task writes these counters, so they need no locked instruction.
fn add(counter: &AtomicU64, amount: u64) {
    counter.store(counter.load(Relaxed).wrapping_add(amount), Relaxed);
}
