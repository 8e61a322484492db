//! NTLM and Negotiate log in a connection, not a request, and their handshake must stay on one.

use std::any::Any;
use std::sync::Arc;

use http::HeaderValue;
use parking_lot::Mutex;

use super::begins_with;

/// A client connection's place for an origin connection between two steps of a handshake. The server puts it in the
/// extensions of each such request.
#[derive(Clone, Default)]
pub struct Tether(Arc<Mutex<Option<Box<dyn Any + Send>>>>);

impl Tether {
    pub fn keep(&self, link: impl Any + Send) {
        *self.0.lock() = Some(Box::new(link));
    }

    pub fn take<T: Any>(&self) -> Option<T> {
        self.0.lock().take()?.downcast().ok().map(|link| *link)
    }
}

pub fn logs_in_connection(authorization: &HeaderValue) -> bool {
    ["ntlm", "negotiate", "nego2", "kerberos"].iter().any(|scheme| begins_with(authorization.as_bytes(), scheme))
}
