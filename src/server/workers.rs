//! The threads that serve clients, each with a runtime of its own.

use std::io;
use std::thread;

use tokio::runtime::{Builder, Handle};
use tokio_util::sync::{CancellationToken, DropGuard};

/// Dropping it stops the threads, and with them every task that they still run.
pub struct Workers {
    handles: Vec<Handle>,
    _stop: DropGuard,
}

impl Workers {
    /// Starts `count` threads, or one for each available core when `count` is 0.
    pub fn start(count: usize) -> io::Result<Self> {
        let count = if count == 0 { thread::available_parallelism()?.get() } else { count };
        let stop = CancellationToken::new();
        let mut workers = Self { handles: Vec::new(), _stop: stop.clone().drop_guard() };
        for index in 0..count {
            let runtime = Builder::new_current_thread().event_interval(TASKS_BETWEEN_POLLS).enable_all().build()?;
            workers.handles.push(runtime.handle().clone());
            let stopped = stop.clone().cancelled_owned();
            thread::Builder::new().name(format!("seawall-{index}")).spawn(move || {
                runtime.block_on(stopped);
                runtime.shutdown_background();
            })?;
        }
        Ok(workers)
    }

    pub fn handles(&self) -> &[Handle] {
        &self.handles
    }
}

/// With tokio's 61, the steps of many misses are shuffled together, and their writes wake the other side more often.
const TASKS_BETWEEN_POLLS: u32 = 256;
