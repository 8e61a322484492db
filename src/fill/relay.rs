//! A shareable body that did not come with its head: waiters get it as it arrives.

use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use http_body::Body as _;
use http_body_util::BodyExt;

use super::{Fill, Landing, Shared};
use crate::body::Body;
use crate::clock::millis;
use crate::entry::Usability;
use crate::flight::Writer;
use crate::redis::entries::Ending;
use crate::rules::Reason;

impl Fill {
    /// Returns the body if it came whole, and small and soon enough to store. `head` has no body yet.
    /// The leader's `headers` are taken only if it lands.
    pub(super) async fn relay(
        &mut self,
        mut body: Body,
        head: Shared,
        headers: &mut Option<HeaderMap>,
    ) -> Result<Bytes, Ending> {
        let mut writer = Writer::new(body.size_hint().exact(), self.cache.budget.clone());
        let (route, received) = (self.order.want.route.clone(), head.entry.about.received);
        let has_room = writer.reserve().await;
        let (spool, reader) = (writer.spool().clone(), writer.spool().reader());
        let mut unlanded = Some((Landing::Reply(Shared { spool: Some(spool), has_room, ..head }), reader));
        let mut land = |fill: &mut Self| {
            unlanded.take().into_iter().for_each(|(landing, reader)| fill.land_with(landing, headers.take(), reader));
        };
        // Once a head has gone out, an old copy can no longer stand in for a body that breaks off.
        if self.held.as_ref().is_none_or(|held| self.usability(held) > Usability::OnError) {
            land(self);
        }
        let ending = loop {
            if !has_room {
                break Ending::Unstored;
            }
            let chunk = match body.frame().await {
                Some(Ok(frame)) => frame.into_data().unwrap_or_default(),
                None => {
                    if writer.spool().length.is_none() {
                        writer.gather(0).await;
                    }
                    return writer.finish().ok_or(Ending::Unstored);
                }
                Some(Err(_)) => {
                    self.rescue();
                    land(self);
                    return Err(Ending::Failed);
                }
            };
            if body.is_end_stream() {
                // Before the last chunk, so that a client who has had it all finds it stored.
                writer.gather(chunk.len()).await;
            }
            let is_affordable = writer.afford(chunk.len());
            let is_too_large = writer.push(chunk) as u64 > route.policy().max_object_size;
            if is_too_large || self.cache.clock.now() - received > millis(route.timeout) {
                self.mark_unshareable(if is_too_large { Reason::TooLarge } else { Reason::Stream });
                break Ending::Unshareable;
            } else if !is_affordable {
                break Ending::Unstored;
            }
        };
        self.pilot.close();
        land(self);
        // The lease is not held for the rest, which may take as long as the slowest client likes.
        self.cache.tasks.spawn(drain(body, writer));
        Err(ending)
    }
}

/// Passes on the rest of a body that will not be stored, for as long as anyone reads it.
async fn drain(mut body: Body, mut writer: Writer) {
    tokio::time::sleep(TIME_TO_BOARD).await;
    writer.overflow();
    while writer.room().await {
        match body.frame().await {
            Some(Ok(frame)) => _ = writer.push(frame.into_data().unwrap_or_default()),
            Some(Err(_)) => return,
            None => return drop(writer.finish()),
        }
    }
}

/// Waiters that have only just been woken need the start of the body, or each would ask the origin itself.
const TIME_TO_BOARD: Duration = Duration::from_millis(20);
