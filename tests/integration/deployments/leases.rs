//! Single flight in the fleet, when Redis or its messages fail.

use super::common::*;
use crate::support::*;

#[tokio::test]
async fn a_waiting_node_finds_the_entry_though_pub_sub_loses_the_wake_up() {
    let (origin, redis) = (Origin::counting().await, Redis::with("rename-command PUBLISH \"\"").await);
    let [a, b] = Node::fleet(&origin, redis.url(), PATIENT).await;
    origin.hold();
    let crowd = Crowd::of(2, |i| [&a, &b][i].get("/a"));
    lease_is_awaited(&redis).await;
    origin.release();
    assert!(crowd.replies().await.iter().all(|got| got.text() == "v1"));
}

#[tokio::test]
async fn a_holder_takes_its_lease_back_when_redis_has_lost_it() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let [a, b] = Node::fleet(&origin, redis.url(), PATIENT).await;
    origin.hold();
    let first = a.get("/a").spawn();
    origin.reached(1).await;
    redis.command(&format!("DEL {}", redis.keys("*:l:*").await[0])).await;
    eventually("it is held again", async || lease(&redis).await.is_some()).await;
    let second = b.get("/a").spawn();
    origin.release();
    assert_eq!([first.await.unwrap().text(), second.await.unwrap().text()], ["v1", "v1"]);
}

#[tokio::test]
async fn a_node_that_waits_for_a_lease_fetches_for_itself_when_redis_dies() {
    let (origin, mut redis) = (Origin::counting().await, Redis::start().await);
    let [a, b] = Node::fleet(&origin, redis.url(), PATIENT).await;
    origin.hold();
    let crowd = Crowd::of(2, |i| [&a, &b][i].get("/a"));
    lease_is_awaited(&redis).await;
    redis.kill();
    origin.reached(2).await;
    origin.release();
    assert!(crowd.replies().await.iter().all(|got| got.status == 200));
}

#[tokio::test]
async fn a_foreign_value_in_a_leases_place_holds_nobody_up() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let [a] = Node::fleet(&origin, redis.url(), PATIENT).await;
    a.get("/a").await;
    eventually("it is stored", async || !redis.keys("*:e:*").await.is_empty()).await;
    let key = redis.keys("*:e:*").await[0].replace(":e:", ":l:");
    for (foreign, version) in [("SET", "v2"), ("RPUSH", "v3")] {
        eventually("the last lease is released", async || lease(&redis).await.is_none()).await;
        redis.command(&format!("{foreign} {key} for-ever")).await;
        a.purge(&serde_json::json!({ "all": true })).await;
        assert_eq!(a.get("/a").await.seen(), ("MISS", version));
    }
}

pub async fn lease_is_awaited(redis: &Redis) {
    eventually("a node waits", async || lease(redis).await.is_some_and(|owner| owner.ends_with('+'))).await;
}

async fn lease(redis: &Redis) -> Option<String> {
    redis.run(&format!("GET {}", redis.keys("*:l:*").await.first()?)).await
}
