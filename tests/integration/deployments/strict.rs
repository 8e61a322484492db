//! `consistency = "strict"`: a node that cannot be sure does not serve from its cache.

use serde_json::json;

use super::common::*;
use crate::support::*;

const STRICT: &str = "redis.timeout = '2s'\nroute = [{ path = '/strict/{id}', consistency = 'strict' }]";

#[tokio::test]
async fn a_write_outwaits_a_node_that_does_not_know_that_it_is_cut_off() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let (near, far, relay) = pair_with_relay(&origin, &redis, STRICT).await;
    for path in ["/strict/1", "/eventual"] {
        cache_everywhere(&[&near, &far], path).await;
    }
    relay.silence();
    for path in ["/eventual", "/strict/1"] {
        assert_eq!(near.ask("PUT", path).await.status, 200);
    }
    assert_eq!(far.get("/strict/1").await.text(), "v2");
    assert_eq!(far.get("/eventual").await.seen(), ("HIT", "v1"));
}

#[tokio::test]
async fn a_purge_outwaits_it_too() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let (near, far, relay) = pair_with_relay(&origin, &redis, STRICT).await;
    cache_everywhere(&[&near, &far], "/strict/1").await;
    relay.silence();
    near.purge(&json!({ "urls": ["/strict/1"] })).await;
    assert_eq!(far.get("/strict/1").await.text(), "v2");
}

#[tokio::test]
async fn a_write_outwaits_a_lease_that_redis_has_forgotten() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let (near, far, relay) = pair_with_relay(&origin, &redis, STRICT).await;
    cache_everywhere(&[&near, &far], "/strict/1").await;
    relay.silence();
    redis.command("FLUSHALL").await;
    eventually("the write is taken", async || near.ask("PUT", "/strict/1").await.status == 200).await;
    assert_eq!(far.get("/strict/1").await.text(), "v2");
}

#[tokio::test]
async fn without_info_a_write_outwaits_a_lease_that_an_unseen_failover_has_lost() {
    let (origin, mut redis) = (Origin::counting().await, Redis::with("rename-command INFO \"\"").await);
    let (near, far, relay) = pair_with_relay(&origin, &redis, STRICT).await;
    cache_everywhere(&[&near, &far], "/strict/1").await;
    redis.command("SAVE").await;
    let before = epoch(&redis).await;
    // The leases in the snapshot run out, while the nodes renew theirs.
    sleep_ms(2000).await;
    relay.silence();
    redis.restart().await;
    eventually("the node has a new socket", async || near.log().contains("Redis is back")).await;
    eventually("the write is taken", async || near.ask("PUT", "/strict/1").await.status == 200).await;
    assert_eq!(far.get("/strict/1").await.text(), "v2");
    assert_eq!(epoch(&redis).await, before, "the failover was seen, so it was the new epoch that made it wait");
}

#[tokio::test]
async fn a_node_that_wakes_from_a_pause_does_not_serve_what_was_written_meanwhile() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let [a, b] = Node::fleet(&origin, redis.url(), STRICT).await;
    cache_everywhere(&[&a, &b], "/strict/1").await;
    b.pause();
    assert_eq!(a.ask("PUT", "/strict/1").await.status, 200);
    let read = b.get("/strict/1").spawn();
    tokio::task::yield_now().await;
    b.resume();
    assert_eq!(read.await.unwrap().text(), "v2");
}

#[tokio::test]
async fn without_its_lease_a_node_sends_reads_to_the_origin_and_refuses_writes() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let (_near, far, relay) = pair_with_relay(&origin, &redis, STRICT).await;
    cache_everywhere(&[&far], "/strict/1").await;
    cut_off(&far, &relay).await;
    eventually("the lease has run out", async || far.get("/strict/1").await.text() == "v2").await;
    assert_eq!(far.get("/strict/1").await.text(), "v3");
    assert_eq!(far.ask("PUT", "/strict/1").await.status, 503);
    assert_eq!(origin.count("/strict/1"), 3);
    assert_eq!(far.ask("PUT", "/eventual").await.status, 200);
    relay.mend();
    eventually("it serves from its cache again", async || far.get("/strict/1").await.cache() == "HIT").await;
}

#[tokio::test]
async fn a_write_whose_record_cannot_be_appended_gets_504_and_is_still_purged_later() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let (near, far, relay) = pair_with_relay(&origin, &redis, STRICT).await;
    cache_everywhere(&[&near, &far], "/strict/1").await;
    origin.hold();
    let write = far.ask("PUT", "/strict/1").spawn();
    origin.reached(2).await;
    cut_off(&far, &relay).await;
    origin.release();
    assert_eq!(write.await.unwrap().status, 504);
    relay.mend();
    whole(&[&far, &near]).await;
    assert_eq!(near.get("/strict/1").await.text(), "v2");
}

#[tokio::test]
async fn a_strict_route_is_never_served_stale() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let [node] = Node::fleet(&origin, redis.url(), STRICT).await;
    cache_everywhere(&[&node], "/strict/1").await;
    node.purge(&json!({ "all": true, "soft": true })).await;
    assert_eq!(node.get("/strict/1").await.text(), "v2");
    node.purge(&json!({ "all": true, "soft": true })).await;
    origin.stop().await;
    assert_eq!(node.get("/strict/1").await.status, 502);
}
