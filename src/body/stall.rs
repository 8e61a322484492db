//! Gives up on a body that has stopped arriving.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};

use super::BodyError;

/// Counts only time spent waiting for the sender, and sets no timer for a body that never makes us wait.
pub struct StallTimer {
    limit: Option<Duration>,
    timer: Option<Pin<Box<Sleep>>>,
    waiting: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("the body stopped arriving")]
pub struct Stalled;

impl StallTimer {
    pub fn new(limit: Option<Duration>) -> Self {
        Self { limit, timer: None, waiting: false }
    }

    pub fn restart(&mut self) {
        self.waiting = false;
    }

    /// Passes on the result of polling a body, or [`Stalled`] once it has been pending for too long.
    pub fn check<T>(
        &mut self,
        polled: Poll<Option<Result<T, hyper::Error>>>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<T, BodyError>>> {
        let (Poll::Pending, Some(limit)) = (&polled, self.limit) else {
            self.waiting = false;
            return polled.map_err(Into::into);
        };
        let timer = self.timer.get_or_insert_with(|| Box::pin(sleep(limit)));
        if !std::mem::replace(&mut self.waiting, true)
            && let Some(deadline) = Instant::now().checked_add(limit)
        {
            timer.as_mut().reset(deadline);
        }
        ready!(timer.as_mut().poll(cx));
        Poll::Ready(Some(Err(Stalled.into())))
    }
}
