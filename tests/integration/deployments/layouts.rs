//! A fleet on Sentinel, on Cluster and with replicas.

use serde_json::json;

use super::common::*;
use crate::support::*;

#[tokio::test]
async fn a_fleet_follows_a_sentinel_failover_and_trusts_nothing_from_before() {
    let (origin, mut redis) = (Origin::counting().await, Sentinels::start().await);
    let [a, b] = Node::fleet(&origin, redis.url(), PATIENT).await;
    assert_one_fleet(&origin, &a, &b, "/before").await;
    let before = epoch(&redis.servers[0]).await;
    eventually("the replica has the log", async || epoch(&redis.servers[1]).await == before).await;

    redis.servers[0].kill();
    eventually("a new epoch has begun", async || epoch(&redis.servers[1]).await != before).await;
    whole(&[&a, &b]).await;
    assert_stale_until_refreshed(&b, "/before", "v3").await;
    assert_one_fleet(&origin, &a, &b, "/after").await;
}

#[tokio::test]
async fn a_purge_on_a_cluster_takes_every_variant_from_every_node_and_from_redis() {
    let (origin, cluster) = (Origin::counting().await, Cluster::start().await);
    let [a, b] = Node::fleet(&origin, cluster.url(), PATIENT).await;
    let (paths, languages): (Vec<_>, _) = ((0..12).map(|i| format!("/{{{i}}}")).collect(), ["de", "en", "fr"]);
    let read_all = async |node: &Node| {
        for (path, language) in paths.iter().flat_map(|path| languages.map(|language| (path, language))) {
            assert_eq!(node.get(path).header("accept-language", language).await.status, 200);
        }
    };
    read_all(&a).await;
    read_all(&b).await;
    assert_eq!(origin.total(), 36);
    for server in &cluster.servers {
        assert!(!server.keys("*:e:*").await.is_empty(), "entries are spread over all shards");
    }

    assert_eq!(a.purge(&json!({ "urls": paths })).await.status, 200);
    for server in &cluster.servers {
        eventually("the bytes are gone", async || server.keys("*:e:*").await.is_empty()).await;
    }
    read_all(&b).await;
    read_all(&a).await;
    assert_eq!(origin.total(), 72);
}

#[tokio::test]
async fn an_entry_is_found_while_its_slot_moves_and_afterwards() {
    let (origin, cluster) = (Origin::counting().await, Cluster::start().await);
    let [a, b, c] = Node::fleet(&origin, cluster.url(), PATIENT).await;
    cache_everywhere(&[&a], "/a").await;
    let mut keys = Vec::new();
    eventually("it is stored", async || {
        keys = futures_util::future::join_all(cluster.servers.iter().map(|server| server.keys("*:e:*"))).await.concat();
        !keys.is_empty()
    })
    .await;
    let slot = slot_of(&keys[0]);
    let (from, to) = (first_owner(slot), (first_owner(slot) + 1) % 3);

    cluster.begin_move(slot, from, to).await;
    cluster.move_keys(slot, from, to, 100).await;
    assert_eq!(b.get("/a").await.seen(), ("HIT", "v1"));
    cluster.finish_move(slot, from, to).await;
    assert_eq!(c.get("/a").await.seen(), ("HIT", "v1"));
}

#[tokio::test]
async fn a_fleet_stays_one_when_the_logs_slot_moves() {
    let (origin, cluster) = (Origin::counting().await, Cluster::start().await);
    let [a, b] = Node::fleet(&origin, cluster.url(), PATIENT).await;
    let slot = slot_of("{log}");
    let (from, to) = (first_owner(slot), (first_owner(slot) + 1) % 3);
    let before = epoch(&cluster.servers[from]).await;
    cluster.begin_move(slot, from, to).await;
    cluster.finish_move(slot, from, to).await;
    eventually("a new epoch has begun", async || epoch(&cluster.servers[to]).await != before).await;
    whole(&[&a, &b]).await;
    assert_one_fleet(&origin, &a, &b, "/a").await;
}

#[tokio::test]
async fn a_replica_serves_entries_but_never_one_that_was_purged() {
    let (origin, master) = (Origin::counting().await, Redis::start().await);
    let replica = Redis::replica_of(&master).await;
    let [a, b] = Node::fleet(&origin, master.url(), &format!("{PATIENT}redis.read_from_replicas = true")).await;
    for path in ["/kept", "/written"] {
        a.get(path).await;
    }
    eventually("the replica has both", async || replica.keys("*:e:*").await.len() == 2).await;
    // From here the replica lags for good, while its master still lists it.
    replica.command("CLIENT PAUSE 60000 WRITE").await;
    for key in master.keys("*:e:*").await {
        master.command(&format!("DEL {key}")).await;
    }
    assert_eq!(a.ask("PUT", "/written").await.status, 200);
    assert_eq!(b.get("/kept").await.seen(), ("HIT", "v1"));
    assert_eq!(b.get("/written").await.seen(), ("MISS", "v2"));
}

#[tokio::test]
async fn a_plain_url_for_a_cluster_is_explained() {
    let (origin, cluster) = (Origin::counting().await, Cluster::start().await);
    let other = (first_owner(slot_of("{log}")) + 1) % 3;
    let node = Node::joined(&origin, cluster.servers[other].url(), "").await;
    node.logged("start redis.url with redis-cluster://").await;
    assert_eq!(node.get("/a").await.status, 200);
}

#[tokio::test]
async fn namespaces_share_neither_entries_nor_purges() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let [a] = Node::fleet(&origin, redis.url(), &format!("{PATIENT}redis.namespace = 'one'")).await;
    let [b] = Node::fleet(&origin, redis.url(), &format!("{PATIENT}redis.namespace = 'two'")).await;
    assert_eq!([cache_everywhere(&[&a], "/a").await, cache_everywhere(&[&b], "/a").await], ["v1", "v2"]);
    assert_eq!(a.purge(&json!({ "all": true })).await.json()["nodes"], 1);
    assert_eq!(b.get("/a").await.seen(), ("HIT", "v2"));
}
