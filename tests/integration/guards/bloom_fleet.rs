//! The Bloom filter across nodes.

use serde_json::json;

use super::shop::*;
use crate::support::*;

#[tokio::test]
async fn one_node_reads_the_source_and_the_others_take_its_filter() {
    let (redis, shop) = (Redis::start().await, Shop::listing("7").await);
    shop.listing.close();
    let nodes: [Node; 3] = Node::fleet(&shop.origin, redis.url(), &patient(&shop.route(""))).await;
    shop.listing.open();
    for node in &nodes {
        loaded(node).await;
    }
    let late = Node::joined(&shop.origin, redis.url(), &patient(&shop.route(""))).await;
    loaded(&late).await;
    for node in nodes.iter().chain([&late]) {
        assert!(knows(node, "7").await && !knows(node, "8").await);
    }
    assert_eq!(shop.listings(), 1);
}

#[tokio::test]
async fn a_filter_of_many_pieces_arrives_whole_on_a_cluster() {
    let list: String = (1..=200_000).map(|id| format!("{id}\n")).collect();
    let (cluster, shop) = (Cluster::start().await, Shop::listing(&list).await);
    let [a, b] = Node::fleet(&shop.origin, cluster.url(), &patient(&shop.route(""))).await;
    a.until("seawall_bloom_ids", 200_000).await;
    b.until("seawall_bloom_ids", 200_000).await;
    assert_eq!(shop.listings(), 1);
    assert!(knows(&a, "200000").await && knows(&b, "200000").await);
}

#[tokio::test]
async fn a_scheduled_rebuild_reaches_every_node_from_one_reading() {
    let (redis, shop) = (Redis::start().await, Shop::listing("7").await);
    let nodes: [Node; 3] = Node::fleet(&shop.origin, redis.url(), &patient(&shop.route("rebuild = '3s'"))).await;
    for node in &nodes {
        loaded(node).await;
    }
    let (before, began) = (shop.listings(), std::time::Instant::now());
    shop.list(200, "8");
    for node in &nodes {
        learns(node, "8").await;
    }
    assert!(shop.listings() - before <= 1 + began.elapsed().as_secs() as usize / 3);
}

#[tokio::test]
async fn ids_from_writes_and_the_admin_port_are_on_every_node_when_the_call_returns() {
    let (redis, shop) = (Redis::start().await, Shop::listing("7").await);
    let toml = patient(&shop.route(""));
    let [a, b] = Node::fleet(&shop.origin, redis.url(), &toml).await;
    loaded(&a).await;
    loaded(&b).await;
    assert!(!knows(&b, "8").await && !knows(&b, "9").await);
    a.ask("POST", "/shops").json(&json!({ "id": 8 })).await;
    assert!(knows(&b, "8").await);
    assert_eq!(add(&a, vec!["009".into()]).await.status, 200);
    assert!(knows(&b, "9").await);
}

#[tokio::test]
async fn an_id_that_a_probe_found_reaches_the_other_nodes_and_those_that_join_later() {
    let (redis, shop) = (Redis::start().await, Shop::listing("7").await);
    let prober = Node::joined(&shop.origin, redis.url(), &patient(&shop.route("").replace("probes = 0", ""))).await;
    let other = Node::joined(&shop.origin, redis.url(), &patient(&shop.route(""))).await;
    loaded(&prober).await;
    loaded(&other).await;
    assert!(!knows(&other, "8").await && knows(&prober, "8").await);
    learns(&other, "8").await;

    eventually("the id is in Redis", async || !redis.keys("*:filter:learned:*").await.is_empty()).await;
    let learned = redis.keys("*:filter:learned:1").await.remove(0);
    let members: Vec<bytes::Bytes> = redis.run(&format!("ZRANGE {learned} 0 -1")).await;
    let mut digest = blake3::hash(b"8").as_bytes()[..8].to_vec();
    digest.reverse();
    assert_eq!(members, [digest]);
    for key in redis.keys("*filter*").await {
        assert_ne!(redis.run::<i64>(&format!("PTTL {key}")).await, -1, "{key}");
    }

    // Without the log, only the set of learned ids can tell a new node.
    drop((prober, other));
    for key in redis.keys("*{log}*").await {
        redis.command(&format!("DEL {key}")).await;
    }
    let late = Node::joined(&shop.origin, redis.url(), &patient(&shop.route(""))).await;
    loaded(&late).await;
    assert!(knows(&late, "8").await && !knows(&late, "9").await);
}

#[tokio::test]
async fn without_redis_each_node_reads_the_source_and_shares_what_it_learned_later() {
    let (mut redis, shop) = (Redis::start().await, Shop::listing("7").await);
    redis.kill();
    let toml = shop.route("");
    let (a, b) =
        tokio::join!(Node::joined(&shop.origin, redis.url(), &toml), Node::joined(&shop.origin, redis.url(), &toml));
    loaded(&a).await;
    loaded(&b).await;
    a.ask("PUT", "/shops/8").await;
    assert!(knows(&a, "8").await && !knows(&b, "8").await);
    redis.restart().await;
    learns(&b, "8").await;
}

#[tokio::test]
async fn a_damaged_filter_in_redis_is_not_used() {
    let (redis, shop) = (Redis::start().await, Shop::listing("7").await);
    let first = Node::joined(&shop.origin, redis.url(), &patient(&shop.route(""))).await;
    eventually("the build is over", async || {
        first.metric("seawall_bloom_ids").await > 0.0 && redis.keys("*:once:*").await.is_empty()
    })
    .await;
    let bits = redis.keys("*:filter:bits:*").await.remove(0);
    redis.command(&format!("SETRANGE {bits} 40 damage")).await;
    let second = Node::joined(&shop.origin, redis.url(), &patient(&shop.route(""))).await;
    loaded(&second).await;
    assert_eq!(shop.listings(), 2);
    assert!(knows(&second, "7").await && !knows(&second, "8").await);
}

#[tokio::test]
async fn another_node_builds_the_filter_when_the_builder_dies() {
    let (redis, shop) = (Redis::start().await, Shop::listing("7").await);
    shop.listing.close();
    let mut builder = Node::joined(&shop.origin, redis.url(), &patient(&shop.route(""))).await;
    shop.origin.reached(1).await;
    let waiter = Node::joined(&shop.origin, redis.url(), &patient(&shop.route(""))).await;
    builder.kill();
    shop.listing.open();
    loaded(&waiter).await;
    assert_eq!(shop.listings(), 2);
}

#[tokio::test]
async fn a_node_that_lacks_the_file_takes_the_filter_of_one_that_had_it() {
    let (redis, shop) = (Redis::start().await, Shop::listing("").await);
    let setup = Setup::new(&patient(&route("ids", ""))).origin(&shop.origin).redis(redis.url());
    let mut node = setup.file("ids", "7").start().await;
    eventually("the filter is in Redis", async || {
        redis.keys("*:filter:bits:????????????????????????????????").await.len() == 1
    })
    .await;
    std::fs::write(node.path("ids"), "").unwrap();
    node.restart().await;
    loaded(&node).await;
    assert!(knows(&node, "7").await && !knows(&node, "8").await);
}
