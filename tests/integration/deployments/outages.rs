//! While Redis is away, frozen or full.

use serde_json::json;

use super::common::*;
use crate::support::*;

#[tokio::test]
async fn nodes_that_start_without_redis_serve_and_then_form_a_fleet() {
    let (origin, mut redis) = (Origin::counting().await, Redis::start().await);
    redis.kill();
    let (a, b) = tokio::join!(Node::joined(&origin, redis.url(), PATIENT), Node::joined(&origin, redis.url(), PATIENT));
    cache_everywhere(&[&a], "/alone").await;
    assert_eq!(a.admin("GET", "/readyz").await.status, 200);
    redis.restart().await;
    whole(&[&a, &b]).await;
    assert_one_fleet(&origin, &a, &b, "/a").await;
}

#[tokio::test]
async fn a_frozen_redis_is_waited_for_only_a_few_times() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let [node] = Node::fleet(&origin, redis.url(), "").await;
    let errors_before = node.metric("seawall_redis_errors_total").await;
    redis.freeze();
    for i in 0..100 {
        assert_eq!(node.get(&format!("/{i}")).await.seen(), ("MISS", "v1"));
        assert_eq!(node.ask("PUT", &format!("/{i}")).await.status, 200);
    }
    // Each command that was waited for is counted: at most one or two for each of the node's connections.
    assert!((1.0..=10.0).contains(&(node.metric("seawall_redis_errors_total").await - errors_before)));
    redis.thaw();
    whole(&[&node]).await;
}

#[tokio::test]
async fn a_purge_made_while_cut_off_applies_here_at_once_and_elsewhere_when_redis_returns() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let (near, far, relay) = pair_with_relay(&origin, &redis, PATIENT).await;
    for path in ["/purged", "/written", "/other"] {
        cache_everywhere(&[&near, &far], path).await;
    }
    cut_off(&far, &relay).await;
    assert_eq!(far.ask("PUT", "/written").await.status, 200);
    let purged = far.purge(&json!({ "urls": ["/purged"] })).await;
    assert!(purged.status == 202 && purged.text().contains("Redis is away"), "{purged:?}");
    assert!(far.metric("seawall_outbox_records").await >= 2.0);
    assert_eq!(far.get("/purged").await.seen(), ("MISS", "v2"));
    assert_eq!(near.get("/purged").await.seen(), ("HIT", "v1"));

    relay.mend();
    // Redis still holds the old reply, and at no moment of the return may that be taken for good.
    assert_eq!(far.get("/written").await.text(), "v2");
    whole(&[&far, &near]).await;
    for path in ["/purged", "/written"] {
        assert_ne!(near.get(path).await.text(), "v1");
    }
    for node in [&near, &far] {
        assert_eq!(node.get("/other").await.seen(), ("HIT", "v1"));
    }
}

#[tokio::test]
async fn a_node_that_was_cut_off_catches_up_without_losing_its_memory() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let (near, far, relay) = pair_with_relay(&origin, &redis, "redis.timeout = '2s'").await;
    for path in ["/a", "/other"] {
        cache_everywhere(&[&near, &far], path).await;
    }
    cut_off(&far, &relay).await;
    assert_eq!(near.ask("PUT", "/a").await.status, 200);
    assert_eq!(far.get("/a").await.seen(), ("HIT", "v1"));
    near.until("seawall_outbox_records", 0).await;
    relay.mend();
    far.until("seawall_redis_up", 1).await;
    assert_eq!(far.get("/a").await.text(), "v2");
    assert_eq!(far.get("/other").await.seen(), ("HIT", "v1"));
}

