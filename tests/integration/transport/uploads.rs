//! Request bodies: streamed, slow, broken, or announced with `Expect`.

use tokio::io::AsyncReadExt;

use super::UNCACHED;
use super::wire::{Puppet, Wire};
use crate::support::*;

const CHUNKED: &str = "transfer-encoding: chunked\r\n";
const EXPECTING: &str = "expect: 100-continue\r\ncontent-length: 4\r\n";

#[tokio::test]
async fn a_body_streams_both_ways_at_once_whatever_the_method() {
    let (origin, node) = Puppet::behind("").await;
    for start in ["POST /", "GET /"] {
        let mut client = Wire::asking(&node, start, CHUNKED).await;
        let mut served = origin.called().await;
        served.send(format!("HTTP/1.1 200 OK\r\nconnection: close\r\n{CHUNKED}\r\n")).await;
        for word in ["one", "two"] {
            client.send(format!("3\r\n{word}\r\n")).await;
            served.until(word).await;
            served.send(format!("3\r\n{word}\r\n")).await;
            client.until(word).await;
        }
    }
}

#[tokio::test]
async fn the_client_continues_when_the_origin_says_so_or_says_nothing() {
    let (origin, node) = Puppet::behind("").await;
    let mut client = Wire::asking(&node, "PUT /", EXPECTING).await;
    let mut served = origin.accept().await;
    for go_ahead in ["HTTP/1.1 100 Continue\r\n\r\n", ""] {
        assert!(served.head().await.contains("expect: 100-continue"));
        served.send(go_ahead).await;
        assert_eq!(client.status().await, 100);
        client.send("body").await;
        served.until("body").await;
        served.answer("").await;
        assert_eq!(client.status().await, 200);
        client.ask("PUT /", EXPECTING).await;
    }
}

#[tokio::test]
async fn an_origin_that_refuses_an_expected_body_spares_the_client_sending_it() {
    let (origin, node) = Puppet::behind("").await;
    // On a busy machine the refusal may come after the proxy has stopped waiting for it.
    eventually("the refusal is the first thing that the client hears", async || {
        let mut client = Wire::asking(&node, "PUT /", EXPECTING).await;
        let mut served = origin.called().await;
        sleep_ms(50).await;
        served.send("HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\n\r\n").await;
        client.status().await == 413
    })
    .await;
}

#[tokio::test]
async fn an_early_refusal_reaches_a_client_that_sends_everything_before_it_reads() {
    let (origin, node) = Puppet::behind("").await;
    let mut client = Wire::asking(&node, "PUT /", "content-length: 50000000\r\n").await;
    let mut served = origin.called().await;
    served.send("HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\n\r\n").await;
    client.send(vec![0; 50_000_000]).await;
    assert_eq!(client.status().await, 413);
}

#[tokio::test]
async fn slow_uploads_neither_time_out_nor_use_up_the_origin() {
    let origin = Origin::answering(|call| Reply::ok(call.body.len().to_string())).await;
    let node = Node::start(&origin, "origin = { timeout = '2s', max_concurrency = 1 }").await;
    let mut slow = Vec::new();
    for length in [30, 100_030, 100_030] {
        let mut client = Wire::asking(&node, "POST /", &format!("content-length: {length}\r\n")).await;
        client.send(vec![0; length - 30]).await;
        slow.push((client, length));
    }
    for nth in 0..30 {
        assert_eq!(node.get(&format!("/{nth}")).await.status, 200);
        for (client, _) in &mut slow {
            client.send("x").await;
        }
        sleep_ms(100).await;
    }
    for (mut client, length) in slow {
        assert_eq!(client.status().await, 200);
        client.until(&length.to_string()).await;
    }
    node.until("seawall_origin_in_flight", 0).await;
}

#[tokio::test]
async fn an_upload_that_stalls_or_breaks_is_the_clients_fault_and_never_arrives_whole() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "server.stall_timeout = '500ms'").await;
    for (framing, start, status) in
        [("content-length: 9\r\n", "ab", 408), (CHUNKED, "2\r\nab\r\n", 408), (CHUNKED, "2\r\nab\r\nzz\r\n", 400)]
    {
        let mut client = Wire::asking(&node, "POST /", framing).await;
        client.send(start).await;
        assert_eq!(client.status().await, status, "{start}");
    }
    assert_eq!(origin.total(), 0);
}

#[tokio::test]
async fn an_origin_that_stops_reading_times_out() {
    let (origin, node) = Puppet::behind(&format!("{UNCACHED}\norigin.timeout = '1s'")).await;
    let mut client = Wire::asking(&node, "PUT /", "content-length: 100000000\r\n").await;
    let _served = origin.called().await;
    client.send(vec![0; 100_000_000]).await;
    assert_eq!(client.status().await, 504);
}

#[tokio::test]
async fn a_refusal_is_heard_even_when_the_origin_hangs_up_on_the_upload() {
    let (origin, node) = Puppet::behind("").await;
    for _ in 0..40 {
        let mut client = Wire::asking(&node, "PUT /", "content-length: 8000000\r\n").await;
        let refuse = async {
            let mut served = origin.called().await;
            served.0.read_exact(&mut vec![0; 500_000]).await.unwrap();
            served.send("HTTP/1.1 413 Too Large\r\ncontent-length: 7\r\n\r\ntoo big").await;
        };
        tokio::join!(client.send(vec![0; 8_000_000]), refuse);
        assert_eq!(client.status().await, 413);
        client.until("too big").await;
    }
}

#[tokio::test]
async fn a_slow_upload_does_not_time_out_after_the_replys_head_either() {
    let (origin, node) = Puppet::behind("origin.timeout = '1s'").await;
    for (length, rest) in [(0, ""), (4, "done")] {
        let mut client = Wire::asking(&node, "PUT /", CHUNKED).await;
        let mut served = origin.called().await;
        served.send(format!("HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n\r\n")).await;
        assert_eq!(client.status().await, 200);
        for _ in 0..10 {
            client.send("1\r\nx\r\n").await;
            sleep_ms(200).await;
        }
        client.send("0\r\n\r\n").await;
        served.until("x\r\n0\r\n\r\n").await;
        served.send(rest).await;
        drop(served);
        client.ask("GET *", "").await;
        assert!(client.rest().await.starts_with(&format!("{rest}HTTP/1.1 400")));
    }
}
