//! A reply's body on its way from the origin. It drives its connection, and gives it back at the end.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body as _, Frame, SizeHint};
use hyper::body::Incoming;
use tokio::time::Instant;

use super::http1::Http1;
use super::pool::{Link, Pool};
use super::upload::Upload;
use crate::body::{Body, BodyError, StallTimer, Tether};

pub struct Download {
    pub body: Incoming,
    pub link: Option<Link>,
    pub pool: Arc<Pool>,
    pub afterwards: Afterwards,
    pub stall: StallTimer,
    /// An upload that this reply accepted, and that may outlast it.
    pub upload: Option<Arc<Upload>>,
    pub timeout: Duration,
    /// Taken to see whether the whole body had come with the head.
    pub first: Option<Result<Frame<Bytes>, BodyError>>,
}

/// Where an HTTP/1 connection goes when the reply has ended.
pub enum Afterwards {
    Pool,
    /// It is in the middle of one client's login.
    Tether(Tether),
    /// It may be logged in, and would serve anyone as that user.
    Close,
}

impl Afterwards {
    fn receive(self, link: Http1, pool: &Arc<Pool>) {
        match self {
            Self::Pool => pool.put_back(link),
            Self::Tether(tether) => tether.keep((pool.clone(), link)),
            Self::Close => {}
        }
    }
}

impl Download {
    /// A body that came with its head is handed on whole, and its connection is free at once.
    pub fn into_body(mut self) -> Body {
        let mut whole = Bytes::new();
        if let (Some(Link::Http1(_)), Some(length @ 1..)) = (&self.link, self.body.size_hint().exact()) {
            match Pin::new(&mut self.body).poll_frame(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(Some(Ok(frame))) if frame.data_ref().is_some_and(|data| data.len() as u64 == length) => {
                    whole = frame.into_data().unwrap_or_default();
                }
                Poll::Ready(first) => self.first = first.map(|first| first.map_err(Into::into)),
                Poll::Pending => {}
            }
        }
        if !self.is_end_stream() {
            return Body::stream(self);
        }
        self.finish();
        Body::Whole(whole)
    }

    fn finish(&mut self) {
        let Some(Link::Http1(mut link)) = self.link.take() else { return };
        if !link.is_ready() {
            link.work();
        }
        let afterwards = std::mem::replace(&mut self.afterwards, Afterwards::Close);
        match self.upload.take() {
            Some(upload) if !link.is_ready() => {
                let (pool, limit) = (self.pool.clone(), self.timeout);
                tokio::spawn(async move {
                    upload.accompany(pin!(link.finish_upload()), None, Instant::now() + limit, limit).await;
                    afterwards.receive(link, &pool);
                });
            }
            _ => afterwards.receive(link, &self.pool),
        }
    }
}

impl http_body::Body for Download {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let Self { body, link, stall, first, upload, .. } = &mut *self;
        if upload.as_ref().is_some_and(|upload| upload.is_under_way()) {
            stall.restart();
        }
        let polled = match (first.take(), link) {
            (Some(first), _) => Poll::Ready(Some(first)),
            (None, Some(Link::Http1(link))) => {
                let polled = link.drive(cx, |_, quiet| Pin::new(body).poll_frame(quiet));
                stall.check(polled, cx)
            }
            (None, _) => stall.check(Pin::new(body).poll_frame(cx), cx),
        };
        match &polled {
            Poll::Ready(Some(Err(error))) => {
                let backend = &self.pool.backend;
                backend.reporter.failure("origin-body", backend.target.url.authority.as_str(), error);
                self.link = None;
            }
            // After trailers or the last byte of a known length, nobody polls again.
            Poll::Ready(Some(Ok(frame))) if frame.is_trailers() || self.body.is_end_stream() => self.finish(),
            Poll::Ready(None) => self.finish(),
            _ => {}
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.first.is_none() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let first = self.first.iter().flatten().filter_map(Frame::data_ref).map(|data| data.len() as u64).sum::<u64>();
        self.body.size_hint().exact().map_or_else(SizeHint::default, |rest| SizeHint::with_exact(first + rest))
    }
}
