//! A write through one node invalidates on all.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

#[tokio::test]
async fn no_read_after_a_write_gets_the_old_value_on_any_node() {
    let origin = register().await;
    let redis = Redis::start().await;
    let nodes: [Node; 3] = fleet_of(&origin, redis.url(), "").await;
    for version in 1..=100 {
        nodes[version % 3].ask(["PUT", "POST", "PATCH", "DELETE"][version % 4], "/shops/1").await;
        for got in Crowd::of(3, |index| nodes[index].get("/shops/1")).replies().await {
            assert_eq!(got.text(), version.to_string());
        }
    }
    assert_eq!(origin.total(), 200, "each write, and one fetch for the fleet after it");
}

#[tokio::test]
async fn a_write_beats_a_fetch_already_in_flight() {
    let slow = Gate::closed();
    let (gate, value) = (slow.clone(), Arc::new(AtomicUsize::new(0)));
    let origin = Origin::start(move |call| {
        let (gate, reply) = (gate.clone(), read_or_write(&call, &value));
        async move {
            if call.method == "GET" && call.nth == 1 {
                gate.passed().await;
            }
            reply
        }
    })
    .await;
    let redis = Redis::start().await;
    let [a, b, c] = fleet_of(&origin, redis.url(), "").await;
    let alone = Node::start(&origin, "").await;
    for (round, (reader, writer, others)) in
        [(&a, &b, [&a, &b, &c]), (&alone, &alone, [&alone; 3])].into_iter().enumerate()
    {
        let (target, new) = (format!("/{round}"), (round + 1).to_string());
        slow.close();
        let before = reader.get(&target).spawn();
        eventually("the slow fetch has begun", async || origin.count(&target) == 1).await;
        writer.ask("PUT", &target).await;
        let after = Crowd::of(12, |index| others[index % 3].get(&target));
        let arrived = async || reader.metric("seawall_waiters").await >= 3.0 || origin.count(&target) > 2;
        eventually("the later readers have arrived", arrived).await;
        slow.open();
        assert_eq!(before.await.unwrap().status, 200);
        assert!(after.replies().await.iter().all(|got| got.text() == new), "round {round}");
        for node in others {
            assert_eq!(node.get(&target).await.text(), new);
        }
        assert_eq!(origin.count(&target), 3, "those that reject the old reply share one fetch");
    }
}

#[tokio::test]
async fn a_write_purges_what_it_names_and_no_more() {
    const PURGED: [&str; 11] = [
        "/shops/1",
        "/shops/1?full=1",
        "/shops",
        "/shops?page=2",
        "/shops/1/missing",
        "/made/7",
        "/shops/relative",
        "/top",
        "/search?q=a",
        "/search/advanced",
        "/owners/1",
    ];
    const KEPT: [&str; 7] =
        ["/", "/shops/2", "/shops/10", "/shops/1/items", "/shops/1/missing/deeper/missing", "/owners/2", "/topics"];
    let origin = Origin::answering(|call| match call.method.as_str() {
        "GET" if call.path().ends_with("missing") => Reply::status(404).body(format!("v{}", call.nth)),
        "GET" => call.versioned(),
        _ => Reply::status(201)
            .header("location", format!("http://{SITE}/made/7"))
            .header("content-location", "relative"),
    })
    .await;
    let settings = "cache.negative_ttl = '1h'
        [[route]]
        path = '/shops/{id}'
        invalidates = ['/top', '/search*', 'tag:shop-{id}']
        [[route]]
        path = '/owners/{shop}'
        tags = ['shop-{shop}']";
    let redis = Redis::start().await;
    let [a, b] = fleet_of(&origin, redis.url(), settings).await;
    for target in PURGED.iter().chain(&KEPT) {
        a.get(target).await;
    }
    let elsewhere = || a.get("/shops/1").header("host", "other.test");
    let other_host = elsewhere().await;
    b.ask("PUT", "/shops/1?notify=0").header("authorization", "Bearer 1").await;
    for target in PURGED {
        let got = a.get(target).await;
        assert!(got.cache() == "MISS" && got.text() != "v1", "{target}: {got:?}");
    }
    for target in KEPT {
        assert_eq!(a.get(target).await.seen(), ("HIT", "v1"), "{target}");
    }
    assert_eq!(elsewhere().await.seen(), ("HIT", other_host.text()));
}

