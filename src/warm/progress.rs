//! How far a warm-up has come, and what has failed.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::guard::redact;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub id: u64,
    /// Requests to make, and lists that could not be read. It changes until all lists have been read.
    pub total: usize,
    /// Includes those that failed.
    pub done: usize,
    pub failed: usize,
    pub finished: bool,
    /// The first hundred.
    pub failures: Vec<Failure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub url: String,
    pub error: String,
}

pub struct Tally {
    pub id: u64,
    progress: Mutex<Progress>,
}

impl Tally {
    pub fn new(id: u64, total: usize) -> Self {
        Self { id, progress: Mutex::new(Progress { id, total, ..Progress::default() }) }
    }

    pub fn progress(&self) -> Progress {
        self.progress.lock().clone()
    }

    pub fn expect(&self, requests: usize) {
        let mut progress = self.progress.lock();
        progress.total = progress.done + requests;
    }

    pub fn succeeded(&self) {
        self.progress.lock().done += 1;
    }

    pub fn failed(&self, url: &str, error: &anyhow::Error) {
        let mut progress = self.progress.lock();
        progress.done += 1;
        progress.failed += 1;
        progress.total = progress.total.max(progress.done);
        if progress.failures.len() < LISTED {
            let (url, error) = (&url[..url.floor_char_boundary(LONGEST_SHOWN)], format!("{error:#}"));
            tracing::warn!(url = redact::query(url), error, "cannot warm");
            progress.failures.push(Failure { url: redact::credentials(url), error });
        }
    }

    pub fn finish(&self) {
        let mut progress = self.progress.lock();
        progress.finished = true;
        tracing::info!(total = progress.total, failed = progress.failed, "warm-up finished");
    }
}

const LISTED: usize = 100;
const LONGEST_SHOWN: usize = 1024;
