//! All that the dashboard shows, as running totals from which it works out rates.

use std::cmp::Reverse;

use serde_json::{Map, Value, json};

use super::Admin;
use crate::proxy::Setup;
use crate::telemetry::{LATENCY_BOUNDS, Outcome, Totals};

impl Admin {
    pub(super) fn state(&self, setup: &Setup) -> Value {
        let metrics = &setup.cache().metrics;
        let (totals, fleet) = (metrics.totals(), setup.cache().invalidator.fleet());
        let mut routes: Vec<_> = metrics.routes().into_iter().map(|route| (route.totals(), route)).collect();
        routes.retain(|(totals, _)| totals.requests() > 0);
        routes.sort_by_key(|(totals, _)| Reverse(totals.requests()));
        let routes = routes.iter().map(|(totals, route)| json!({ "name": route.name(), "outcomes": outcomes(totals) }));
        let open_breakers = setup.breakers().into_iter().filter(|(_, open)| *open).map(|(circuit, _)| circuit);
        json!({
            "version": env!("CARGO_PKG_VERSION"),
            "uptime": self.started.elapsed().as_secs_f64(),
            "not_ready": self.why_not_ready(),
            "reload_failed": metrics.reload_failed.get() != 0,
            "outcomes": outcomes(&totals),
            "routes": routes.take(SHOWN).collect::<Value>(),
            "latency": latency(&totals),
            "connections": metrics.connections.get(),
            "origin": {
                "calls": metrics.origin_calls.get(),
                "in_flight": metrics.origin_in_flight.get(),
                "queued": metrics.origin_queued.get(),
            },
            "open_breakers": open_breakers.collect::<Value>(),
            "memory": {
                "bytes": metrics.memory_bytes.get(),
                "entries": metrics.memory_entries.get(),
                "limit": setup.config.memory.size,
            },
            "redis": fleet.as_ref().map(|fleet| {
                json!({ "up": fleet.following, "outbox": fleet.outbox, "errors": metrics.redis_errors.get() })
            }),
            "fleet": fleet.map(|fleet| fleet.nodes).unwrap_or_default(),
            "hot": setup.services.hot.top().into_iter().take(SHOWN).collect::<Vec<_>>(),
            "advice": setup.advice.top(),
            "buttons": self.buttons.get().map_or(&[][..], Vec::as_slice),
        })
    }
}

fn outcomes(totals: &Totals) -> Map<String, Value> {
    let seen = Outcome::ALL.into_iter().filter(|&outcome| totals.count(outcome) > 0);
    seen.map(|outcome| (outcome.name().into(), totals.count(outcome).into())).collect()
}

/// A cumulative histogram over all outcomes.
fn latency(totals: &Totals) -> Value {
    let up_to =
        |bucket| Outcome::ALL.iter().flat_map(|&outcome| totals.latency(outcome).into_iter().take(bucket + 1)).sum();
    let counts: Vec<u64> = (0..LATENCY_BOUNDS.len()).map(up_to).collect();
    json!({ "bounds": LATENCY_BOUNDS, "counts": counts, "total": up_to(LATENCY_BOUNDS.len()) })
}

const SHOWN: usize = 8;
