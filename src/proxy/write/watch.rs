//! Looks at the start of a body, or acts at its end, and passes it on unchanged.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::TaskTracker;

use crate::body::Body;

/// Copies to `start` what comes within `patience`, up to about `limit`. Returns whether that is the whole body.
pub async fn read_ahead(body: &mut Body, start: &mut Vec<u8>, limit: usize, patience: Duration) -> bool {
    let (deadline, mut frames, mut has_ended) = (Instant::now() + patience, Vec::new(), body.is_end_stream());
    while !has_ended
        && start.len() <= limit
        && frames.last().is_none_or(Result::is_ok)
        && let Ok(frame) = timeout_at(deadline, body.frame()).await
    {
        start.extend(frame.iter().flatten().filter_map(Frame::data_ref).flatten());
        has_ended = frame.as_ref().is_none_or(|frame| frame.as_ref().is_ok_and(Frame::is_trailers));
        frames.extend(frame);
    }
    let rest = (!has_ended).then(|| BodyStream::new(std::mem::replace(body, Body::empty())));
    *body = Body::stream(StreamBody::new(stream::iter(frames).chain(stream::iter(rest).flatten())));
    has_ended
}

/// Holds back the body's end until `act(true)` is done. If it breaks off or its reader leaves, `act(false)` runs.
pub fn before_end<F>(body: Body, tasks: &TaskTracker, act: impl FnOnce(bool) -> F + Send + 'static) -> Body
where
    F: Future<Output = ()> + Send,
{
    let (end, ended) = oneshot::channel();
    let task = tasks.spawn(async move { act(ended.await.is_ok()).await });
    let frames = stream::unfold((body, Some((end, task))), async |(mut body, mut waiting)| {
        let frame = body.frame().await;
        if frame.as_ref().is_none_or(|frame| frame.as_ref().is_ok_and(Frame::is_trailers))
            && let Some((end, task)) = waiting.take()
            && end.send(()).is_ok()
        {
            let _ends_either_way = task.await;
        }
        Some((frame?, (body, waiting)))
    });
    Body::stream(StreamBody::new(frames))
}
