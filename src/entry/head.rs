//! A reply's headers, packed in one allocation. A `HeaderMap` would cost about 100 bytes more for each.

use bytes::{Buf, BufMut, Bytes};
use http::{HeaderMap, HeaderName, HeaderValue};

#[derive(Clone, Debug, PartialEq)]
pub struct Head {
    /// For each header: the name's length (2 bytes), the value's (4), the name, the value.
    packed: Bytes,
}

impl Head {
    /// Copies the values, each of which would keep its connection's whole read buffer alive.
    pub fn pack(headers: &HeaderMap, keep: impl Fn(&HeaderName) -> bool) -> Self {
        let kept = || headers.iter().filter(|(name, _)| keep(name));
        let mut packed = Vec::with_capacity(kept().map(|(name, value)| 6 + name.as_str().len() + value.len()).sum());
        for (name, value) in kept() {
            packed.put_u16(name.as_str().len() as u16);
            packed.put_u32(value.len() as u32);
            packed.put_slice(name.as_ref());
            packed.put_slice(value.as_bytes());
        }
        Self { packed: packed.into() }
    }

    pub(super) fn read(packed: &[u8]) -> Option<Self> {
        let mut rest = packed;
        let mut count = 0;
        while !rest.is_empty() {
            let (name, value) = next_line(&mut rest)?;
            HeaderName::from_bytes(name).ok().zip(HeaderValue::from_bytes(value).ok())?;
            count += 1;
        }
        (count <= MAX_HEADERS).then(|| Self { packed: Bytes::copy_from_slice(packed) })
    }

    /// With room for `extra` more.
    pub fn unpack(&self, extra: usize) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(self.lines().count() + extra);
        for (name, value) in self.lines() {
            let value = HeaderValue::from_maybe_shared(self.packed.slice_ref(value));
            if let (Ok(name), Ok(value)) = (HeaderName::from_bytes(name), value) {
                headers.append(name, value);
            }
        }
        headers
    }

    pub fn get(&self, wanted: &HeaderName) -> Option<&[u8]> {
        self.lines().find(|(name, _)| *name == wanted.as_str().as_bytes()).map(|(_, value)| value)
    }

    /// A copy that shares no reference count with this one.
    pub fn detached(&self) -> Self {
        Self { packed: Bytes::copy_from_slice(&self.packed) }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.packed
    }

    fn lines(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut rest = &self.packed[..];
        std::iter::from_fn(move || next_line(&mut rest))
    }
}

fn next_line<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let (name, value) = (rest.try_get_u16().ok()?, rest.try_get_u32().ok()?);
    rest.split_off(..usize::from(name)).zip(rest.split_off(..value as usize))
}

/// Far more than hyper accepts, and far fewer than would make a `HeaderMap` panic.
const MAX_HEADERS: usize = 4096;
