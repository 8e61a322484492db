//! The cap on concurrent calls, its queue, and the circuit breaker.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use super::UNCACHED;
use crate::support::*;

async fn capped(origin: &Origin, settings: &str) -> Node {
    origin.hold();
    Node::start(origin, &format!("{UNCACHED}\norigin = {{ {settings} }}")).await
}

#[tokio::test]
async fn calls_past_the_cap_queue_and_those_past_the_queue_are_refused_at_once() {
    let origin = Origin::counting().await;
    let node = capped(&origin, "max_concurrency = 4, max_queue = 20").await;
    let crowd = Crowd::of(24, |_| node.get("/"));
    node.until("seawall_origin_queued", 20).await;
    let refused = node.get("/").await;
    assert_eq!((refused.status, refused.header("retry-after")), (503, "1".into()));
    assert!(refused.header("cache-status").contains("queue-full"));
    origin.reached(4).await;
    assert_eq!((origin.total(), node.metric("seawall_origin_in_flight").await), (4, 4.0));
    origin.release();
    assert!(crowd.replies().await.iter().all(|got| got.status == 200));
    node.until("seawall_origin_in_flight", 0).await;
}

#[tokio::test]
async fn a_flood_of_reads_neither_keeps_a_write_out_nor_waiting() {
    let origin = Origin::counting().await;
    let node = capped(&origin, "max_concurrency = 1, max_queue = 20").await;
    let reads = Crowd::of(21, |_| node.get("/read"));
    node.until("seawall_origin_queued", 20).await;
    let write = node.ask("POST", "/write").spawn();
    node.until(r#"seawall_origin_errors_total{cause="queue-full"}"#, 1).await;
    origin.release();
    assert_eq!(write.await.unwrap().status, 200);
    assert_eq!(reads.replies().await.iter().filter(|got| got.status == 503).count(), 1);
    assert!(origin.calls().iter().position(|call| call.target == "/write").unwrap() <= 2);
}

#[tokio::test]
async fn a_call_leaves_the_queue_at_its_time_out_or_with_its_client() {
    let origin = Origin::counting().await;
    origin.hold();
    let toml = format!("{UNCACHED}\norigin.max_concurrency = 1\n[[route]]\npath = '/hasty'\ntimeout = '200ms'");
    let node = Node::start(&origin, &toml).await;
    let first = node.get("/first").spawn();
    origin.reached(1).await;
    let hasty = node.get("/hasty").await;
    assert!(hasty.status == 503 && hasty.header("cache-status").contains("queue-timeout"), "{hasty:?}");
    let gone = node.get("/gone").spawn();
    node.until("seawall_origin_queued", 1).await;
    gone.abort();
    node.until("seawall_origin_queued", 0).await;
    origin.release();
    assert_eq!((first.await.unwrap().status, node.get("/last").await.status, origin.total()), (200, 200, 2));
}

/// Asks for one URL after another until one is refused by the breaker.
async fn until_open(node: &Node, target: impl Fn(usize) -> String) {
    let mut nth = 0;
    eventually("the breaker opens", async || {
        nth += 1;
        node.get(&target(nth)).await.header("cache-status").contains("breaker-open")
    })
    .await;
}

#[tokio::test]
async fn the_breaker_spares_a_failing_endpoint_alone_and_probes_its_way_back() {
    let broken = Arc::new(AtomicBool::new(true));
    let state = broken.clone();
    let origin = Origin::answering(move |call| {
        Reply::status(if call.path().starts_with("/stock") && state.load(SeqCst) { 503 } else { 200 })
    })
    .await;
    let node = Node::start(&origin, UNCACHED).await;
    until_open(&node, |nth| format!("/stock/{nth}")).await;
    node.until("seawall_breaker_open", 1).await;
    let (before, start) = (origin.total(), std::time::Instant::now());
    for got in Crowd::of(50, |nth| node.get(&format!("/stock/other-{nth}"))).replies().await {
        assert_eq!(got.status, 503);
    }
    assert!(origin.total() - before <= 2 + start.elapsed().as_secs() as usize);
    assert_eq!(node.get("/shops/1").await.status, 200);

    broken.store(false, SeqCst);
    eventually("the breaker closes", async || node.get("/stock/1").await.status == 200).await;
    assert_eq!((node.get("/stock/2").await.status, node.metric("seawall_breaker_open").await), (200, 0.0));
}

#[tokio::test]
async fn hammering_one_broken_path_does_not_shut_out_its_neighbours() {
    let origin = Origin::answering(|call| Reply::status(if call.path() == "/api/broken" { 504 } else { 200 })).await;
    let node = Node::start(&origin, UNCACHED).await;
    until_open(&node, |nth| format!("/api/broken?{nth}")).await;
    for got in Crowd::of(10, |nth| node.get(&format!("/api/{nth}"))).replies().await {
        assert_eq!(got.status, 200);
    }
}

#[tokio::test]
async fn refused_connections_open_the_breaker_and_a_500_does_not() {
    let origin = Origin::answering(|_| Reply::status(500)).await;
    let node = Node::start(&origin, UNCACHED).await;
    for _ in 0..30 {
        assert_eq!(node.get("/a").await.status, 500);
        sleep_ms(50).await;
    }
    origin.stop().await;
    until_open(&node, |_| "/a".into()).await;
}
