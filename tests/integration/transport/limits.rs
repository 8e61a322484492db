//! Slow, idle and too many clients are cut off while others are served.

use tokio::io::AsyncWriteExt;

use super::peers::Http2Client;
use super::wire::Wire;
use crate::support::*;

#[tokio::test]
async fn a_head_that_trickles_in_is_cut_off_while_others_are_served() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "server.head_timeout = '1s'").await;
    let mut slow = Wire::asking(&node, "GET /a", "").await;
    slow.until("v1").await;
    slow.send("GET /slow HTTP/1.1\r\nhost: a\r\nx: ").await;
    eventually("the trickle is cut off", async || {
        assert_eq!(node.get("/a").await.status, 200);
        slow.0.write_all(b"x").await.is_err()
    })
    .await;
    node.until(r#"seawall_rejected_total{cause="slow-head"}"#, 1).await;
}

#[tokio::test]
async fn the_head_time_out_spares_idle_connections_and_slow_origins() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "server.head_timeout = '1s'").await;
    let (mut unused, mut used) = (Wire::to(node.address).await, Wire::asking(&node, "GET /a", "").await);
    used.until("v1").await;
    origin.hold();
    let waiting = node.get("/b").spawn();
    sleep_ms(3500).await;
    origin.release();
    assert_eq!(waiting.await.unwrap().status, 200);
    for client in [&mut unused, &mut used] {
        client.ask("GET /a", "").await;
        assert_eq!(client.status().await, 200);
    }
}

#[tokio::test]
async fn idle_connections_of_every_kind_are_closed() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "server.idle_timeout = '1s'").await;
    let (mut unused, mut used) = (Wire::to(node.address).await, Wire::asking(&node, "GET /", "").await);
    let http2 = Http2Client::to(&node).await;
    http2.get("/").await;
    used.until("v1").await;
    assert_eq!([unused.rest().await, used.rest().await], ["", ""]);
    eventually("the HTTP/2 connection is closed", async || http2.0.is_closed()).await;
    node.until("seawall_connections", 0).await;
}

#[tokio::test]
async fn a_client_that_stops_reading_is_cut_off() {
    let origin = Origin::answering(|_| Reply::ok(vec![0; 64 << 20])).await;
    let node = Node::start(&origin, "server.stall_timeout = '1s'").await;
    let mut client = Wire::asking(&node, "GET /", "").await;
    node.until(r#"seawall_rejected_total{cause="slow-reader"}"#, 1).await;
    assert!(client.rest().await.len() < 64 << 20);
}

#[tokio::test]
async fn past_max_connections_comes_a_503_and_idle_ones_make_room() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "server.max_connections = 3").await;
    origin.hold();
    let working = node.get("/work").spawn();
    origin.reached(1).await;
    let _idle = [Wire::to(node.address).await, Wire::to(node.address).await];
    let refusal = Wire::to(node.address).await.rest().await;
    assert!(refusal.starts_with("HTTP/1.1 503") && refusal.ends_with("Too many connections.\n"), "{refusal}");
    eventually("there is room", async || node.ask("GET", "*").attempt().await.is_ok_and(|got| got.status == 400)).await;
    origin.release();
    assert_eq!(working.await.unwrap().status, 200);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn running_out_of_descriptors_neither_ends_nor_spins_the_accept_loop() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "").await;
    let mut early = Wire::asking(&node, "GET /", "").await;
    early.until("v1").await;
    rlimit::prlimit(node.id() as _, rlimit::Resource::NOFILE, Some((64, 64)), None).unwrap();
    let start = std::time::Instant::now();
    let mut flood = Vec::new();
    for _ in 0..100 {
        flood.push(Wire::to(node.address).await);
    }
    node.logged("cannot take new connections").await;
    early.ask("GET /", "").await;
    assert_eq!(early.status().await, 200);
    assert_eq!(node.get("/").await.text(), "v1");
    drop(flood);
    let failures = node.metric(r#"seawall_rejected_total{cause="accept"}"#).await;
    assert!((1.0..=1.0 + 20.0 * start.elapsed().as_secs_f64()).contains(&failures), "{failures}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn without_a_socket_for_the_origin_a_miss_gets_a_503_and_the_origin_no_blame() {
    let origin = Origin::answering(|call| call.versioned().header("connection", "close")).await;
    let node = Node::start(&origin, "").await;
    let client = Http2Client::to(&node).await;
    client.get("/kept").await;
    let usual = rlimit::getrlimit(rlimit::Resource::NOFILE).unwrap();
    let allow =
        |files| rlimit::prlimit(node.id() as _, rlimit::Resource::NOFILE, Some((files, usual.1)), None).unwrap();
    allow(0);
    // As many failures, and for as long, as would open the breaker.
    for nth in 0..15 {
        let got = client.get(&format!("/new/{nth}")).await;
        assert!(got.status == 503 && got.header("cache-status").contains("out-of-sockets"), "{got:?}");
        assert_eq!(got.header("retry-after"), "1");
        assert_eq!(client.get("/kept").await.seen(), ("HIT", "v1"));
        sleep_ms(80).await;
    }
    allow(usual.0);
    assert_eq!(client.get("/new/1").await.seen(), ("MISS", "v1"));
    assert_eq!(node.metric(r#"seawall_origin_errors_total{cause="out-of-sockets"}"#).await, 15.0);
}
