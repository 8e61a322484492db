//! Why each route's requests are not cached, and which setting would change that.

mod finding;
mod splits;
mod tally;

use std::collections::BTreeMap;
use std::time::Instant;

use http::header::ACCEPT_ENCODING;
use http::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::Mutex;
use serde::Serialize;

use self::finding::Cause;
pub use self::finding::Finding;
use self::splits::Splits;
use self::tally::Tally;
use crate::rules::Reason;

/// One for each loaded configuration, so that a fixed setting clears its advice.
pub struct Advice {
    routes: Mutex<BTreeMap<String, Tally>>,
    splits: Splits,
}

#[derive(Debug, Serialize)]
pub struct RouteAdvice {
    pub route: String,
    /// The costliest first.
    pub findings: Vec<Counted>,
}

#[derive(Debug, Serialize)]
pub struct Counted {
    #[serde(flatten)]
    pub finding: Finding,
    /// An estimate of the requests in the last five to ten minutes.
    pub count: u64,
}

impl Advice {
    pub fn new() -> Self {
        Self { routes: Mutex::default(), splits: Splits::new() }
    }

    /// `weight` is how many requests this one stands for.
    pub fn note(&self, route: &str, reason: &Reason, weight: u64) {
        self.add(route, Cause::of(reason), weight);
    }

    /// For every miss. The first miss of a URL costs one hash. `selecting` is sorted by name.
    pub fn missed(&self, route: &str, host: &str, target: &str, selecting: &[(&HeaderName, &HeaderValue)]) {
        for name in self.splits.culprits(host, target, selecting, Instant::now) {
            self.add(route, Cause::Split(name), 1);
        }
    }

    /// In place of `missed`, where a reply is stored for the URL but its `Vary` names headers that differ.
    pub fn missed_variant(&self, route: &str, host: &str, target: &str, vary: &[HeaderName], request: &HeaderMap) {
        // Spellings of `Accept-Encoding` differ far more than the few variants that they select.
        let names = vary.iter().filter(|name| *name != ACCEPT_ENCODING);
        let lines: Vec<_> = names.flat_map(|name| request.get_all(name).iter().map(move |line| (name, line))).collect();
        for name in self.splits.culprits(host, target, &lines, Instant::now) {
            self.add(route, Cause::Varied(name), 1);
        }
    }

    /// The routes that lose the most, with their top reasons.
    pub fn top(&self) -> Vec<RouteAdvice> {
        let now = Instant::now();
        let mut causes: Vec<_> =
            self.routes.lock().iter_mut().map(|(route, tally)| (route.clone(), tally.top(now))).collect();
        causes.retain(|(_, causes)| !causes.is_empty());
        causes.sort_by_cached_key(|(_, causes)| std::cmp::Reverse(causes.iter().map(|(_, count)| count).sum::<u64>()));
        let explain = |(cause, count): (Cause, u64)| Counted { finding: cause.explain(), count };
        let shown = causes.into_iter().take(SHOWN_ROUTES);
        shown
            .map(|(route, causes)| RouteAdvice { route, findings: causes.into_iter().map(explain).collect() })
            .collect()
    }

    fn add(&self, route: &str, cause: Cause, weight: u64) {
        let now = Instant::now();
        let mut routes = self.routes.lock();
        let tally = match routes.get_mut(route) {
            Some(tally) => tally,
            None => routes.entry(route.into()).or_insert(Tally::new(now)),
        };
        let Some(costly) = tally.add(cause, weight, now) else { return };
        drop(routes);
        let Finding { text, fix, caveat, .. } = costly.explain();
        tracing::warn!(route, cause = text, fix, caveat, "requests keep missing the cache");
    }
}

impl Default for Advice {
    fn default() -> Self {
        Self::new()
    }
}

const SHOWN_ROUTES: usize = 20;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_that_the_origin_varies_on_is_blamed_on_the_origin() {
        let (advice, vary) = (Advice::new(), [ACCEPT_ENCODING, http::header::USER_AGENT]);
        for n in 0..10 {
            let request = vary.iter().map(|name| (name.clone(), HeaderValue::from(n))).collect();
            advice.missed_variant("/a", "shop.test", "/a", &vary, &request);
        }
        let [Counted { finding, count }] = &advice.top()[0].findings[..] else { panic!("{:?}", advice.top()) };
        assert_eq!(
            (finding.code, finding.subject.as_deref(), &finding.fix, *count),
            ("vary", Some("user-agent"), &None, 8)
        );
    }

    #[test]
    fn routes_and_their_reasons_come_costliest_first() {
        let advice = Advice::new();
        advice.note("/a", &Reason::Private, 1);
        advice.note("/b", &Reason::NoStore, 2);
        advice.note("/b", &Reason::SetCookie, 16);
        let top = advice.top();
        let rows = top.iter().flat_map(|each| each.findings.iter().map(|f| (&*each.route, f.finding.code, f.count)));
        assert_eq!(rows.collect::<Vec<_>>(), [("/b", "set-cookie", 16), ("/b", "no-store", 2), ("/a", "private", 1)]);
    }
}
