//! A large entry goes to and from Redis a piece at a time.

use std::time::Duration;

use bytes::Bytes;
use seawall::redis::pieces::{self, PIECE, Server};

use super::common::PATIENT;
use super::connection::{settings, up};
use crate::support::*;

fn noise(length: usize, seed: u64) -> Bytes {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes.into()
}

/// The path ends with the size of the body, which also differs from call to call.
async fn sized_origin() -> Origin {
    let calls = std::sync::atomic::AtomicU64::new(0);
    Origin::answering(move |call| {
        let size = call.path().rsplit('/').next().unwrap().parse().unwrap();
        let body = noise(size, calls.fetch_add(1, std::sync::atomic::Ordering::Relaxed));
        let reply = Reply::ok(body).cache_control("max-age=3600");
        if call.path().starts_with("/varies") { reply.header("vary", "user-agent") } else { reply }
    })
    .await
}

async fn only_entry(redis: &Redis) -> String {
    eventually("it is stored", async || !redis.keys("*:e:*").await.is_empty()).await;
    redis.keys("*:e:*").await.remove(0)
}

#[tokio::test]
async fn a_value_comes_back_whole_wherever_its_last_piece_ends_and_takes_no_spare_room() {
    let redis = Redis::start().await;
    let connection = up(settings(redis.url())).await;
    for size in [1, PIECE - 1, PIECE, PIECE + 1, 3 * PIECE, 4 * PIECE - 100] {
        let (key, value) = (format!("k{size}"), noise(size, 1));
        let mut unsent = value.clone();
        pieces::upload(&connection, &key.as_str().into(), size, |part| unsent.split_to(part)).await.unwrap();
        assert!(
            pieces::download(&connection, Server::Master, &key.as_str().into(), None).await.unwrap() == value,
            "{size}"
        );
        assert!((1..=10_000).contains(&redis.run::<i64>(&format!("PTTL {key}")).await));
        assert!(redis.run::<usize>(&format!("MEMORY USAGE {key}")).await < size + size / 4 + 200);
    }
}

#[tokio::test]
async fn a_fleet_fetches_each_large_reply_once_on_one_server_and_on_a_cluster() {
    let (redis, cluster) = (Redis::start().await, Cluster::start().await);
    for url in [redis.url(), cluster.url()] {
        let origin = sized_origin().await;
        let [a, b] = Node::fleet(&origin, url, PATIENT).await;
        let paths =
            ["plain", "varies"].map(|kind| [10, PIECE, 5 * PIECE].map(|size| format!("/{kind}/{size}"))).concat();
        let firsts = Crowd::of(paths.len(), |i| a.get(&paths[i])).replies().await;
        for (path, first) in paths.iter().zip(firsts) {
            assert!(b.get(path).await.body == first.body && origin.count(path) == 1, "{path}");
        }
    }
    assert_eq!(redis.keys("*:d:*").await, [""; 0]);
    assert!(redis.run::<i64>(&format!("PTTL {}", only_entry(&redis).await)).await > 3_000_000);
}

#[tokio::test]
async fn an_entry_with_a_piece_of_another_is_a_miss() {
    let (origin, redis) = (sized_origin().await, Redis::start().await);
    let [a, b] = Node::fleet(&origin, redis.url(), PATIENT).await;
    a.get("/plain/1000000").await;
    redis.command(&format!("SETRANGE {} {} other", only_entry(&redis).await, 2 * PIECE)).await;
    let got = b.get("/plain/1000000").await;
    assert!(got.cache() == "MISS" && got.body == noise(1_000_000, 1));
}

#[tokio::test]
async fn a_redis_with_no_room_for_a_large_entry_is_left_without_its_lease() {
    let (origin, redis) = (sized_origin().await, Redis::start().await);
    let [a] = Node::fleet(&origin, redis.url(), PATIENT).await;
    origin.hold();
    let asked = a.get("/plain/1000000").spawn();
    origin.reached(1).await;
    redis.command("CONFIG SET maxmemory 1").await;
    origin.release();
    assert_eq!(asked.await.unwrap().body.len(), 1_000_000);
    eventually("the lease has gone", async || redis.keys("*:l:*").await.is_empty()).await;
    assert_eq!(redis.keys("*:[de]:*").await, [""; 0]);
}

#[tokio::test]
async fn a_lease_lasts_while_its_entry_crosses_a_slow_network() {
    let (origin, redis) = (sized_origin().await, Redis::start().await);
    let relay = Relay::to(redis.port).await;
    let (far, near) =
        (Node::joined(&origin, relay.url(), PATIENT).await, Node::joined(&origin, redis.url(), PATIENT).await);
    // At this much for each 64 KiB, the entry takes twice a lease's life.
    relay.slow(Duration::from_millis(20));
    let first = far.get("/plain/8000000").await;
    assert!(near.get("/plain/8000000").await.body == first.body);
    assert_eq!(origin.total(), 1);
}

#[tokio::test]
async fn an_entry_that_comes_too_slowly_is_fetched_from_the_origin() {
    let (origin, redis) = (sized_origin().await, Redis::start().await);
    let relay = Relay::to(redis.port).await;
    let near = Node::joined(&origin, redis.url(), PATIENT).await;
    let far = Node::joined(&origin, relay.url(), "redis.timeout = '300ms'").await;
    near.get("/plain/8000000").await;
    only_entry(&redis).await;
    // Each piece takes half a time-out, and there are 31.
    relay.slow(Duration::from_millis(30));
    let got = far.get("/plain/8000000").await;
    assert!(got.cache() == "MISS" && got.body == noise(8_000_000, 1));
}