#[tokio::test]
async fn a_write_spares_the_root_and_other_hosts() {
    let origin = Origin::answering(|call| call.versioned().header("content-location", "http://other.test/a")).await;
    let node = Node::start(&origin, "").await;
    let read = || [node.get("/"), node.get("/a"), node.get("/a").header("host", "other.test")];
    for ask in read() {
        ask.await;
    }
    node.ask("POST", "/login").await;
    for ask in read() {
        assert_eq!(ask.await.cache(), "HIT");
    }
}

#[tokio::test]
async fn a_trailing_slash_does_not_hide_the_parent_list() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "").await;
    for (list, item) in [("/a/", "/a/1/"), ("/b", "/b/1/"), ("/c/", "/c/1")] {
        node.get(list).await;
        node.ask("DELETE", item).await;
        assert_eq!(node.get(list).await.text(), "v2", "{list} after a write to {item}");
    }
}

#[tokio::test]
async fn the_writes_outcome_decides_how_it_purges() {
    // The write's status (0: no answer), and how the next read is answered.
    let cases = [
        (200, "MISS"),
        (204, "MISS"),
        (303, "MISS"),
        (400, "HIT"),
        (403, "HIT"),
        (500, "HIT"),
        (502, "STALE"),
        (504, "STALE"),
        (0, "STALE"),
    ];
    let origin = Origin::answering(|call| match (call.method.as_str(), row(&call)) {
        ("GET" | "OPTIONS", _) => call.versioned(),
        (_, 0) => Reply::hang_up(),
        (_, status) => Reply::status(status as u16),
    })
    .await;
    let node = Node::start(&origin, "route = [{ path = '/201', purge_on_write = false }]").await;
    for (status, outcome) in cases.into_iter().chain([(201, "HIT")]) {
        let target = format!("/{status}");
        node.get(&target).await;
        node.ask("OPTIONS", &target).await;
        node.ask("POST", &target).await;
        assert_eq!(node.get(&target).await.cache(), outcome, "{status}");
    }
}

#[tokio::test]
async fn a_write_is_purged_again_for_a_lagging_replica_or_an_unknown_outcome() {
    let origin = Origin::answering(|call| match (call.method.as_str(), call.path()) {
        ("GET", _) => call.versioned().cache_control("max-age=3600"),
        (_, "/unknown") => Reply::status(504),
        _ => Reply::status(204),
    })
    .await;
    let redis = Redis::start().await;
    let routes = "route = [{ path = '/lagging', repeat_after = '2s' }, { path = '/unknown', timeout = '2s' }]";
    let [a, b] = fleet_of(&origin, redis.url(), routes).await;
    for target in ["/lagging", "/unknown"] {
        a.ask("PUT", target).await;
        assert_eq!(b.get(target).await.text(), "v1");
    }
    for target in ["/lagging", "/unknown"] {
        refreshed(&b, target, "v2").await;
    }
}

#[tokio::test]
async fn a_write_purges_though_its_client_hung_up() {
    let origin = register().await;
    let node = Node::start(&origin, "cache.ttl = '1h'").await;
    node.get("/a").await;
    origin.hold();
    let write = node.ask("PUT", "/a").body("new").spawn();
    origin.reached(2).await;
    write.abort();
    node.until("seawall_connections", 0).await;
    origin.release();
    refreshed(&node, "/a", "1").await;
}

#[tokio::test]
async fn a_paused_node_fails_no_write_and_catches_up() {
    let origin = register().await;
    let redis = Redis::start().await;
    let [a, b] = Node::fleet(&origin, redis.url(), "cache.ttl = '1h'").await;
    b.get("/a").await;
    b.pause();
    for _ in 0..3 {
        assert_eq!(a.ask("PUT", "/a").await.status, 204);
    }
    assert_eq!(a.purge(&serde_json::json!({ "tags": ["any"] })).await.status, 202);
    b.resume();
    refreshed(&b, "/a", "3").await;
}

/// An origin with one number, which each write raises.
async fn register() -> Origin {
    let value = AtomicUsize::new(0);
    Origin::answering(move |call| read_or_write(&call, &value)).await
}

fn read_or_write(call: &Call, value: &AtomicUsize) -> Reply {
    if call.method == "GET" {
        return Reply::ok(value.load(Ordering::SeqCst).to_string());
    }
    value.fetch_add(1, Ordering::SeqCst);
    Reply::status(204)
}
