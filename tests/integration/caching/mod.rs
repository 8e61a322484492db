//! What is stored, shared, refreshed and purged.

mod bodies;
mod bounds;
mod callers;
mod compression;
mod conditionals;
mod fleet;
mod flights;
mod keys;
mod lifetimes;
mod outage;
mod poisoning;
mod purges;
mod sharing;
mod stale;
mod streamed;
mod transparency;
mod variants;
mod writes;

use crate::support::*;

type Headers = &'static [(&'static str, &'static str)];

async fn fleet_of<const N: usize>(origin: &Origin, redis_url: String, settings: &str) -> [Node; N] {
    Node::fleet(origin, redis_url, &patient(settings)).await
}

/// Sends `size` requests, and lets the origin answer only when all but one wait for that one's fetch.
async fn stampede(node: &Node, origin: &Origin, size: usize, ask: impl FnMut(usize) -> Ask) -> Vec<Got> {
    origin.hold();
    let crowd = Crowd::of(size, ask);
    waiting(node, size - 1).await;
    origin.release();
    crowd.replies().await
}

async fn waiting(node: &Node, waiters: usize) {
    let enough = async || node.metric("seawall_waiters").await >= waiters as f64;
    eventually(&format!("{waiters} requests wait"), enough).await;
}

/// Waits until a refresh has brought `body`.
async fn refreshed(node: &Node, target: &str, body: &str) {
    eventually(&format!("{target} is {body}"), async || node.get(target).await.text() == body).await;
}

/// Waits until Redis holds this many entries: they are written off the client's path.
async fn in_redis(redis: &Redis, entries: usize) {
    eventually(&format!("Redis holds {entries} entries"), async || redis.keys("*:e:*").await.len() == entries).await;
}

/// The row of a table that a call to `/<row>` or `/<row>/…` is about.
fn row(call: &Call) -> usize {
    call.path().split('/').nth(1).unwrap().parse().unwrap()
}

/// The seconds of freshness that `Cache-Status` says a hit has left.
fn ttl(got: &Got) -> i64 {
    let status = got.header("cache-status");
    let ttl = status.split("; ").find_map(|part| part.strip_prefix("ttl="));
    ttl.unwrap_or_else(|| panic!("no ttl in {status:?}")).parse().unwrap()
}

fn random_bytes(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// `v1` states no lifetime, so it lasts for `BRIEF`; later versions last an hour.
fn brief_at_first(call: &Call) -> Reply {
    if call.nth == 1 { call.versioned() } else { call.versioned().cache_control("max-age=3600") }
}

async fn outlive_brief() {
    sleep_ms(400).await;
}

const BRIEF: &str = "cache.ttl = '300ms'\ncache.refresh_ahead = false\n";
