//! One purge, in a fixed size and with no text of the URL or tag in it.

use std::borrow::Cow;
use std::net::IpAddr;

use bytes::{Buf, BufMut};
use percent_encoding::percent_decode_str;

use crate::key::{Digest, Url, host_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    pub kind: Kind,
    /// Marks entries stale rather than unusable.
    pub soft: bool,
    /// A prefix's length, or which filter an id is for.
    pub detail: u16,
    pub subject: u128,
}

/// The numbers are part of the log's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    All = 0,
    Url = 1,
    Path = 2,
    /// Negative entries directly below a path.
    Missing = 3,
    Prefix = 4,
    Tag = 5,
    /// Not a purge: an id that Bloom filters should learn.
    Created = 6,
}

/// In each constructor, an empty host stands for every host.
impl Record {
    pub fn all() -> Self {
        Self { kind: Kind::All, soft: false, detail: 0, subject: 0 }
    }

    pub fn url(url: &Url) -> Self {
        Self::at(Kind::Url, url, &decoded(&url.target))
    }

    /// The path with any query.
    pub fn path(url: &Url) -> Self {
        Self::at(Kind::Path, url, folder(&decoded(url.path())))
    }

    pub fn missing_below(url: &Url) -> Self {
        Self::at(Kind::Missing, url, folder(&decoded(url.path())))
    }

    /// A longer prefix is cut short, which purges more but bounds the cost of a check.
    pub fn prefix(url: &Url) -> Self {
        let prefix = decoded(&url.target);
        let prefix = prefix.get(..MAX_PREFIX).unwrap_or(&prefix);
        Self { detail: prefix.len() as u16, ..Self::at(Kind::Prefix, url, prefix) }
    }

    pub fn tag(tag: &str) -> Self {
        Self { kind: Kind::Tag, subject: subject(Kind::Tag, 0, tag.as_bytes()), ..Self::all() }
    }

    pub fn created(filter: u16, id: u128) -> Self {
        Self { kind: Kind::Created, soft: false, detail: filter, subject: id }
    }

    pub fn softly(self, soft: bool) -> Self {
        Self { soft, ..self }
    }

    pub fn encode(records: &[Self]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(1 + records.len() * SIZE);
        bytes.put_u8(VERSION);
        for record in records {
            bytes.put_slice(&[record.kind as u8, record.soft.into()]);
            bytes.put_u16(record.detail);
            bytes.put_u128(record.subject);
        }
        bytes
    }

    /// What cannot be read might have purged anything, so it purges everything.
    pub fn decode(bytes: &[u8]) -> Vec<Self> {
        let one = |mut bytes: &[u8]| {
            let kind = *KINDS.get(usize::from(bytes.try_get_u8().ok()?))?;
            let (soft, detail) = (bytes.try_get_u8().ok()? == 1, bytes.try_get_u16().ok()?);
            Some(Self { kind, soft, detail, subject: bytes.try_get_u128().ok()? })
        };
        let records = bytes.strip_prefix(&[VERSION]).and_then(|records| records.chunks(SIZE).map(one).collect());
        records.unwrap_or_else(|| vec![Self::all()])
    }

    fn at(kind: Kind, url: &Url, text: &[u8]) -> Self {
        Self { kind, subject: subject(kind, site(&url.host), text), ..Self::all() }
    }
}

/// A host as purges see it, or 0 for every host. The port is left out: it often differs from node to node.
pub fn site(host: &str) -> u128 {
    if host.is_empty() { 0 } else { Digest::of(host_name(host).as_bytes()).number().rotate_left(64) }
}

/// Whether a host names a machine rather than a site.
pub fn is_address(host: &str) -> bool {
    let name = host_name(host);
    name == "localhost" || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}

/// Purges ignore how a URL is escaped: purging too much is safe, where sharing too much is not.
pub fn decoded(text: &str) -> Cow<'_, [u8]> {
    percent_decode_str(text).into()
}

/// The site is mixed in last, so that one digest of the text serves for "this host" and for "every host".
pub(super) fn subject(kind: Kind, site: u128, text: &[u8]) -> u128 {
    Digest::of(text).number().wrapping_add(kind as u128) ^ site
}

/// `/shops/` is `/shops`.
pub(super) fn folder(path: &[u8]) -> &[u8] {
    path.strip_suffix(b"/").unwrap_or(path)
}

pub(super) const KINDS: [Kind; 7] =
    [Kind::All, Kind::Url, Kind::Path, Kind::Missing, Kind::Prefix, Kind::Tag, Kind::Created];
const MAX_PREFIX: usize = 256;
const VERSION: u8 = 1;
const SIZE: usize = 20;
