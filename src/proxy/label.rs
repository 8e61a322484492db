//! What each reply says of how it was answered: `Cache-Status` (RFC 9211) and `X-Cache`.

use http::header::CACHE_STATUS;
use http::{HeaderValue, Response, StatusCode};
use smallvec::SmallVec;

use crate::body::{Body, text_reply};
use crate::rules::X_CACHE;
use crate::telemetry::{Outcome, Tier};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label {
    pub outcome: Outcome,
    pub tier: Tier,
    /// Why the request went on towards the origin.
    pub forward: Option<Forward>,
    /// Seconds of freshness left.
    pub ttl: Option<i64>,
    pub stored: bool,
    pub collapsed: bool,
    pub detail: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Forward {
    Bypass,
    Method,
    Request,
    Miss,
    Stale,
}

/// A reply that has its label's headers.
pub struct Served {
    pub reply: Response<Body>,
    pub outcome: Outcome,
    pub tier: Tier,
}

impl Label {
    pub fn new(outcome: Outcome, tier: Tier) -> Self {
        Self { outcome, tier, forward: None, ttl: None, stored: false, collapsed: false, detail: None }
    }

    pub fn forwarded(outcome: Outcome, forward: Forward) -> Self {
        Self { forward: Some(forward), ..Self::new(outcome, Tier::Origin) }
    }

    pub fn because(self, detail: &'static str) -> Self {
        Self { detail: Some(detail), ..self }
    }

    pub fn on(self, reply: Response<Body>) -> Served {
        self.on_with(reply, self.cache_status())
    }

    /// As `on`, where its `Cache-Status` is at hand.
    pub fn on_with(self, mut reply: Response<Body>, cache_status: HeaderValue) -> Served {
        reply.headers_mut().append(CACHE_STATUS, cache_status);
        reply.headers_mut().insert(X_CACHE, self.x_cache());
        Served { reply, outcome: self.outcome, tier: self.tier }
    }

    /// A reply of Seawall's own.
    pub fn on_text(self, status: StatusCode, text: &str) -> Served {
        Self { tier: Tier::Proxy, ..self }.on(text_reply(status, text))
    }

    pub fn x_cache(&self) -> HeaderValue {
        match self.outcome {
            Outcome::Hit => const { HeaderValue::from_static("HIT") },
            Outcome::Stale => const { HeaderValue::from_static("STALE") },
            Outcome::Miss => const { HeaderValue::from_static("MISS") },
            Outcome::Pass => const { HeaderValue::from_static("PASS") },
            Outcome::Fallback => const { HeaderValue::from_static("FALLBACK") },
            Outcome::Refused => const { HeaderValue::from_static("REFUSED") },
        }
    }

    pub fn cache_status(&self) -> HeaderValue {
        let is_hit = self.forward.is_none() && matches!(self.outcome, Outcome::Hit | Outcome::Stale);
        let mut digits = itoa::Buffer::new();
        let parameters = [
            ("; hit", is_hit.then_some("")),
            ("; fwd=", self.forward.map(Forward::name)),
            ("; ttl=", self.ttl.map(|ttl| digits.format(ttl))),
            ("; stored", self.stored.then_some("")),
            ("; collapsed", self.collapsed.then_some("")),
            ("; detail=", self.detail),
        ];
        let mut text = SmallVec::<[u8; 96]>::from_slice(b"Seawall");
        for part in parameters.into_iter().filter_map(|(name, value)| Some([name, value?])).flatten() {
            text.extend_from_slice(part.as_bytes());
        }
        HeaderValue::from_bytes(&text).unwrap_or(HeaderValue::from_static("Seawall"))
    }
}

impl Forward {
    fn name(self) -> &'static str {
        match self {
            Self::Bypass => "bypass",
            Self::Method => "method",
            Self::Request => "request",
            Self::Miss => "uri-miss",
            Self::Stale => "stale",
        }
    }
}
