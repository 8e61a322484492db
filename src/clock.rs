//! The node's time: milliseconds that never jump, whatever the wall clock does.

use std::time::{Duration, Instant};

/// A moment or a span in milliseconds. Moments before the node started are negative.
pub type Millis = i64;

/// Longer than any node runs, and far from overflowing when added up.
pub const FOREVER: Millis = 100 * 365 * 24 * 3600 * 1000;

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    started: Instant,
}

impl Clock {
    pub fn start() -> Self {
        Self { started: Instant::now() }
    }

    pub fn now(&self) -> Millis {
        millis(self.started.elapsed())
    }
}

pub fn millis(span: Duration) -> Millis {
    span.as_secs().min(FOREVER as u64 / 1000) as Millis * 1000 + Millis::from(span.subsec_millis())
}

/// A negative span is no time at all.
pub fn duration(span: Millis) -> Duration {
    Duration::from_millis(span.max(0) as u64)
}
