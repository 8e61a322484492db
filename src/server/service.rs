//! One exchange between hyper and the handler.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH};
use http::{HeaderValue, Method, Request, Response, StatusCode, Version};
use http_body::{Body as _, Frame, SizeHint};
use hyper::body::Incoming;

use super::activity::{Activity, Busy};
use super::screen::screen;
use super::{Answer, Handler, Packed, Peer, Shared};
use crate::body::{Body, BodyError, StallTimer, add_date, detach, is_endless};

pub struct Service {
    /// Not generic: the admin port then runs the workers' copy of hyper, which is in the processor's cache.
    pub handler: Arc<dyn Handler>,
    pub peer: Peer,
    pub activity: Arc<Activity>,
    pub shared: Arc<Shared>,
}

pub struct Replying {
    answer: Option<Answer>,
    /// Absent for a whole reply that is ready now, which hyper takes at once.
    busy: Option<Busy>,
    head_only: bool,
    http1: bool,
    needs_date: bool,
    closing: bool,
}

pub struct ReplyBody {
    body: Body,
    busy: Option<Busy>,
}

struct Upload {
    body: Incoming,
    stall: StallTimer,
    _busy: Busy,
}

impl hyper::service::Service<Request<Incoming>> for Service {
    type Response = Response<ReplyBody>;
    type Error = Infallible;
    type Future = Replying;

    fn call(&self, mut request: Request<Incoming>) -> Replying {
        self.activity.note_request();
        self.activity.needs_reset.store(request.version() == Version::HTTP_10, Relaxed);
        let head_only = request.method() == Method::HEAD;
        let (http1, closing) = (request.version() < Version::HTTP_2, self.activity.is_closing());
        let takes_lines = http1 && self.activity.is_flushed();
        let answer = match screen(&mut request, &self.activity) {
            Ok(()) => self.handler.handle(self.with_body(request), self.peer),
            Err(flaw) => {
                self.shared.reject(flaw.code());
                self.activity.may_be_sending.store(true, Relaxed);
                Answer::Now(flaw.reply(request.version()))
            }
        };
        let (answer, needs_date) = match answer {
            Answer::Packed(Packed { head, body }) if takes_lines => {
                self.activity.leave_lines(head);
                (Answer::Now(Response::new(Body::Whole(body))), false)
            }
            Answer::Packed(packed) => (Answer::Now(packed.into()), false),
            answer => (answer, http1),
        };
        let at_once = matches!(&answer, Answer::Now(reply) if matches!(reply.body(), Body::Whole(_)));
        Replying {
            answer: Some(answer),
            busy: (!at_once).then(|| self.activity.busy()),
            head_only,
            http1,
            needs_date,
            closing,
        }
    }
}

impl Service {
    fn with_body(&self, request: Request<Incoming>) -> Request<Body> {
        let has_body = !request.body().is_end_stream() && request.body().size_hint().exact() != Some(0);
        self.activity.may_be_sending.store(has_body, Relaxed);
        if !has_body {
            return request.map(|_| Body::empty());
        }
        let stall = StallTimer::new((!is_endless(request.headers())).then_some(self.shared.settings.stall_timeout));
        request.map(|body| Body::stream(Upload { body, stall, _busy: self.activity.busy() }))
    }
}

impl Future for Replying {
    type Output = Result<Response<ReplyBody>, Infallible>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut reply = if let Some(Answer::Later(reply)) = &mut self.answer {
            let mut reply = ready!(reply.as_mut().poll(cx));
            if !self.http1 {
                // HPACK's table holds on to values for as long as the client stays.
                detach(reply.headers_mut());
            }
            reply
        } else if let Some(Answer::Now(reply)) = self.answer.take() {
            reply
        } else {
            return Poll::Pending;
        };
        if self.needs_date {
            add_date(reply.headers_mut());
        }
        let busy = self.busy.take();
        if reply.status() == StatusCode::SWITCHING_PROTOCOLS {
            if let Some(busy) = &busy {
                *busy.activity().tunnel.lock() = reply.extensions_mut().remove();
            }
        } else if self.http1 && busy.as_ref().map_or(self.closing, |busy| busy.activity().is_closing()) {
            reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        if matches!(reply.status(), StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED) {
            *reply.body_mut() = Body::empty();
        } else if self.head_only {
            let body = std::mem::replace(reply.body_mut(), Body::empty());
            if let Some(length @ 1..) = body.size_hint().exact() {
                reply.headers_mut().entry(CONTENT_LENGTH).or_insert_with(|| length.into());
            }
        }
        Poll::Ready(Ok(reply.map(|body| ReplyBody { body, busy })))
    }
}

impl http_body::Body for ReplyBody {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let polled = Pin::new(&mut self.body).poll_frame(cx);
        // hyper asks for the next piece as soon as there is room. This is how a shut HTTP/2 window shows.
        if let Some(busy) = &mut self.busy {
            busy.set_unread(polled.is_ready());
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

impl http_body::Body for Upload {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let polled = Pin::new(&mut self.body).poll_frame(cx);
        self.stall.check(polled, cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
