//! An origin that fails gives a 502 or 504 with its cause, and a request is repeated only where that is safe.

use tokio::io::AsyncReadExt;

use super::UNCACHED;
use super::wire::{Puppet, Wire};
use crate::support::*;

#[tokio::test]
async fn each_failure_is_named_in_the_reply_the_log_and_a_metric_without_the_requests_secrets() {
    let origin = Origin::start(async |call| match call.path() {
        "/closed" => Reply::hang_up(),
        "/bad-reply" => Reply::raw("SSH-2.0-server\r\n\r\n"),
        _ => std::future::pending().await,
    })
    .await;
    let node = Node::start(&origin, "[[route]]\npath = '/timeout'\ntimeout = '1s'").await;
    for (cause, status) in [("closed", 502), ("bad-reply", 502), ("timeout", 504), ("unreachable", 502)] {
        if cause == "unreachable" {
            origin.stop().await;
        }
        let got = node.get(&format!("/{cause}?code=hunter2")).header("authorization", "Bearer hunter2").await;
        let cause = format!("origin-{cause}");
        assert!(got.status == status && got.header("cache-status").contains(&cause), "{got:?}");
        node.logged(&cause).await;
        node.until(&format!("seawall_origin_errors_total{{cause=\"{cause}\"}}"), 1).await;
    }
    assert!(node.log().contains("refused") && !node.log().contains("hunter2"));
}

#[tokio::test]
async fn a_reply_that_cannot_be_passed_on_faithfully_is_a_502() {
    let (origin, node) = Puppet::behind(UNCACHED).await;
    for reply in [
        "HTTP/1.1 200 OK\r\ncontent-length: 1\r\ncontent-length: 2\r\n\r\nab",
        "HTTP/1.1 200 OK\r\ntransfer-encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        "HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: unasked\r\n\r\n",
    ] {
        let got = node.get("/").spawn();
        origin.called().await.send(reply).await;
        assert_eq!(got.await.unwrap().status, 502, "{reply}");
    }
}

#[tokio::test]
async fn a_storm_of_failures_is_a_few_lines_in_the_log() {
    let origin = Origin::answering(|_| Reply::hang_up()).await;
    let node = Node::start(&origin, &format!("{UNCACHED}\norigin.breaker = false")).await;
    let start = std::time::Instant::now();
    Crowd::of(200, |_| node.get("/")).replies().await;
    node.logged("origin call failed").await;
    assert!(node.events("origin call failed").len() as u64 <= start.elapsed().as_secs() + 1);
    node.until("seawall_origin_errors_total", 200).await;
}

/// A client, and the pooled connection that its next request will use.
async fn after_one_exchange(origin: &Puppet, node: &Node) -> (Wire, Wire) {
    let mut client = Wire::asking(node, "GET /first", "").await;
    let mut kept = origin.called().await;
    kept.answer("first").await;
    client.until("first").await;
    (client, kept)
}

#[tokio::test]
async fn an_idempotent_request_is_repeated_once_when_a_kept_connection_closes_under_it() {
    let (origin, node) = Puppet::behind(UNCACHED).await;
    let (mut client, mut kept) = after_one_exchange(&origin, &node).await;
    client.ask("PUT /again", "content-length: 4\r\n").await;
    client.send("body").await;
    let first_try = kept.until("body").await;
    drop(kept);
    let mut fresh = origin.accept().await;
    assert_eq!(fresh.until("body").await, first_try);
    fresh.answer("done").await;
    client.until("done").await;

    client.ask("GET /twice", "").await;
    fresh.head().await;
    drop(fresh);
    drop(origin.called().await);
    assert_eq!(client.status().await, 502);
}

#[tokio::test]
async fn a_post_is_never_repeated() {
    let (origin, node) = Puppet::behind(UNCACHED).await;
    let (mut client, mut kept) = after_one_exchange(&origin, &node).await;
    client.ask("POST /pay", "").await;
    kept.head().await;
    drop(kept);
    assert_eq!(client.status().await, 502);
    client.ask("GET /next", "").await;
    assert!(origin.accept().await.head().await.starts_with("GET /next "));
}

#[tokio::test]
async fn a_post_avoids_a_kept_connection_that_has_closed_or_has_stray_bytes() {
    for stray in ["", "HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nstray"] {
        let (origin, node) = Puppet::behind(UNCACHED).await;
        let (mut client, mut kept) = after_one_exchange(&origin, &node).await;
        kept.send(stray).await;
        if stray.is_empty() {
            // Dropping it closes nothing while another test's new process still has a copy of the descriptor.
            tokio::io::AsyncWriteExt::shutdown(&mut kept.0).await.unwrap();
        }
        client.ask("POST /pay", "").await;
        let mut fresh = origin.accept().await;
        assert!(fresh.head().await.contains("host: shop.test"));
        fresh.answer("paid").await;
        assert!(!client.until("paid").await.contains("stray"));
    }
}

#[tokio::test]
async fn a_body_that_stalls_is_broken_off() {
    let (origin, node) = Puppet::behind(&format!("{UNCACHED}\norigin.timeout = '2s'")).await;
    let mut client = Wire::asking(&node, "GET /", "").await;
    let mut served = origin.called().await;
    served.send("HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n").await;
    client.head().await;
    for _ in 0..10 {
        served.send("x").await;
        sleep_ms(250).await;
    }
    assert_eq!(client.rest().await, "x".repeat(10));
    node.logged("the body stopped arriving").await;
}

#[tokio::test]
async fn even_an_http_1_0_client_can_tell_that_a_body_broke_off() {
    let (origin, node) = Puppet::behind(UNCACHED).await;
    let mut client = Wire::to(node.address).await;
    client.send("GET / HTTP/1.0\r\n\r\n").await;
    let mut served = origin.called().await;
    served.send("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n4\r\nhalf\r\n").await;
    client.until("half").await;
    drop(served);
    assert!(in_time("the end", client.0.read(&mut [0])).await.is_err());
}

#[tokio::test]
async fn a_write_whose_second_try_finds_no_origin_is_still_in_doubt() {
    let (origin, node) = Puppet::behind("").await;
    let (mut client, mut kept) = after_one_exchange(&origin, &node).await;
    client.ask("DELETE /first", "").await;
    kept.head().await;
    drop((origin, kept));
    assert_eq!(client.status().await, 502);
    assert!(node.metric("seawall_purges_total").await >= 1.0);
}
