//! A stored reply, and whether it may be served now.

mod encoding;
mod head;
mod pace;

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use foldhash::quality::FixedState;
use http::StatusCode;
use http::header::{ETAG, LAST_MODIFIED};

pub use self::encoding::{Encoded, MARK_LENGTH, Stored, Variants};
pub use self::head::Head;
pub use self::pace::Pace;
use crate::clock::Millis;
use crate::key::Url;
use crate::ledger::{Ledger, Position, Prints, Standing, Subject};
use crate::rules::{Encoding, Freshness};

pub struct Entry {
    pub about: About,
    pub body: Bytes,
    pub pace: Pace,
    prints: Prints,
    /// With the prints, which ignore port and escapes, it lets an inspection find a URL's variants. No URL is kept.
    spelling: u16,
    /// Its standing, above the ledger's head when that was worked out. So the worst standing wins, and then the latest.
    checked: AtomicU64,
}

/// All that is known of a reply once its head has come.
#[derive(Clone, Debug, PartialEq)]
pub struct About {
    /// Random: tells this fetch from any other of the same key.
    pub id: u64,
    pub status: StatusCode,
    pub head: Head,
    /// One a line.
    pub tags: Box<str>,
    pub encoding: Encoding,
    pub received: Millis,
    pub freshness: Freshness,
    /// How long the origin took.
    pub took: Millis,
    /// Where the fleet's log stood before the origin was called.
    pub position: Option<Position>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usability {
    Fresh,
    /// May be served while it is refreshed.
    Stale,
    /// May be served only if the origin cannot answer.
    OnError,
    /// Good only for its validators.
    Expired,
    Purged,
}

impl Entry {
    pub fn new(about: About, body: Bytes, url: &Url, stamp: u64, standing: Standing) -> Self {
        Self {
            about,
            body,
            pace: Pace::default(),
            prints: Prints::of(url),
            spelling: spelling(url),
            checked: checked(standing, stamp).into(),
        }
    }

    pub fn usability(&self, url: &Url, ledger: &Ledger, now: Millis) -> Usability {
        let standing = self.standing(url, ledger);
        let Freshness { while_revalidate, if_error, .. } = self.about.freshness;
        let overdue = now - self.about.expires();
        let within = |window| window > 0 && overdue < window;
        match standing {
            Standing::Purged => Usability::Purged,
            Standing::Clear if overdue < 0 => Usability::Fresh,
            _ if within(while_revalidate) => Usability::Stale,
            _ if within(if_error) => Usability::OnError,
            _ => Usability::Expired,
        }
    }

    pub fn standing(&self, url: &Url, ledger: &Ledger) -> Standing {
        let (head, last) = (ledger.head(), self.checked.load(Ordering::Relaxed));
        let (mut standing, stamp) = (STANDINGS[(last >> STAMP_BITS) as usize], last % (1 << STAMP_BITS));
        if stamp < head {
            standing = standing.max(ledger.check_quickly(stamp, &self.about.subject(url), self.prints));
            self.checked.fetch_max(checked(standing, head), Ordering::Relaxed);
        }
        standing
    }

    pub fn is_for(&self, url: &Url) -> bool {
        self.spelling == spelling(url) && self.prints == Prints::of(url)
    }

    pub fn size(&self) -> usize {
        self.about.head.bytes().len() + self.about.tags.len() + self.body.len()
    }
}

impl About {
    pub fn subject<'a>(&'a self, url: &'a Url) -> Subject<'a> {
        Subject { url, tags: &self.tags, negative: self.freshness.negative }
    }

    pub fn age(&self, now: Millis) -> Millis {
        (now - self.received).max(0) + self.freshness.age
    }

    pub fn expires(&self) -> Millis {
        self.received + self.freshness.fresh_for
    }

    /// When the last stale window ends.
    pub fn usable_until(&self) -> Millis {
        self.expires() + self.freshness.while_revalidate.max(self.freshness.if_error)
    }

    /// Whether it could never be served without asking the origin first, as under `no-cache`.
    pub fn came_expired(&self) -> bool {
        self.freshness.fresh_for + self.freshness.while_revalidate <= 0
    }

    pub fn has_validator(&self) -> bool {
        self.status.is_success() && (self.head.get(&ETAG).is_some() || self.head.get(&LAST_MODIFIED).is_some())
    }
}

fn spelling(url: &Url) -> u16 {
    FixedState::default().hash_one((&url.host, &url.target)) as u16
}

fn checked(standing: Standing, stamp: u64) -> u64 {
    (standing as u64) << STAMP_BITS | stamp
}

// With its `Arc`'s counts, one byte more would put every entry in the allocator's next size class.
const _: () = assert!(size_of::<Entry>() <= 208);

const STAMP_BITS: u32 = 62;
const STANDINGS: [Standing; 4] = [Standing::Clear, Standing::Doubted, Standing::SoftPurged, Standing::Purged];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::Record;

    #[test]
    fn a_standing_only_worsens_and_an_entry_that_is_read_outlives_the_ledgers_memory() {
        let about = About {
            id: 1,
            status: StatusCode::OK,
            head: Head::default(),
            tags: "own".into(),
            encoding: Encoding::Plain,
            received: 0,
            freshness: Freshness::default(),
            took: 0,
            position: None,
        };
        let (ledger, url) = (Ledger::new(2), Url::parse("http://a.test/x?y").unwrap());
        let entry = Entry::new(about, Bytes::new(), &url, 0, Standing::Clear);
        for (record, expected) in [
            (Record::tag("other"), Standing::Clear),
            (Record::path(&url).softly(true), Standing::SoftPurged),
            (Record::url(&url), Standing::Purged),
            (Record::all().softly(true), Standing::Purged),
        ] {
            for record in [record].into_iter().chain(["a", "b", "c"].map(Record::tag)) {
                ledger.apply(&[record], None);
                assert_eq!([entry.standing(&url, &ledger), entry.standing(&url, &ledger)], [expected; 2]);
            }
        }
    }
}
