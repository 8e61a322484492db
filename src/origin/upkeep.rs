//! An origin's background work: sweeping its pools, following DNS, and checking addresses that failed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::balancer::Balancer;
use super::breaker::Breaker;

pub fn start(balancer: Arc<Balancer>, breaker: Arc<Breaker>) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(async move {
        let sweep = async {
            loop {
                sleep(SWEEP_EVERY).await;
                balancer.sweep();
                breaker.forget_quiet(Instant::now());
            }
        };
        let follow = async {
            loop {
                sleep(CHECK_EVERY).await;
                // A failure leaves the old addresses. Where there are none, each call reports it.
                let _ = tokio::join!(balancer.resolve(), balancer.check_failed());
            }
        };
        tokio::join!(sweep, follow);
    }))
}

const SWEEP_EVERY: Duration = Duration::from_secs(1);
const CHECK_EVERY: Duration = Duration::from_secs(3);
