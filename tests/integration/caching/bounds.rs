//! Memory and Redis stay bounded, whatever is asked for.

use super::*;

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
async fn distinct_urls_and_tags_stay_within_the_memory_budget() {
    const BUDGET: f64 = (4 << 20) as f64;
    // 150 MB of bodies and 150,000 tags in all.
    let origin = Origin::answering(|call| {
        let tags: Vec<_> = (0..50).map(|tag| format!("{}-{tag}", call.target)).collect();
        Reply::ok(vec![b'x'; 50_000]).header("surrogate-key", tags.join(" "))
    })
    .await;
    let node = Node::start(&origin, "memory.size = '4MiB'").await;
    flood(&node, "/early", 500).await;
    let resident = node.resident_memory();
    flood(&node, "/late", 2500).await;
    let within = async || (BUDGET / 4.0..=BUDGET).contains(&node.metric("seawall_memory_bytes").await);
    eventually("memory is used, and within its budget", within).await;
    let growth = node.resident_memory().saturating_sub(resident);
    assert!(growth < 40 << 20, "the process grew by {growth} bytes");
}

#[tokio::test]
async fn a_flood_of_unknown_ids_evicts_nothing_real() {
    let origin = Origin::answering(|call| {
        Reply::status(if call.path().starts_with("/real") { 200 } else { 404 }).body(vec![b'x'; 10_000])
    })
    .await;
    let node = Node::start(&origin, "memory.size = '2MiB'\ncache = { ttl = '1h', negative_ttl = '1h' }").await;
    flood(&node, "/real", 50).await;
    for _ in 0..3 {
        flood(&node, "/unknown", 300).await;
    }
    flood(&node, "/real/more", 50).await;
    let calls = origin.total();
    flood(&node, "/real", 50).await;
    flood(&node, "/real/more", 50).await;
    assert_eq!(origin.total(), calls);
}

#[tokio::test]
async fn every_key_in_redis_but_the_log_expires_with_its_entry() {
    let origin = Origin::answering(|call| match call.path() {
        "/missing" => Reply::status(404),
        "/private" => call.versioned().cache_control("private"),
        "/broken" => Reply::status(500),
        "/varied" => call.versioned().header("vary", "user-agent"),
        _ => call.versioned().header("surrogate-key", "a b c"),
    })
    .await;
    let redis = Redis::start().await;
    let settings = "cache.ttl = '100s'
        cache.negative_ttl = '100s'
        cache.jitter = 0.0
        cache.stale_while_revalidate = '50s'
        cache.stale_if_error = '200s'";
    let [node] = fleet_of(&origin, redis.url(), settings).await;
    node.get("/plain").await;
    in_redis(&redis, 1).await;
    let entry = redis.keys("*:e:*").await.remove(0);
    assert!(
        (270..=351).contains(&redis.run::<i64>(&format!("TTL {entry}")).await),
        "the lifetime and its stale windows"
    );
    for target in ["/missing", "/private", "/broken", "/varied"] {
        node.get(target).await;
    }
    node.ask("PUT", "/written").await;
    origin.hold();
    tokio::spawn(node.get("/leased").attempt());
    origin.reached(7).await;
    let keys: Vec<_> = redis.keys("*").await.into_iter().filter(|key| !key.contains("{log}")).collect();
    assert!(keys.iter().any(|key| key.contains(":l:")), "{keys:?}");
    for key in keys {
        let ttl = redis.run::<i64>(&format!("TTL {key}")).await;
        assert!(key.starts_with("seawall:") && ttl != -1 && ttl <= 600, "{key} lasts {ttl}");
    }
}

#[tokio::test]
async fn clients_that_stop_reading_do_not_each_hold_a_whole_body() {
    let large = bytes::Bytes::from(vec![7; 8 << 20]);
    let origin = Origin::answering(move |_| Reply::ok(large.clone())).await;
    let node = Node::start(&origin, "memory.size = '16MiB'").await;
    let (resident, mut stalled) = (node.resident_memory(), Vec::new());
    for index in 0..40 {
        stalled.push(node.get(&format!("/{index}")).open().await.unwrap());
        // Time for the fill to end, which is when it might give back its room too early.
        sleep_ms(50).await;
    }
    let growth = node.resident_memory().saturating_sub(resident);
    assert!(growth < 200 << 20, "grew by {} MiB", growth >> 20);
    assert_eq!(stalled.pop().unwrap().finish().await.unwrap().body.len(), 8 << 20);
}

async fn flood(node: &Node, prefix: &str, urls: usize) {
    for first in (0..urls).step_by(25) {
        Crowd::of(25, |index| node.get(&format!("{prefix}/{}", first + index))).replies().await;
    }
}
