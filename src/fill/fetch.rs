//! A fill's call to the origin, and the choice of what to do with its reply.

use http::header::{ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use http::{HeaderValue, Response, StatusCode};
use http_body::Body as _;
use tokio::time::Instant;

use super::keep::Fetched;
use super::{Fill, Landing, MARKER_LIFE, Own, Purpose, Source};
use crate::body::{Body, add_date};
use crate::entry::Entry;
use crate::key::{Accepts, Coding};
use crate::ledger::Standing;
use crate::memory::{Slot, Until};
use crate::origin::Priority;
use crate::redis::entries::{Deposit, Ending};
use crate::rules::{
    Encoding, Freshness, MAX_TAGS, Reason, Verdict, is_origin_trouble, is_refuted_by_304, take_tags, update_from_304,
};

impl Fill {
    /// Returns what to tell the fleet. Only a fill `for_fleet` encodes its entry.
    pub(super) async fn fetch(&mut self, for_fleet: bool) -> Result<Deposit, Ending> {
        let outcome = self.ask_origin(for_fleet).await;
        if self.purpose == Purpose::Refresh {
            let result = if matches!(outcome, Err(Ending::Failed)) { "failed" } else { "ok" };
            self.cache.metrics.refreshes.with_label_values(&[result]).inc();
        }
        outcome
    }

    async fn ask_origin(&mut self, for_fleet: bool) -> Result<Deposit, Ending> {
        let order = self.order.clone();
        let (want, policy) = (&order.want, order.want.route.policy());
        // Before the call, so that a purge during it beats this reply.
        let stamp = self.cache.invalidator.ledger.stamp();
        let is_clear = |held: &Entry| held.standing(&want.url, &self.cache.invalidator.ledger) == Standing::Clear;
        // Each 304 may add headers and tags, so a head that has grown too large is fetched afresh.
        let is_renewable = |held: &Entry| held.about.has_validator() && held.size() - held.body.len() < LARGEST_RENEWED;
        let mut checked = self.held.clone().filter(|held| is_renewable(held) && is_clear(held));
        let asked = match &self.held {
            Some(held) if held.about.encoding == Encoding::Decodable => Coding::Gzip,
            _ => Accepts::of(&order.request.headers).to_ask(),
        };
        let priority = if self.purpose == Purpose::Refresh { Priority::Background } else { Priority::Read };
        // At most twice: after a 304 that does not confirm our copy, once more without its validators.
        let (mut reply, sent) = loop {
            let mut request = order.for_origin(asked);
            for (validator, conditional) in [(ETAG, IF_NONE_MATCH), (LAST_MODIFIED, IF_MODIFIED_SINCE)] {
                let value =
                    checked.as_ref().and_then(|held| HeaderValue::from_bytes(held.about.head.get(&validator)?).ok());
                request.headers_mut().extend(value.map(|value| (conditional, value)));
            }
            // Time spent waiting for another node counts, but always leaves this call a chance.
            let timeout = self.deadline.saturating_duration_since(Instant::now()).max(want.route.timeout / 4);
            let sent = self.cache.clock.now();
            match want.origin.send(request, want.call(priority, timeout)).await {
                Ok(reply) if checked.as_ref().is_some_and(|held| is_refuted(held, &reply)) => checked = None,
                Ok(reply) => break (reply, sent),
                Err(error) => {
                    if !self.rescue() {
                        self.land(Landing::Failed(error));
                    }
                    return Err(Ending::Failed);
                }
            }
        };
        let received = self.cache.clock.now();
        if is_origin_trouble(reply.status()) && self.rescue() {
            return Err(Ending::Failed);
        }

        add_date(reply.headers_mut());
        let mut tags = take_tags(reply.headers_mut(), policy.keep_tags);
        let checked = checked.filter(|_| reply.status() == StatusCode::NOT_MODIFIED);
        let (encoding, mut source) = match &checked {
            Some(held) => {
                reply = confirmed(held, &reply);
                tags.extend(held.about.tags.lines().map(String::from));
                (held.about.encoding, Source::Revalidated)
            }
            None => (Encoding::of(reply.status(), reply.headers(), asked, policy.compress), Source::Origin),
        };
        tags.extend_from_slice(&want.tags);
        tags.sort_unstable();
        tags.dedup();

        let freshness = match want.judge(reply.status(), reply.headers(), received - sent) {
            Verdict::Refuse(reason) => return Err(self.refuse(reply, reason)),
            _ if reply.body().size_hint().lower() > policy.max_object_size => {
                return Err(self.refuse(reply, Reason::TooLarge));
            }
            _ if tags.len() > MAX_TAGS => return Err(self.refuse(reply, Reason::TooManyTags)),
            Verdict::Store(freshness) => freshness,
            Verdict::Share => {
                source = Source::Error;
                Freshness::default()
            }
        };
        let fetched = Fetched { reply, source, asked, encoding, tags, freshness, stamp, sent, received, for_fleet };
        self.keep(fetched).await
    }

    /// Gives the reply to the leader alone, sends the waiters to the origin, and retires the old copy.
    fn refuse(&mut self, reply: Response<Body>, reason: Reason) -> Ending {
        self.mark_unshareable(reason.clone());
        self.tell_leader(Own::Exclusive(reply, reason.clone()));
        self.land(Landing::Unshareable(reason));
        Ending::Unshareable
    }

    pub(super) fn mark_unshareable(&self, reason: Reason) {
        self.cache.memory.put(self.key, Slot::Unshareable(Until::new(reason, self.cache.clock.now() + MARKER_LIFE)));
    }
}

fn is_refuted(held: &Entry, reply: &Response<Body>) -> bool {
    let (head, encoding) = (&held.about.head, held.about.encoding);
    reply.status() == StatusCode::NOT_MODIFIED
        && is_refuted_by_304(head.get(&ETAG), head.get(&LAST_MODIFIED).is_some(), encoding, reply.headers())
}

/// The stored reply, as a 304 has updated it.
fn confirmed(held: &Entry, not_modified: &Response<Body>) -> Response<Body> {
    let mut reply = Response::new(Body::Whole(held.body.clone()));
    *reply.status_mut() = held.about.status;
    *reply.headers_mut() = held.about.head.unpack(1);
    update_from_304(reply.headers_mut(), not_modified.headers());
    reply
}

const LARGEST_RENEWED: usize = 64 << 10;
