//! Waiting for a condition, and holding a task until the test lets it go.

use std::panic::Location;
use std::time::{Duration, Instant};

use tokio::sync::watch;

/// Holds every task that calls `passed` until the test opens it.
#[derive(Clone)]
pub struct Gate(watch::Sender<bool>);

impl Gate {
    pub fn closed() -> Self {
        Self(watch::Sender::new(false))
    }

    pub fn open(&self) {
        self.0.send_replace(true);
    }

    pub fn close(&self) {
        self.0.send_replace(false);
    }

    pub async fn passed(&self) {
        self.0.subscribe().wait_for(|open| *open).await.unwrap();
    }
}

/// Polls until `check` holds, and fails the test after `PATIENCE`.
#[track_caller]
pub fn eventually(what: &str, mut check: impl AsyncFnMut() -> bool) -> impl Future<Output = ()> {
    let caller = Location::caller();
    async move {
        let start = Instant::now();
        while !check().await {
            assert!(start.elapsed() < PATIENCE, "{caller}: gave up waiting until {what}");
            sleep_ms(10).await;
        }
    }
}

/// Fails the test unless `work` ends within `PATIENCE`.
pub async fn in_time<T>(what: &str, work: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// For letting a lifetime run out. Races are ordered with a `Gate`.
pub async fn sleep_ms(milliseconds: u64) {
    tokio::time::sleep(Duration::from_millis(milliseconds)).await;
}

pub const PATIENCE: Duration = Duration::from_secs(30);
