//! Three processes on one Redis act as one cache.

use super::flights::private_origin_answering_together;
use super::*;
use crate::deployments::lease_is_awaited;

#[tokio::test]
async fn a_thousand_requests_for_a_cold_key_cost_one_call() {
    let origin = Origin::counting().await;
    let redis = Redis::start().await;
    let nodes = fleet_of(&origin, redis.url(), "").await;
    let replies = across(&nodes, &origin, 1000, async {}).await;
    assert!(replies.iter().all(|got| (got.status, got.text()) == (200, "v1")));
    assert_eq!(origin.total(), 1);
}

#[tokio::test]
async fn a_thousand_requests_at_expiry_cost_one_more_call_and_nobody_waits() {
    let origin = Origin::answering(|call| brief_at_first(&call)).await;
    let redis = Redis::start().await;
    let nodes = with_an_expired_entry(&origin, &redis).await;
    origin.hold();
    let replies = Crowd::of(1000, |index| nodes[index % 3].get("/stale")).replies().await;
    assert!(replies.iter().all(|got| got.seen() == ("STALE", "v1")), "all were answered while the origin was held");
    origin.reached(2).await;
    origin.release();
    for node in &nodes {
        refreshed(node, "/stale", "v2").await;
    }
    assert_eq!(origin.total(), 2);
}

#[tokio::test]
async fn an_origin_that_takes_eight_seconds_keeps_its_lease() {
    let origin = Origin::answering(|call| brief_at_first(&call)).await;
    let redis = Redis::start().await;
    let nodes = with_an_expired_entry(&origin, &redis).await;
    let read_the_stale_one = async {
        for round in 0..32 {
            assert_eq!(nodes[round % 3].get("/stale").await.text(), "v1");
            sleep_ms(250).await;
        }
    };
    let replies = across(&nodes, &origin, 1000, read_the_stale_one).await;
    assert!(replies.iter().all(|got| got.text() == "v1"));
    assert_eq!((origin.count("/a"), origin.count("/stale")), (1, 2));
}

#[tokio::test]
async fn one_other_node_takes_over_when_the_leader_is_killed() {
    let origin = Origin::counting().await;
    let redis = Redis::start().await;
    let [mut leader, b, c] = fleet_of(&origin, redis.url(), "").await;
    origin.hold();
    let lost = tokio::spawn(leader.get("/a").attempt());
    origin.reached(1).await;
    let crowd = Crowd::of(40, |index| [&b, &c][index % 2].get("/a"));
    tokio::join!(waiting(&b, 19), waiting(&c, 19));
    let lease = redis.keys("*:l:*").await.remove(0);
    assert!((1..2000).contains(&redis.run::<i64>(&format!("PTTL {lease}")).await), "the lease bounds the takeover");
    leader.kill();
    origin.reached(2).await;
    origin.release();
    assert!(crowd.replies().await.iter().all(|got| got.text() == "v2"));
    assert_eq!(origin.total(), 2);
    assert!(lost.await.unwrap().is_err());
}

#[tokio::test]
async fn another_node_finishes_the_refresh_of_one_that_died() {
    let origin = Origin::answering(|call| brief_at_first(&call)).await;
    let redis = Redis::start().await;
    let [mut a, b, _] = with_an_expired_entry(&origin, &redis).await;
    origin.hold();
    a.get("/stale").await;
    origin.reached(2).await;
    assert_eq!(b.get("/stale").await.seen(), ("STALE", "v1"));
    a.kill();
    origin.release();
    refreshed(&b, "/stale", "v3").await;
}

#[tokio::test]
async fn a_leader_that_lost_its_lease_does_not_release_its_successors() {
    let gates = [Gate::closed(), Gate::closed()];
    let [first, second] = gates.clone();
    let origin = Origin::start(move |call| {
        let gate = gates[usize::from(call.nth > 1)].clone();
        async move {
            gate.passed().await;
            if call.nth == 1 { Reply::status(500) } else { call.versioned() }
        }
    })
    .await;
    let redis = Redis::start().await;
    let [a, b, c] = fleet_of(&origin, redis.url(), "").await;
    let late = a.get("/a").spawn();
    origin.reached(1).await;
    a.pause();
    let successor = b.get("/a").spawn();
    origin.reached(2).await;
    a.resume();
    first.open();
    assert_eq!(late.await.unwrap().status, 500);
    let crowd = Crowd::of(2, |_| c.get("/a"));
    waiting(&c, 1).await;
    second.open();
    assert!(crowd.replies().await.iter().chain([&successor.await.unwrap()]).all(|got| got.text() == "v2"));
    assert_eq!(origin.total(), 2);
}

