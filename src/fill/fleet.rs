//! A fill's part in the fleet: take the entry from Redis, or else fetch it under the lease.

use std::sync::Arc;

use bytes::Bytes;

use super::{Fill, Landing, MARKER_LIFE, Purpose, Source};
use crate::entry::{Entry, MARK_LENGTH, Stored, Usability};
use crate::lease::{Claim, Lease, Leases};
use crate::ledger::{Stamp, Standing};
use crate::memory::{Slot, Until};
use crate::redis::entries::Ending;
use crate::rules::Reason;

impl Fill {
    pub(super) async fn with_fleet(mut self, leases: &Leases) {
        let mut lease = leases.lease(self.order.want.client.worker, &self.order.want.url, self.key);
        if self.ask_redis(&mut lease).await {
            return;
        }
        let outcome = tokio::select! {
            biased;
            outcome = Box::pin(self.fetch(true)) => outcome,
            never = lease.keep_alive() => match never {},
        };
        // The fill lives on meanwhile, so that the body on its way to Redis stays charged to the budget.
        self.pilot.close();
        lease.release(outcome).await;
    }

    /// Returns whether the fill has landed. If not, the origin is next, with or without the lease.
    async fn ask_redis(&mut self, lease: &mut Lease<'_>) -> bool {
        let start = self.cache.invalidator.ledger.stamp();
        if !self.cache.invalidator.can_read_redis() {
            return false;
        }
        if self.held.is_none()
            && let Some(value) = lease.peek().await
            && self.adopt(&value, start)
        {
            return true;
        }
        let mut rejected = self.held.as_ref().map(|held| held.about.mark().to_vec()).unwrap_or_default();
        for _ in 0..MAX_REJECTIONS {
            match lease.claim(&rejected, self.deadline, &self.cache.metrics).await {
                Claim::Value(value) if self.adopt(&value, start) => return true,
                Claim::Value(value) => rejected = value.iter().take(MARK_LENGTH).copied().collect(),
                Claim::Ended(Ending::Failed) => return self.rescue(),
                Claim::Ended(Ending::Unshareable) => {
                    self.pilot.close();
                    self.pilot.land(Landing::Unshareable(Reason::Unshareable));
                    break;
                }
                Claim::Won | Claim::Alone | Claim::Ended(Ending::Unstored) => break,
            }
        }
        false
    }

    /// Lands a value from Redis if it is good enough. One that is merely old may still be held.
    fn adopt(&mut self, value: &Bytes, start: Stamp) -> bool {
        let (cache, url) = (&self.cache, &self.order.want.url);
        let (about, body) = match Stored::decode(value, self.key, cache.invalidator.offset()) {
            Some(Stored::Entry(about, body)) => (about, body),
            Some(Stored::Variants(variants)) if self.key == self.order.want.primary => {
                let variants = Until::new(variants, cache.clock.now() + MARKER_LIFE);
                cache.memory.put(self.key, Slot::Variants(variants.clone()));
                self.land(Landing::Varies(variants));
                return true;
            }
            _ => return false,
        };
        let Some(position) = about.position else { return false };
        let ledger = &cache.invalidator.ledger;
        // Fetched after this flight began: good for those who were waiting then, even if purged since.
        let is_recent =
            start.shared.is_some_and(|start| start.epoch == position.epoch && start.number <= position.number);
        let (stamp, standing) = match is_recent {
            true => (start.local, Standing::Clear),
            false => (ledger.head(), ledger.check_shared(position, &about.subject(url))),
        };
        // After the stamp is read: a purge applied ahead of the log is in the stamp, but was not in the check.
        if !cache.invalidator.can_read_redis() {
            return false;
        }
        let entry = Arc::new(Entry::new(about, body, url, stamp, standing));
        let usability = self.usability(&entry);
        let is_good = match self.purpose {
            Purpose::Refresh => usability == Usability::Fresh && self.is_better_than_held(&entry),
            _ => usability <= Usability::Stale || is_recent && cache.clock.now() < entry.about.expires(),
        };
        let is_held = !is_good && usability <= Usability::OnError && self.is_better_than_held(&entry);
        if (is_good || is_held) && usability != Usability::Purged {
            self.remember(self.key, &entry);
        }
        if is_good {
            self.land_whole(entry, stamp, Source::Redis);
        } else if is_held && self.purpose == Purpose::Miss {
            self.held = Some(entry);
        }
        is_good
    }

    fn is_better_than_held(&self, entry: &Entry) -> bool {
        self.held.as_ref().is_none_or(|held| {
            let standing = held.standing(&self.order.want.url, &self.cache.invalidator.ledger);
            standing != Standing::Clear && (standing == Standing::Purged || self.usability(entry) == Usability::Fresh)
                || entry.about.received > held.about.received
        })
    }
}

/// A key that is purged faster than the fleet can fill it is fetched by each node for itself.
const MAX_REJECTIONS: usize = 4;
