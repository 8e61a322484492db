//! Stopping a node in good order, alone and as part of a rolling restart.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::future::join_all;
use serde_json::json;
use tokio::sync::RwLock;

use crate::support::*;

async fn stop_with_a_request_open(toml: &str, origin: &Origin) -> (Node, tokio::task::JoinHandle<anyhow::Result<Got>>) {
    let node = Node::start(origin, toml).await;
    origin.hold();
    let open = tokio::spawn(node.get("/slow").attempt());
    origin.reached(1).await;
    node.signal(Signal::SIGTERM);
    (node, open)
}

#[tokio::test]
async fn a_stopping_node_is_not_ready_and_finishes_its_open_requests() {
    let origin = Origin::counting().await;
    let (mut node, open) = stop_with_a_request_open("", &origin).await;
    eventually("it is not ready", async || node.admin("GET", "/readyz").await.status == 503).await;
    assert_eq!(node.admin("GET", "/healthz").await.status, 200);

    origin.release();
    assert_eq!(open.await.unwrap().unwrap().text(), "v1");
    assert!(node.exited().await.success());
    assert_eq!(node.events("stopped").len(), 1);
}

#[tokio::test]
async fn during_the_shutdown_delay_it_is_not_ready_but_takes_new_connections() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "server.shutdown_delay = '1h'").await;
    node.signal(Signal::SIGTERM);
    eventually("it is not ready", async || node.admin("GET", "/readyz").await.status == 503).await;
    assert_eq!(node.get("/a").await.seen(), ("MISS", "v1"));
}

#[tokio::test]
async fn a_request_that_outlasts_the_grace_does_not_hold_the_node() {
    let origin = Origin::counting().await;
    let (mut node, open) = stop_with_a_request_open("server.shutdown_grace = '200ms'", &origin).await;
    assert!(node.exited().await.success());
    assert!(!open.await.unwrap().is_ok_and(|got| got.status == 200));
}

#[tokio::test]
async fn a_second_signal_stops_it_at_once() {
    let origin = Origin::counting().await;
    let (mut node, _open) = stop_with_a_request_open("server.shutdown_grace = '1h'", &origin).await;
    node.logged("stopping").await;
    node.signal(Signal::SIGINT);
    assert_eq!(node.exited().await.code(), Some(1));
}

#[tokio::test]
async fn a_stopped_node_is_no_longer_waited_for() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let [mut leaving, staying] = Node::fleet(&origin, redis.url(), &patient("")).await;
    leaving.signal(Signal::SIGTERM);
    leaving.exited().await;
    let purged = staying.purge(&json!({ "tags": ["a"] })).await;
    assert_eq!((purged.status, &purged.json()["nodes"]), (200, &json!(1)));
}

#[tokio::test]
async fn a_write_whose_client_has_left_still_purges_the_fleet_when_its_node_stops() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let [mut leaving, staying] = Node::fleet(&origin, redis.url(), &patient("cache.ttl = '1h'")).await;
    staying.get("/a").await;
    origin.hold();
    let write = leaving.ask("PUT", "/a").spawn();
    origin.reached(2).await;
    write.abort();
    leaving.until("seawall_connections", 0).await;

    leaving.signal(Signal::SIGTERM);
    leaving.logged("stopping").await;
    origin.release();
    assert!(leaving.exited().await.success());
    eventually("the old copy is gone", async || staying.get("/a").await.text() != "v1").await;
}

#[tokio::test]
async fn a_purge_made_while_redis_was_away_is_delivered_before_the_node_stops() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let relay = Relay::to(redis.port).await;
    let [staying] = Node::fleet(&origin, redis.url(), &patient("cache.ttl = '1h'")).await;
    let [mut leaving] = Node::fleet(&origin, relay.url(), "cache.ttl = '1h'").await;
    staying.get("/a").await;
    relay.cut();
    leaving.until("seawall_redis_up", 0).await;
    assert_eq!(leaving.purge(&json!({ "urls": ["/a"] })).await.status, 202);

    leaving.signal(Signal::SIGTERM);
    leaving.logged("stopping").await;
    // Redis stays away for longer than it takes to stop.
    sleep_ms(1500).await;
    relay.mend();
    leaving.exited().await;
    eventually("the old copy is gone", async || staying.get("/a").await.text() == "v2").await;
}

#[tokio::test]
async fn a_rolling_restart_of_three_nodes_under_load_fails_no_request_and_keeps_the_cache() {
    let origin = Origin::answering(|call| match call.path() {
        "/stream" => Reply::ok("").cache_control("no-store").streamed(async |feed| {
            feed.send("v").await;
            sleep_ms(200).await;
            feed.send("1").await;
        }),
        _ => call.versioned(),
    })
    .await;
    let redis = Redis::start().await;
    let mut nodes = Node::fleet::<3>(&origin, redis.url(), &patient("cache.ttl = '1h'")).await;
    let rotation: RwLock<Vec<SocketAddr>> = RwLock::new(nodes.iter().map(|node| node.address).collect());
    let answered = AtomicUsize::new(0);

    let clients = join_all(["/a", "/b", "/c", "/stream", "/stream", "/stream", "/stream"].map(async |path| {
        for turn in fastrand::usize(..3).. {
            // As a load balancer does: a node leaves the rotation between requests, but with replies still streaming.
            let addresses = rotation.read().await;
            let Some(place) = turn.checked_rem(addresses.len()) else { return };
            let reply = Ask::new(addresses[place], "GET", path).open().await.unwrap();
            drop(addresses);
            let got = reply.finish().await.unwrap();
            assert_eq!((got.status, got.text()), (200, "v1"), "{path}");
            answered.fetch_add(1, Ordering::Relaxed);
        }
    }));
    let traffic = async || {
        let goal = answered.load(Ordering::Relaxed) + 100;
        eventually("requests are answered", async || answered.load(Ordering::Relaxed) > goal).await;
    };
    let restarts = async {
        for node in &mut nodes {
            traffic().await;
            rotation.write().await.retain(|&address| address != node.address);
            node.restart().await;
            node.until("seawall_redis_up", 1).await;
            rotation.write().await.push(node.address);
        }
        traffic().await;
        rotation.write().await.clear();
    };
    tokio::join!(clients, restarts);
    assert_eq!(["/a", "/b", "/c"].map(|path| origin.count(path)), [1, 1, 1]);
}
