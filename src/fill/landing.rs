//! What a fill hands to those who wait for it.

use std::sync::Arc;

use http::{HeaderMap, Response};

use crate::body::Body;
use crate::entry::{Entry, Variants};
use crate::flight::{Reader, Spool};
use crate::key::Key;
use crate::memory::Until;
use crate::origin::OriginError;
use crate::rules::Reason;

#[derive(Clone)]
pub enum Landing {
    Reply(Shared),
    /// The key stands for several variants: look again under your own.
    Varies(Arc<Until<Variants>>),
    /// Each waiter must go to the origin itself.
    Unshareable(Reason),
    Failed(OriginError),
}

#[derive(Clone)]
pub struct Shared {
    pub entry: Arc<Entry>,
    /// Holds the body in the entry's place, while it is still coming.
    pub spool: Option<Arc<Spool>>,
    /// False where it is plain from the start that the node cannot keep the body.
    pub has_room: bool,
    /// The ledger's head up to which the reply is known to be unpurged.
    pub stamp: u64,
    pub source: Source,
    /// What the reply varies on beyond the primary key, and which variant it is.
    pub variant: Option<(Arc<Until<Variants>>, Key)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// An earlier flight had just stored it.
    Memory,
    Redis,
    Origin,
    /// The origin said that our copy is still good.
    Revalidated,
    /// An error from the origin, which is shared but not stored.
    Error,
    /// Our old copy, because the origin is in trouble.
    Rescue,
}

/// What the client that led the flight gets.
pub enum Own {
    Landing(Landing, Lead),
    /// A reply that nobody else may have.
    Exclusive(Response<Body>, Reason),
}

/// What the leader has beyond the waiters' share.
pub struct Lead {
    /// As the origin sent them, with those that are not stored.
    pub headers: Option<HeaderMap>,
    /// A place at the start of the body.
    pub reader: Option<Reader>,
}

impl Shared {
    pub fn whole(entry: Arc<Entry>, stamp: u64, source: Source) -> Self {
        Self { entry, spool: None, has_room: true, stamp, source, variant: None }
    }
}
