//! A read that goes to the origin as it came, and whose reply comes back as it is.

use http::request::Parts;
use http::uri::PathAndQuery;
use http::{Request, Response, StatusCode, Uri};
use http_body::Body as _;

use super::label::{Forward, Label, Served};
use super::visit::Visit;
use crate::body::Body;
use crate::fill::{MARKER_LIFE, Want, set_host};
use crate::memory::Until;
use crate::origin::{OriginError, Priority};
use crate::rules::{Reason, Verdict, take_tags};
use crate::telemetry::{Outcome, Tier};

impl Visit {
    pub async fn pass(&self, request: Parts, body: Body, forward: Forward, reason: &Reason) -> Served {
        if let Err(refusal) = self.admit(&request) {
            return self.refused(refusal);
        }
        let label = Label::forwarded(Outcome::Pass, forward).because(reason.code());
        match self.forward(request, body, Priority::Read).await {
            Ok(reply) => self.passed(reply, label),
            Err(error) if error.status().is_client_error() => self.failed(&error, label),
            Err(error) => self.fallback(error.detail()).unwrap_or_else(|| self.failed(&error, label)),
        }
    }

    /// Passes under the marker that an unshareable reply left, and lets this reply keep or end the marker.
    pub async fn pass_marked(&self, request: Parts, want: &Want, marker: &Until<Reason>) -> Served {
        let served = self.pass(request, Body::empty(), Forward::Miss, &marker.value).await;
        let (cache, reply) = (self.setup.cache(), &served.reply);
        if served.tier != Tier::Origin
            || [StatusCode::NOT_MODIFIED, StatusCode::PARTIAL_CONTENT].contains(&reply.status())
        {
            return served;
        }
        let length = reply.body().size_hint().exact().filter(|length| *length > 0);
        let is_unshareable = match (want.judge(reply.status(), reply.headers(), 0), &marker.value) {
            (Verdict::Refuse(_), _) => true,
            _ if length.is_some_and(|length| length > want.route.policy().max_object_size) => true,
            // This reply's head cannot show whether these still hold, so the marker just runs out.
            (_, Reason::TooLarge | Reason::Stream) if length.is_none() => return served,
            (_, Reason::TooManyTags) => return served,
            _ => false,
        };
        let now = cache.clock.now();
        if !is_unshareable {
            // Not by key: an entry may have taken the marker's place while this request was under way.
            marker.end_at(now);
        } else if (1..MARKER_LIFE / 2).contains(&(marker.end() - now)) {
            marker.extend(now + MARKER_LIFE);
        }
        served
    }

    /// A reply from the origin that only this client gets.
    pub fn passed(&self, reply: Response<Body>, label: Label) -> Served {
        // Its body goes by unread, and may mean "not found".
        if self.route().negative_bodies.is_empty() {
            self.confirm(reply.status());
        }
        self.fallback_for(reply.status()).unwrap_or_else(|| self.labelled(reply, label))
    }

    pub fn labelled(&self, reply: Response<Body>, label: Label) -> Served {
        self.setup.services.front(self.client.worker).labelled(reply, label)
    }

    pub async fn forward(
        &self,
        mut request: Parts,
        body: Body,
        priority: Priority,
    ) -> Result<Response<Body>, OriginError> {
        let route = self.route();
        let target = request.uri.path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/"));
        // The host stays as it was spelt, since a signature may cover it.
        if let Some(authority) = request.uri.authority() {
            set_host(&mut request.headers, authority.as_str());
            request.uri = Uri::from(target.clone());
        }
        let Some(origin) = &self.setup.origins[self.route] else {
            unreachable!("`decide` refuses a route with no origin")
        };
        let mut reply =
            origin.send(Request::from_parts(request, body), self.client.call(route, target.path(), priority)).await?;
        if !route.policy().keep_tags {
            take_tags(reply.headers_mut(), false);
        }
        Ok(reply)
    }
}
