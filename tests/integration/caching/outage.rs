//! Redis down, killed or frozen fails no request.

use super::*;

#[tokio::test]
async fn a_node_starts_without_redis_and_uses_it_when_it_comes() {
    let origin = Origin::counting().await;
    let mut redis = Redis::start().await;
    redis.kill();
    let node = Node::joined(&origin, redis.url(), "").await;
    assert_eq!(node.admin("GET", "/readyz").await.status, 200);
    works_alone(&node, &origin).await;
    redis.restart().await;
    uses_redis_again(&node, &redis).await;
}

#[tokio::test]
async fn no_request_fails_when_redis_is_killed() {
    let origin = Origin::counting().await;
    let mut redis = Redis::start().await;
    let [a, b] = Node::fleet(&origin, redis.url(), "").await;
    origin.hold();
    let caught = Crowd::of(10, |index| [&a, &b][index % 2].get("/caught"));
    tokio::join!(waiting(&a, 4), waiting(&b, 4), origin.reached(1));
    redis.kill();
    origin.release();
    assert!(caught.replies().await.iter().all(|got| got.status == 200));
    assert!(origin.total() <= 2, "at most one call a node");
    works_alone(&a, &origin).await;
    redis.restart().await;
    uses_redis_again(&a, &redis).await;
}

#[tokio::test]
async fn a_frozen_redis_fails_no_request_and_soon_delays_none() {
    let origin = Origin::counting().await;
    let redis = Redis::start().await;
    let [node] = Node::fleet(&origin, redis.url(), "").await;
    node.get("/before").await;
    redis.freeze();
    assert_eq!(node.get("/before").await.seen(), ("HIT", "v1"));
    works_alone(&node, &origin).await;
    node.until("seawall_redis_up", 0).await;
    let errors = node.metric("seawall_redis_errors_total").await;
    for key in 0..100 {
        assert_eq!(node.get(&format!("/frozen/{key}")).await.seen(), ("MISS", "v1"));
    }
    let timed_out = node.metric("seawall_redis_errors_total").await - errors;
    assert!(timed_out < 30.0, "{timed_out} commands waited for Redis during 100 misses");
    redis.thaw();
    uses_redis_again(&node, &redis).await;
}

#[tokio::test]
async fn a_memory_hit_does_not_need_the_entry_in_redis() {
    let origin = Origin::counting().await;
    let redis = Redis::start().await;
    let [node] = fleet_of(&origin, redis.url(), "cache.refresh_ahead = false").await;
    node.get("/a").await;
    in_redis(&redis, 1).await;
    let key = redis.keys("*:e:*").await.remove(0);
    redis.command(&format!("DEL {key}")).await;
    for _ in 0..20 {
        assert_eq!(node.get("/a").await.seen(), ("HIT", "v1"));
    }
    assert_eq!(redis.keys("*:[el]:*").await, [""; 0]);
}

#[tokio::test]
async fn a_damaged_or_misplaced_entry_in_redis_is_a_miss() {
    let origin = Origin::answering(|call| Reply::ok(call.target)).await;
    let redis = Redis::start().await;
    let [a, b] = fleet_of(&origin, redis.url(), "").await;
    a.get("/decoy").await;
    in_redis(&redis, 1).await;
    let decoy = redis.keys("*:e:*").await.remove(0);
    let damage = [
        "redis.call('SET', KEYS[1], 'rubbish')",
        "redis.call('SET', KEYS[1], '')",
        "redis.call('SET', KEYS[1], string.sub(redis.call('GET', KEYS[1]), 1, -3))",
        "redis.call('SETRANGE', KEYS[1], 0, '\\255')",
        "redis.call('COPY', KEYS[2], KEYS[1], 'REPLACE')",
        "redis.call('DEL', KEYS[1]); redis.call('LPUSH', KEYS[1], 'a list')",
    ];
    for (row, script) in damage.into_iter().enumerate() {
        let (target, known) = (format!("/{row}"), redis.keys("*:e:*").await);
        a.get(&target).await;
        in_redis(&redis, known.len() + 1).await;
        let key = redis.keys("*:e:*").await.into_iter().find(|key| !known.contains(key)).unwrap();
        redis.attempt(["EVAL", script, "2", &key, &decoy].map(Into::into).into()).await.unwrap();
        assert_eq!(b.get(&target).await.seen(), ("MISS", target.as_str()), "{script}");
    }
}

/// Single flight, hits and invalidation need no Redis.
async fn works_alone(node: &Node, origin: &Origin) {
    assert!(stampede(node, origin, 20, |_| node.get("/alone")).await.iter().all(|got| got.text() == "v1"));
    assert_eq!(node.get("/alone").await.seen(), ("HIT", "v1"));
    assert_eq!(node.ask("PUT", "/alone").await.status, 200);
    assert_eq!(node.get("/alone").await.seen(), ("MISS", "v2"));
}

async fn uses_redis_again(node: &Node, redis: &Redis) {
    node.until("seawall_redis_up", 1).await;
    let (before, mut key) = (redis.keys("*:e:*").await.len(), 0);
    eventually("new entries reach Redis", async || {
        key += 1;
        node.get(&format!("/again/{key}")).await;
        redis.keys("*:e:*").await.len() > before + 5
    })
    .await;
}
