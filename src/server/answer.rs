//! What a handler gives for a request.

use std::pin::Pin;

use bytes::Bytes;
use http::Response;

use crate::body::Body;
use crate::entry::Head;

pub enum Answer {
    Now(Response<Body>),
    Packed(Packed),
    /// Dropped if the client goes away.
    Later(Later),
}

pub type Later = Pin<Box<dyn Future<Output = Response<Body>> + Send>>;

/// A 200 that HTTP/1 can send without a header map.
#[derive(Clone)]
pub struct Packed {
    /// It must have a `Date`.
    pub head: Head,
    pub body: Bytes,
}

impl Answer {
    pub async fn reply(self) -> Response<Body> {
        match self {
            Self::Now(reply) => reply,
            Self::Packed(packed) => packed.into(),
            Self::Later(reply) => reply.await,
        }
    }
}

impl From<Packed> for Response<Body> {
    fn from(Packed { head, body }: Packed) -> Self {
        let mut reply = Self::new(Body::Whole(body));
        *reply.headers_mut() = head.unpack(1);
        reply
    }
}
