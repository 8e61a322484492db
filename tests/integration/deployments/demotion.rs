//! A server that we take for the master answers `READONLY` or `CLUSTERDOWN`.

use std::collections::HashMap;

use seawall::config::RedisSettings;
use seawall::redis::connection::Connection;

use super::common::*;
use super::connection::{count, get, is_on_a_replica, settings, up};
use crate::support::*;

#[tokio::test]
async fn a_demotion_is_logged_once_and_so_is_its_end() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let [node] = Node::fleet(&origin, redis.url(), NO_TIME_OUTS).await;
    let _nobody = demote(&redis).await;
    assert_logged_once(&node, &redis, "READONLY", "it is a read-only replica", "REPLICAOF NO ONE").await;
}

#[tokio::test]
async fn a_cluster_that_is_down_is_logged_once_and_so_is_its_return() {
    let (origin, cluster) = (Origin::counting().await, Cluster::start().await);
    let [node] = Node::fleet(&origin, cluster.url(), NO_TIME_OUTS).await;
    let (home, neighbour) = (&cluster.servers[first_owner(slot_of("{log}"))], slot_of("{log}") + 1);
    home.command("CONFIG SET cluster-require-full-coverage yes").await;
    home.command(&format!("CLUSTER DELSLOTS {neighbour}")).await;
    node.until("seawall_redis_up", 0).await;
    let cure = format!("CLUSTER ADDSLOTS {neighbour}");
    assert_logged_once(&node, home, "CLUSTERDOWN", "its cluster is down", &cure).await;
}

#[tokio::test]
async fn one_refused_write_is_enough_to_ask_another_sentinel() {
    let (old, new) = tokio::join!(Redis::start(), Redis::start());
    let (behind, informed) = tokio::join!(Redis::sentinel_of(&old, ""), Redis::sentinel_of(&new, ""));
    let connection = up(settings(format!("{}&node=127.0.0.1:{}", behind.sentinel_url(), informed.port))).await;
    assert_moves(&connection, &old, &new).await;
}

#[tokio::test]
async fn a_sentinel_that_finds_its_peers_down_does_not_keep_us_from_them() {
    let (old, new) = tokio::join!(Redis::start(), Redis::start());
    // We can log in to both, but neither Sentinel can to the other.
    let user = "user watcher on >secret +ping +sentinel";
    let informed = Redis::sentinel_of(&new, &format!("{user}\nuser default off")).await;
    let peer = format!("sentinel known-sentinel main 127.0.0.1 {} {}", informed.port, "a".repeat(40));
    let cut_off = Redis::sentinel_of(&old, &format!("{user}\n{peer}")).await;
    eventually("it finds its peer down", async || {
        let peers = cut_off.run::<fred::types::Value>("SENTINEL SENTINELS main").await.into_array();
        peers[0].clone().convert::<HashMap<String, String>>().unwrap()["flags"].contains("down")
    })
    .await;
    let connection = up(settings(cut_off.sentinel_url() + "&sentinelUsername=watcher&sentinelPassword=secret")).await;
    assert_moves(&connection, &old, &new).await;
}

#[tokio::test]
async fn a_demoted_master_is_read_once_it_is_named_as_a_replica() {
    let (old, new) = tokio::join!(Redis::start(), Redis::start());
    let sentinel = Redis::sentinel_of(&old, "").await;
    let informed = Redis::sentinel_of(&new, &format!("sentinel known-replica main 127.0.0.1 {}", old.port)).await;
    let url = format!("{}&node=127.0.0.1:{}", sentinel.sentinel_url(), informed.port);
    let connection = up(RedisSettings { read_from_replicas: true, ..settings(url) }).await;
    old.command(&format!("REPLICAOF 127.0.0.1 {}", new.port)).await;
    eventually("a write lands", async || count(&connection, "n").await.is_ok()).await;
    eventually("a replica has it", async || is_on_a_replica(&connection, "n").await).await;
}

async fn assert_logged_once(node: &Node, redis: &Redis, code: &str, cause: &str, cure: &str) {
    let said = || ["carrying on without Redis", "Redis is back"].map(|message| node.events(message).len());
    assert_eq!(node.purge(&nothing()).await.status, 202);
    node.logged(cause).await;
    eventually("it has been tried again and again", async || {
        redis.info(&format!("errorstat_{code}")).await.trim_start_matches("count=").parse::<u32>().unwrap() > 15
    })
    .await;
    assert_eq!((said(), node.metric("seawall_redis_up").await), ([1, 0], 0.0));
    assert_eq!(node.get("/a").await.status, 200);

    redis.command(cure).await;
    whole(&[node]).await;
    node.logged("Redis is back").await;
    assert_eq!(said(), [1, 1]);
}

async fn assert_moves(connection: &Connection, old: &Redis, new: &Redis) {
    new.command("SET promoted yes").await;
    let _nobody = demote(old).await;
    assert!(count(connection, "n").await.unwrap_err().to_string().contains("READONLY"));
    eventually("it reads the new master", async || matches!(get(connection, "promoted").await, Ok(Some(_)))).await;
}

/// Makes it the replica of a port where nothing listens.
async fn demote(redis: &Redis) -> Port {
    let nobody = Port::reserve();
    redis.command(&format!("REPLICAOF 127.0.0.1 {}", nobody.number)).await;
    nobody
}

/// On a busy machine, a time-out would be an outage of its own.
const NO_TIME_OUTS: &str = "redis.timeout = '10s'";
