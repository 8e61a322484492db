//! Refresh ahead, and routes that never expire.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::*;

const SHORT_LIVED: &str = "[cache]\nttl = '4s'\njitter = 0\n";

/// Reads from each node many times a second until all have reached `version`. Returns every other `X-Cache` than `HIT`.
async fn read_until(nodes: &[Node], version: usize, ask: impl Fn(&Node) -> Ask) -> Vec<String> {
    let mut odd = Vec::new();
    eventually(&format!("v{version} is served"), async || {
        let replies = Crowd::of(2 * nodes.len(), |n| ask(&nodes[n % nodes.len()])).replies().await;
        odd.extend(replies.iter().map(|got| got.cache().to_owned()).filter(|cache| cache != "HIT"));
        replies.iter().all(|got| got.text()[1..].parse::<usize>().unwrap() >= version)
    })
    .await;
    odd
}

#[tokio::test]
async fn a_busy_key_is_refreshed_once_per_fleet_before_it_is_stale() {
    // The slower the origin was, the earlier a refresh starts. That leaves a busy machine two seconds for each.
    let origin = Origin::start(async |call| {
        sleep_ms(if call.nth < 3 { 1800 } else { 0 }).await;
        call.versioned()
    });
    let (redis, origin) = (Redis::start().await, origin.await);
    let nodes: [Node; 3] = Node::fleet(&origin, redis.url(), &patient("cache = { ttl = '8s', jitter = 0 }")).await;
    let began = Instant::now();
    for node in &nodes {
        node.get("/a").await;
    }
    assert_eq!(read_until(&nodes, 3, |node| node.get("/a")).await, [""; 0]);
    assert_eq!(origin.total(), 3);
    assert!(began.elapsed() > Duration::from_secs(10), "each node refreshed for itself");
}

#[tokio::test]
async fn refreshing_ahead_stops_when_the_key_cools() {
    let origin = Origin::counting().await;
    let nodes = [Node::start(&origin, "cache.ttl = '1s'").await];
    eventually("the key was refreshed ahead", async || {
        read_until(&nodes, origin.total() + 1, |node| node.get("/a")).await.is_empty()
    })
    .await;
    sleep_ms(4000).await;
    let calls = origin.total();
    sleep_ms(2500).await;
    assert_eq!(origin.total(), calls);
    assert_eq!(nodes[0].get("/a").await.cache(), "STALE");
}

#[tokio::test]
async fn a_quiet_key_is_not_refreshed_ahead() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, SHORT_LIVED).await;
    for _ in 0..3 {
        node.get("/a").await;
    }
    sleep_ms(4500).await;
    assert_eq!(origin.total(), 1);
}

#[tokio::test]
async fn nothing_is_refreshed_ahead_with_credentials_or_when_it_is_turned_off() {
    let expires = async |setting: &str, header: &str| {
        let origin = Origin::counting().await;
        let nodes = [Node::start(&origin, &format!("{SHORT_LIVED}{setting}")).await];
        let ask = |node: &Node| node.get("/a").header(header, "ann");
        ask(&nodes[0]).await;
        assert!(!read_until(&nodes, 2, ask).await.is_empty(), "{setting}");
    };
    tokio::join!(
        expires("credentials = 'per_user'", "authorization"),
        expires("credentials = 'shared'", "cookie"),
        expires("refresh_ahead = false", "accept"),
    );
}

const NEVER_EXPIRING: &str =
    "[cache]\nttl = '1s'\nstale_while_revalidate = '0s'\nstale_if_error = '0s'\nnever_expire = true";

#[tokio::test]
async fn a_never_expiring_entry_is_refreshed_unread_once_per_fleet() {
    let (redis, origin) = (Redis::start().await, Origin::counting().await);
    let nodes: [Node; 3] = Node::fleet(&origin, redis.url(), &patient(NEVER_EXPIRING)).await;
    let began = Instant::now();
    for node in &nodes {
        node.get("/a").await;
    }
    origin.reached(6).await;
    assert!(began.elapsed() > Duration::from_secs(3), "each node refreshed for itself");
    for node in &nodes {
        let got = node.get("/a").await;
        assert!(got.cache() != "MISS" && got.text() != "v1", "{got:?}");
    }
}

#[tokio::test]
async fn a_never_expiring_entry_outlasts_the_origin_until_it_is_purged() {
    let origin = Origin::answering(|call| if call.nth == 1 { call.versioned() } else { Reply::status(500) }).await;
    let node = Node::start(&origin, NEVER_EXPIRING).await;
    node.get("/a").await;
    origin.reached(3).await;
    sleep_ms(1100).await;
    assert_eq!(node.get("/a").await.text(), "v1");
    node.purge(&json!({ "urls": ["/a"] })).await;
    assert_eq!(node.get("/a").await.status, 500);
}

#[tokio::test]
async fn a_never_expiring_route_does_not_keep_calling_for_a_missing_item_or_with_credentials() {
    let origin = Origin::answering(|call| Reply::status(if call.path() == "/gone" { 404 } else { 200 })).await;
    let node = Node::start(&origin, &format!("{NEVER_EXPIRING}\nnegative_ttl = '1s'\ncredentials = 'per_user'")).await;
    node.get("/gone").await;
    node.get("/mine").header("authorization", "Bearer ann").await;
    node.get("/open").await;
    eventually("the open entry has been refreshed", async || origin.count("/open") >= 4).await;
    assert_eq!((origin.count("/gone"), origin.count("/mine")), (1, 1));
}

#[tokio::test]
async fn a_miss_that_outlasts_a_reload_does_not_keep_the_old_origin_on_a_schedule() {
    let (old, new) = (Origin::counting().await, Origin::counting().await);
    let mut node = Node::start(&old, NEVER_EXPIRING).await;
    old.hold();
    let under_way = node.get("/a").spawn();
    old.reached(1).await;
    node.rewrite(&format!("origin.url = '{}'\n{NEVER_EXPIRING}", new.url()));
    node.logged("reloaded").await;
    old.release();
    under_way.await.unwrap();
    node.get("/a").await;
    new.reached(4).await;
    assert_eq!(old.total(), 1);
}
