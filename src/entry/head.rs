//! A reply's headers, packed in one allocation. A `HeaderMap` would cost about 100 bytes more for each.

use std::mem::replace;

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, HeaderName, HeaderValue};
use memchr::memchr_iter;
use smallvec::SmallVec;

use crate::body::is_hop_by_hop;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Head {
    /// As HTTP/1 sends them. None of them frames a message.
    packed: Bytes,
}

impl Head {
    /// Copies the values, each of which would keep its connection's whole read buffer alive.
    pub fn pack(headers: &HeaderMap, keep: impl Fn(&HeaderName) -> bool) -> Self {
        let kept: SmallVec<[_; 16]> = headers.iter().filter(|(name, _)| keep(name) && !is_framing(name)).collect();
        Self::default().with(&kept)
    }

    /// A copy with `more` at its end, none of which may frame a message. It shares no reference count with this one.
    pub fn with(&self, more: &[(&HeaderName, &HeaderValue)]) -> Self {
        let length: usize = more.iter().map(|(name, value)| name.as_str().len() + value.len() + 4).sum();
        let mut packed = Vec::with_capacity(self.packed.len() + length);
        packed.extend_from_slice(&self.packed);
        for (name, value) in more {
            for part in [name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"] {
                packed.extend_from_slice(part);
            }
        }
        Self { packed: packed.into() }
    }

    pub(super) fn read(packed: &[u8]) -> Option<Self> {
        let mut count = 0;
        for line in packed.split_inclusive(|&byte| byte == b'\n') {
            let (name, value) = split(line)?;
            HeaderName::from_lowercase(name)
                .ok()
                .filter(|name| !is_framing(name))
                .zip(HeaderValue::from_bytes(value).ok())?;
            count += 1;
        }
        (count <= MAX_HEADERS).then(|| Self { packed: Bytes::copy_from_slice(packed) })
    }

    /// With room for `extra` more.
    pub fn unpack(&self, extra: usize) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(memchr_iter(b'\n', &self.packed).count() + extra);
        for (name, value) in self.fields() {
            let value = HeaderValue::from_maybe_shared(self.packed.slice_ref(value));
            if let (Ok(name), Ok(value)) = (HeaderName::from_lowercase(name), value) {
                headers.append(name, value);
            }
        }
        headers
    }

    pub fn get(&self, wanted: &HeaderName) -> Option<&[u8]> {
        self.fields().find(|(name, _)| *name == wanted.as_str().as_bytes()).map(|(_, value)| value)
    }

    /// The lines of an HTTP/1 head.
    pub fn bytes(&self) -> &[u8] {
        &self.packed
    }

    fn fields(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut start = 0;
        memchr_iter(b'\n', &self.packed).filter_map(move |end| split(&self.packed[replace(&mut start, end + 1)..=end]))
    }
}

fn split(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (name, rest) = line.split_at(line.iter().position(|&byte| byte == b':')?);
    Some((name, rest.strip_prefix(b": ")?.strip_suffix(b"\r\n")?))
}

fn is_framing(name: &HeaderName) -> bool {
    name == CONTENT_LENGTH || is_hop_by_hop(name)
}

/// Far more than hyper accepts, and far fewer than would make a `HeaderMap` panic.
const MAX_HEADERS: usize = 4096;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_read_that_could_end_or_frame_a_reply() {
        assert!(Head::read(b"a: b\r\nc: \r\n").is_some());
        for packed in [
            "\r\n",
            "a: b\r\n\r\nHTTP/1.1 200 OK\r\n",
            "a: b",
            "a: b\n",
            "a: b\rc: d\r\n",
            "a:b\r\n",
            " a: b\r\n",
            "content-length: 0\r\n",
            "Content-Length: 0\r\n",
            "transfer-encoding: chunked\r\n",
            "connection: close\r\n",
        ] {
            assert_eq!(Head::read(packed.as_bytes()), None, "{packed:?}");
        }
    }
}
