//! Frees what has expired, and keeps the memory gauges current.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::proxy::Services;

pub async fn run(services: Arc<Services>) {
    let mut next_sweep = Instant::now() + SWEEP_EVERY;
    loop {
        tokio::time::sleep(TICK).await;
        services.sweep_fronts();
        let cache = services.cache.clone();
        if Instant::now() >= next_sweep {
            let started = Instant::now();
            let _tried_again_later = tokio::task::spawn_blocking(move || cache.memory.sweep(cache.clock.now())).await;
            next_sweep = Instant::now() + SWEEP_EVERY.max(started.elapsed() * IDLE_PER_SWEEP);
        }
        let (entries, bytes) = services.cache.memory.usage();
        services.cache.metrics.memory_entries.set(entries as i64);
        services.cache.metrics.memory_bytes.set(bytes as i64);
    }
}

const TICK: Duration = Duration::from_millis(500);
const SWEEP_EVERY: Duration = Duration::from_secs(30);
/// However large the cache, sweeping takes no more than one part in this many of a core.
const IDLE_PER_SWEEP: u32 = 500;
