//! What a fake origin answers.

use std::io;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Response, StatusCode};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

pub struct Reply {
    pub(super) response: Response<Payload>,
    pub(super) raw: Option<Bytes>,
}

impl Reply {
    pub fn ok(body: impl Into<Bytes>) -> Self {
        Self::status(200).body(body)
    }

    pub fn status(status: u16) -> Self {
        let mut response = Response::new(whole(Bytes::new()));
        *response.status_mut() = StatusCode::from_u16(status).unwrap();
        Self { response, raw: None }
    }

    /// Exactly these bytes, and then the connection closes.
    pub fn raw(bytes: impl Into<Bytes>) -> Self {
        Self { raw: Some(bytes.into()), ..Self::status(200) }
    }

    pub fn hang_up() -> Self {
        Self::raw("")
    }

    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        let value = HeaderValue::from_bytes(value.as_ref()).unwrap();
        self.response.headers_mut().append(HeaderName::try_from(name).unwrap(), value);
        self
    }

    pub fn headers(self, headers: &[(&str, &str)]) -> Self {
        headers.iter().fold(self, |reply, (name, value)| reply.header(name, value))
    }

    pub fn cache_control(self, value: &str) -> Self {
        self.header("cache-control", value)
    }

    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        *self.response.body_mut() = whole(body.into());
        self
    }

    /// The body is what `write` sends, chunked unless `Content-Length` is set. It ends when the feed is dropped.
    pub fn streamed<F: Future<Output = ()> + Send + 'static>(mut self, write: impl FnOnce(Feed) -> F) -> Self {
        let (feed, body) = Feed::new();
        tokio::spawn(write(feed));
        *self.response.body_mut() = body;
        self
    }
}

/// The writing end of a streamed body.
pub struct Feed(mpsc::Sender<io::Result<Frame<Bytes>>>);

impl Feed {
    pub(super) fn new() -> (Self, Payload) {
        let (sender, receiver) = mpsc::channel(1);
        (Self(sender), StreamBody::new(ReceiverStream::new(receiver)).boxed_unsync())
    }

    /// False once the reader has gone.
    pub async fn send(&self, bytes: impl Into<Bytes>) -> bool {
        self.0.send(Ok(Frame::data(bytes.into()))).await.is_ok()
    }

    /// Closes the connection before the body's end.
    pub async fn cut(self) {
        self.0.send(Err(io::ErrorKind::ConnectionAborted.into())).await.ok();
    }
}

pub(super) type Payload = UnsyncBoxBody<Bytes, io::Error>;

pub(super) fn whole(bytes: Bytes) -> Payload {
    Full::new(bytes).map_err(|never| match never {}).boxed_unsync()
}