#[tokio::test]
async fn a_restarted_node_is_warm_from_redis_with_the_lifetime_that_is_left() {
    let origin = Origin::answering(|call| call.versioned().cache_control("max-age=1000").header("age", "400")).await;
    let redis = Redis::start().await;
    let [mut node] = fleet_of(&origin, redis.url(), "cache.jitter = 0.0").await;
    node.get("/a").await;
    in_redis(&redis, 1).await;
    for killed in [false, true] {
        if killed {
            node.kill();
        }
        node.restart().await;
        node.until("seawall_redis_up", 1).await;
        let got = node.get("/a").await;
        assert_eq!(got.seen(), ("HIT", "v1"));
        assert!(got.header("cache-status").contains("detail=redis"), "{got:?}");
        assert!((500..=600).contains(&ttl(&got)) && got.header("age").parse::<u32>().unwrap() >= 400, "{got:?}");
        assert!(!node.get("/a").await.header("cache-status").contains("detail=redis"), "the next hit is from memory");
    }
}

#[tokio::test]
async fn a_purge_frees_the_old_entry_but_not_one_fetched_while_it_waits_for_a_node() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let [a, b] = fleet_of(&origin, redis.url(), "").await;
    a.get("/a").await;
    in_redis(&redis, 1).await;
    b.pause();
    let purge = a.admin("POST", "/purge?url=/a").spawn();
    in_redis(&redis, 0).await;
    refreshed(&a, "/a", "v2").await;
    in_redis(&redis, 1).await;
    b.resume();
    assert_eq!(purge.await.unwrap().json()["applied"], 2);
    assert_eq!((b.get("/a").await.text(), origin.total()), ("v2", 2));
}

#[tokio::test]
async fn nodes_do_not_queue_for_a_private_reply() {
    let origin = private_origin_answering_together(14).await;
    let redis = Redis::start().await;
    let nodes = fleet_of(&origin, redis.url(), "").await;
    // The holder says how its fetch ended only if it knows of a node that waits.
    let replies = across(&nodes, &origin, 15, lease_is_awaited(&redis)).await;
    assert_eq!(replies.iter().map(Got::text).collect::<std::collections::HashSet<_>>().len(), 15);
    assert_eq!(redis.keys("*:e:*").await, [""; 0]);
}

#[tokio::test]
async fn a_failure_costs_at_most_one_call_a_node() {
    let origin = Origin::answering(|_| Reply::status(503)).await;
    let redis = Redis::start().await;
    let nodes = fleet_of(&origin, redis.url(), "").await;
    let replies = across(&nodes, &origin, 60, async {}).await;
    assert!(replies.iter().all(|got| got.status == 503), "{replies:?}");
    assert!(origin.total() <= 3, "{} calls", origin.total());
}

#[tokio::test]
async fn a_node_that_misses_the_wake_up_still_gets_the_reply() {
    let origin = Origin::counting().await;
    let redis = Redis::start().await;
    let nodes = fleet_of(&origin, redis.url(), "").await;
    let drop_subscribers = redis.command("CLIENT KILL TYPE pubsub");
    assert!(across(&nodes, &origin, 30, drop_subscribers).await.iter().all(|got| got.text() == "v1"));
    assert_eq!(origin.total(), 1);
}

#[tokio::test]
async fn a_404_is_shared_by_the_fleet_but_not_between_namespaces() {
    let origin = Origin::answering(|_| Reply::status(404)).await;
    let redis = Redis::start().await;
    let settings = "cache.negative_ttl = '1h'\n";
    let [a, b] = fleet_of(&origin, redis.url(), settings).await;
    let [stranger] = fleet_of(&origin, redis.url(), &format!("{settings}redis.namespace = 'other'")).await;
    a.get("/a").await;
    in_redis(&redis, 1).await;
    assert_eq!((b.get("/a").await.cache(), stranger.get("/a").await.cache()), ("HIT", "MISS"));
}

/// Three nodes, and an expired copy of `/stale` in Redis. Other paths live long.
async fn with_an_expired_entry(origin: &Origin, redis: &Redis) -> [Node; 3] {
    let route = "route = [{ path = '/stale', ttl = '300ms', stale_while_revalidate = '1h', refresh_ahead = false }]";
    let nodes = fleet_of(origin, redis.url(), route).await;
    nodes[0].get("/stale").await;
    in_redis(redis, 1).await;
    outlive_brief().await;
    nodes
}

/// Spreads `size` requests for `/a` over the nodes. The origin answers when all have arrived and `meanwhile` is over.
async fn across(nodes: &[Node; 3], origin: &Origin, size: usize, meanwhile: impl Future<Output = ()>) -> Vec<Got> {
    origin.hold();
    let crowd = Crowd::of(size, |index| nodes[index % 3].get("/a"));
    for (index, node) in nodes.iter().enumerate() {
        waiting(node, (size - index).div_ceil(3) - 1).await;
    }
    eventually("the origin is called", async || origin.count("/a") > 0).await;
    meanwhile.await;
    origin.release();
    crowd.replies().await
}
