//! A request's body on its way to the origin, and what the call needs to know of it.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::header::EXPECT;
use http::{Request, StatusCode};
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout, timeout_at};

use super::error::{Cause, OriginError};
use super::gate::{Gate, Permit};
use crate::body::{Body, BodyError, Stalled, has_token, is_endless};

#[derive(Default)]
pub struct Upload(Mutex<State>);

#[derive(Default)]
struct State {
    stage: Stage,
    failure: Option<OriginError>,
    /// The client waits for a 100, which reading its body would send before the origin has agreed.
    held_since: Option<Instant>,
    held: Option<Waker>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    /// The origin has taken nothing since the last look.
    #[default]
    AwaitingOrigin,
    AwaitingClient,
    Moving,
    Sent,
}

struct Watched {
    body: Body,
    upload: Arc<Upload>,
}

impl Upload {
    /// Reads a small body whole before the origin is troubled. Any other is streamed, and watched through the result.
    pub async fn begin(request: &mut Request<Body>, gate: &Gate) -> Result<Option<Arc<Self>>, OriginError> {
        let body = std::mem::replace(request.body_mut(), Body::empty());
        let expects = has_token(request.headers(), EXPECT, "100-continue");
        let is_small = body.size_hint().exact().is_some_and(|length| length <= SMALL_BYTES);
        if is_small && !expects && !is_endless(request.headers()) {
            let mut gathering = pin!(gather(body));
            let whole = match timeout(LOOK_EVERY, &mut gathering).await {
                Ok(whole) => whole,
                Err(_) => {
                    let _place = gate.admit_slow_upload()?;
                    gathering.await
                }
            };
            *request.body_mut() = Body::Whole(whole.map_err(|error| failure(&error))?);
            return Ok(None);
        }
        let upload = Arc::<Self>::default();
        *request.body_mut() = Body::stream(Watched { body, upload: upload.clone() });
        Ok(Some(upload))
    }

    /// Keeps the body back until an HTTP/1 origin has sent the 100 that the client expects.
    pub fn await_continue(self: &Arc<Self>, request: &mut Request<Body>) {
        if has_token(request.headers(), EXPECT, "100-continue") {
            self.0.lock().held_since = Some(Instant::now());
            let upload = self.clone();
            hyper::ext::on_informational(request, move |reply| {
                if reply.status() == StatusCode::CONTINUE {
                    upload.release();
                }
            });
        }
    }

    pub fn release(&self) {
        let mut state = self.0.lock();
        state.held_since = None;
        state.held.take().into_iter().for_each(Waker::wake);
    }

    /// Awaits the origin's answer. The time-out runs, and the call holds its place, only while we wait for the origin.
    /// `None` if it is late, or has a [`failure`](Self::failure).
    pub async fn accompany<F: Future>(
        &self,
        mut answer: Pin<&mut F>,
        mut permit: Option<Permit<'_>>,
        mut deadline: Instant,
        limit: Duration,
    ) -> Option<F::Output> {
        while Instant::now() < deadline {
            if let Ok(outcome) = timeout(LOOK_EVERY, answer.as_mut()).await {
                return Some(outcome);
            }
            let stage = self.look();
            if stage != Stage::AwaitingOrigin {
                deadline = Instant::now() + limit;
            }
            match stage {
                Stage::AwaitingClient => {
                    if let Some(Err(refusal)) = permit.as_mut().map(Permit::step_out) {
                        self.0.lock().failure = Some(refusal.into());
                        return None;
                    }
                }
                Stage::Sent => break,
                _ => {}
            }
        }
        permit.iter_mut().for_each(Permit::step_in);
        timeout_at(deadline, answer).await.ok()
    }

    /// Whether it has moved since the last look, or waits for its client.
    pub fn is_under_way(&self) -> bool {
        matches!(self.look(), Stage::Moving | Stage::AwaitingClient)
    }

    fn look(&self) -> Stage {
        if self.0.lock().held_since.is_some_and(|since| since.elapsed() >= CONTINUE_WAIT) {
            self.release();
        }
        let mut state = self.0.lock();
        let stage = state.stage;
        if stage == Stage::Moving {
            state.stage = Stage::AwaitingOrigin;
        }
        stage
    }

    pub fn failure(&self) -> Option<OriginError> {
        self.0.lock().failure.clone()
    }
}

impl http_body::Body for Watched {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let Self { body, upload } = &mut *self;
        let mut state = upload.0.lock();
        if state.held_since.is_some() {
            state.held = Some(cx.waker().clone());
            return Poll::Pending;
        }
        let polled = Pin::new(body).poll_frame(cx);
        state.stage = if polled.is_pending() { Stage::AwaitingClient } else { Stage::Moving };
        if let Poll::Ready(Some(Err(error))) = &polled {
            state.failure = Some(failure(error));
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.upload.0.lock().stage = Stage::Sent;
    }
}

/// Copies each piece as it comes, since a piece of one byte keeps a whole read buffer alive.
async fn gather(mut body: Body) -> Result<Bytes, BodyError> {
    let mut whole = BytesMut::new();
    while let Some(frame) = body.frame().await {
        let Ok(piece) = frame?.into_data() else { continue };
        if whole.is_empty() && body.is_end_stream() {
            return Ok(piece);
        }
        whole.extend_from_slice(&piece);
    }
    Ok(whole.freeze())
}

fn failure(error: &BodyError) -> OriginError {
    if error.is::<Stalled>() {
        Cause::UploadStalled.into()
    } else {
        OriginError::because(Cause::UploadFailed, &**error)
    }
}

const LOOK_EVERY: Duration = Duration::from_millis(100);
const SMALL_BYTES: u64 = 32 * 1024;
/// Some origins ignore `Expect`. Clients themselves give up on the 100 after about a second.
const CONTINUE_WAIT: Duration = Duration::from_millis(500);
