//! A malformed or ambiguous request gets a 4xx and never reaches the origin.

use seawall::body::Body;

use super::UNCACHED;
use super::peers::{Http2Client, request};
use super::wire::Wire;
use crate::support::*;

async fn all_are_refused(cases: &[(u16, &str)]) {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "").await;
    for (status, request) in cases {
        let smuggled = "GET /smuggled HTTP/1.1\r\nhost: a\r\n\r\n";
        let reply = raw_exchange(node.address, format!("{request}{smuggled}")).await;
        assert!(reply.starts_with(&format!("HTTP/1.1 {status} ")), "{request:.200}\ngot {reply}");
    }
    node.until("seawall_rejected_total", cases.len()).await;
    assert_eq!(origin.total(), 0);
}

#[tokio::test]
async fn a_request_must_name_one_valid_host() {
    all_are_refused(&[
        (400, "GET / HTTP/1.1\r\n\r\n"),
        (400, "GET / HTTP/1.1\r\nhost:\r\n\r\n"),
        (400, "GET / HTTP/1.1\r\nhost: a\r\nhost: b\r\n\r\n"),
        (400, "GET / HTTP/1.1\r\nhost: a/b\r\n\r\n"),
        (400, "GET / HTTP/1.1\r\nhost: a@b\r\n\r\n"),
        (400, "GET http://a/ HTTP/1.1\r\nhost: b\r\n\r\n"),
    ])
    .await;
}

#[tokio::test]
async fn a_body_must_have_one_clear_length() {
    let framings = [
        "content-length: 5\r\ncontent-length: 6",
        "content-length: 5, 6",
        "content-length: +5",
        "Content-Length: 5\r\nTransfer-Encoding: chunked",
        "transfer-encoding: chunked\r\ncontent-length: 5",
        "transfer-encoding: gzip, chunked",
        "transfer-encoding: chunked\r\ntransfer-encoding: chunked",
        "transfer-encoding: identity",
        "transfer-encoding : chunked",
    ];
    let requests = framings.map(|framing| format!("POST / HTTP/1.1\r\nhost: a\r\n{framing}\r\n\r\n0\r\n\r\n"));
    all_are_refused(&requests.each_ref().map(|request| (400, request.as_str()))).await;
}

#[tokio::test]
async fn a_head_must_be_well_formed_and_within_its_limits() {
    all_are_refused(&[
        (400, "nonsense\r\n\r\n"),
        (400, "GET /a b HTTP/1.1\r\nhost: a\r\n\r\n"),
        (400, "GET * HTTP/1.1\r\nhost: a\r\n\r\n"),
        (400, "GET a HTTP/1.1\r\nhost: a\r\n\r\n"),
        (400, "GET ftp://a/ HTTP/1.1\r\nhost: a\r\n\r\n"),
        (400, "GET / HTTP/1.1\r\nhost: a\r\nx: 1\r\n folded\r\n\r\n"),
        (400, "GET / HTTP/1.1\r\nhost: a\r\nx: \0\r\n\r\n"),
        (405, "CONNECT shop.test:443 HTTP/1.1\r\nhost: shop.test:443\r\n\r\n"),
        (414, &format!("GET /{} HTTP/1.1\r\nhost: a\r\n\r\n", "a".repeat(32 * 1024))),
        (431, &format!("GET / HTTP/1.1\r\nhost: a\r\nx: {}\r\n\r\n", "a".repeat(1024 * 1024))),
        (431, &format!("GET / HTTP/1.1\r\nhost: a\r\n{}\r\n", "x: 1\r\n".repeat(100))),
    ])
    .await;
}

#[tokio::test]
async fn a_head_just_within_the_limits_passes() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, UNCACHED).await;
    let target = format!("GET /{}", "a".repeat(32 * 1024 - 1));
    let extra = format!("cookie: {}\r\n{}", "c".repeat(30_000), "x: 1\r\n".repeat(90));
    assert_eq!(Wire::asking(&node, &target, &extra).await.status().await, 200);
}

#[tokio::test]
async fn two_framings_are_seen_on_a_used_connection_and_across_packets() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, UNCACHED).await;
    let mut client = Wire::asking(&node, "POST /", "content-length: 0\r\n").await;
    client.until("v1").await;
    client.ask("POST /", "transfer-encoding: chunked\r\n").await;
    client.send("11\r\ncontent-length: 1\r\n0\r\n\r\n").await;
    client.until("v2").await;
    for byte in "POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 5\r\ntransfer-encoding: chunked\r\n\r\n".bytes() {
        client.send([byte]).await;
        sleep_ms(1).await;
    }
    assert_eq!((client.status().await, origin.total()), (400, 2));
}

#[tokio::test]
async fn http2_is_held_to_the_same_rules() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "").await;
    let client = Http2Client::to(&node).await;
    let crowded = (0..101).fold(request("GET", "/"), |request, nth| request.header(format!("x-{nth}"), "1"));
    for (status, request) in [
        (400, request("GET", "/").header("host", "other.test")),
        (414, request("GET", &format!("/{}", "a".repeat(32 * 1024)))),
        (431, crowded),
        (431, request("GET", "/").header("x", "a".repeat(64 * 1024))),
    ] {
        assert_eq!(client.ask(request, Body::empty()).await.status, status);
    }
    assert_eq!(client.get("/").await.text(), "v1");
}