#[tokio::test]
async fn an_outbox_that_overflows_makes_the_whole_fleet_doubt_what_it_holds() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let (near, far, relay) = pair_with_relay(&origin, &redis, PATIENT).await;
    cache_everywhere(&[&near, &far], "/a").await;
    let before = epoch(&redis).await;
    cut_off(&far, &relay).await;
    assert_eq!(far.ask("PUT", "/a").await.status, 200);
    for batch in 0..101 {
        let tags: Vec<_> = (0..1000).map(|tag| format!("{batch}-{tag}")).collect();
        assert_eq!(far.purge(&json!({ "tags": tags })).await.status, 202);
        assert!(far.metric("seawall_outbox_records").await <= 100_000.0);
    }
    relay.mend();
    eventually("a new epoch has begun", async || epoch(&redis).await != before).await;
    whole(&[&far, &near]).await;
    assert_stale_until_refreshed(&near, "/a", "v1").await;
    assert_ne!(far.get("/a").await.text(), "v1");
}

#[tokio::test]
async fn a_node_that_stops_delivers_its_outbox_first() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let (near, mut far, relay) = pair_with_relay(&origin, &redis, PATIENT).await;
    cache_everywhere(&[&near, &far], "/a").await;
    cut_off(&far, &relay).await;
    far.ask("PUT", "/a").await;
    far.signal(Signal::SIGTERM);
    relay.mend();
    far.exited().await;
    assert_eq!(near.purge(&nothing()).await.json()["nodes"], 1, "it has deregistered");
    assert_eq!(near.get("/a").await.text(), "v2");
}

#[tokio::test]
async fn a_redis_that_refuses_writes_still_carries_purges_and_leases() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let [a, b] = Node::fleet(&origin, redis.url(), PATIENT).await;
    cache_everywhere(&[&a, &b], "/a").await;
    redis.command("CONFIG SET maxmemory 1").await;
    assert!(redis.attempt(["SET", "k", "v"].map(Into::into).to_vec()).await.unwrap_err().details().starts_with("OOM"));

    assert_eq!(a.purge(&json!({ "prefixes": ["/a"] })).await.json()["applied"], 2);
    assert_eq!(b.get("/a").await.seen(), ("MISS", "v2"));
    assert_ne!(a.get("/a").await.text(), "v1");
    origin.hold();
    let fetch = a.get("/leased").spawn();
    eventually("it is leased", async || origin.count("/leased") == 1 && !redis.keys("*:l:*").await.is_empty()).await;
    origin.release();
    assert_eq!(fetch.await.unwrap().status, 200);

    redis.command("FLUSHALL").await;
    whole(&[&a, &b]).await;
}

#[tokio::test]
async fn a_redis_that_evicts_costs_hits_and_never_brings_an_old_reply_back() {
    let origin = Origin::answering(|call| Reply::ok(format!("v{} {}", call.nth, "x".repeat(100_000)))).await;
    let redis = Redis::with("maxmemory 4mb\nmaxmemory-policy allkeys-lru").await;
    let [a, b] = Node::fleet(&origin, redis.url(), &format!("{PATIENT}cache.stale_while_revalidate = '0s'")).await;
    for i in 0..80 {
        let path = format!("/{i}");
        let old = [a.get(&path).await.body, b.get(&path).await.body];
        assert_eq!(a.ask("PUT", &path).await.status, 200);
        assert!(!old.contains(&b.get(&path).await.body), "{path}");
    }
    assert_ne!(redis.info("evicted_keys").await, "0");
}

#[tokio::test]
async fn every_key_but_the_logs_two_expires() {
    let origin = Origin::answering(|call| match call.path() {
        "/varied" => call.versioned().header("vary", "user-agent"),
        "/missing" => Reply::status(404),
        "/failing" => Reply::status(500),
        _ => call.versioned(),
    });
    let (origin, redis) = (origin.await, Redis::start().await);
    let [node] = Node::fleet(&origin, redis.url(), PATIENT).await;
    for path in ["/plain", "/varied", "/missing", "/failing"] {
        node.get(path).header("user-agent", "test").await;
    }
    eventually("they are stored", async || redis.keys("*:e:*").await.len() == 4).await;
    for key in redis.keys("*").await {
        assert_eq!(redis.run::<i64>(&format!("PTTL {key}")).await == -1, key.contains("{log}"), "{key}");
    }
}
