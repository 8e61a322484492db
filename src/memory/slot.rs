//! What memory holds under a key: how long it is of use, and what it weighs.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use bytes::Bytes;

use crate::clock::Millis;
use crate::entry::{Entry, Variants};
use crate::rules::Reason;

#[derive(Clone)]
pub enum Slot {
    Entry(Arc<Entry>),
    Variants(Arc<Until<Variants>>),
    /// The last reply was not shareable, so requests need not wait for each other.
    Unshareable(Arc<Until<Reason>>),
    /// An entry's body in another coding, or `None` where that could not be made.
    Rendition(Arc<Until<Option<Bytes>>>),
}

/// A value that is of use until some moment.
pub struct Until<T> {
    pub value: T,
    end: AtomicI64,
}

impl Slot {
    /// When it stops being of use.
    pub fn end(&self) -> Millis {
        match self {
            Self::Entry(entry) if entry.about.has_validator() => {
                entry.about.usable_until().max(entry.about.expires().max(entry.about.received) + KEPT_FOR_VALIDATORS)
            }
            Self::Entry(entry) => entry.about.usable_until(),
            Self::Variants(variants) => variants.end(),
            Self::Unshareable(marker) => marker.end(),
            Self::Rendition(rendition) => rendition.end(),
        }
    }

    pub(super) fn is_small(&self) -> bool {
        match self {
            Self::Entry(entry) => entry.about.freshness.negative,
            Self::Unshareable(_) => true,
            Self::Variants(_) | Self::Rendition(_) => false,
        }
    }

    pub(super) fn weight(&self) -> u32 {
        let size = match self {
            Self::Entry(entry) => entry.size(),
            Self::Variants(variants) => variants.value.names.iter().map(|name| 32 + name.as_str().len()).sum(),
            Self::Unshareable(_) => 0,
            Self::Rendition(rendition) => rendition.value.as_ref().map_or(0, Bytes::len),
        };
        u32::try_from(size + OVERHEAD).unwrap_or(u32::MAX)
    }
}

impl<T> Until<T> {
    pub fn new(value: T, end: Millis) -> Arc<Self> {
        Arc::new(Self { value, end: end.into() })
    }

    pub fn end(&self) -> Millis {
        self.end.load(Ordering::Relaxed)
    }

    pub fn end_at(&self, end: Millis) {
        self.end.fetch_min(end, Ordering::Relaxed);
    }

    pub fn extend(&self, end: Millis) {
        self.end.fetch_max(end, Ordering::Relaxed);
    }
}

/// What moka's and our own bookkeeping take for each entry.
const OVERHEAD: usize = 560;
const KEPT_FOR_VALIDATORS: Millis = 10 * 60 * 1000;
