//! What a head gains and loses on its way, over HTTP/1.0 and 1.1.

use super::UNCACHED;
use super::wire::{Puppet, Wire};
use crate::support::*;

#[tokio::test]
async fn hop_by_hop_headers_stop_at_the_proxy_in_both_directions() {
    let hops = [("connection", "keep-alive, x-hop"), ("x-hop", "1"), ("keep-alive", "timeout=5"), ("x-end", "1")];
    let origin = Origin::answering(move |_| Reply::ok("").headers(&hops)).await;
    let node = Node::start(&origin, UNCACHED).await;
    let got = node.get("/").headers(&hops).header("te", "gzip").header("proxy-authorization", "Basic eA==").await;
    for headers in [got.headers, origin.last_call().headers] {
        for name in ["connection", "x-hop", "keep-alive", "te", "proxy-authorization"] {
            assert!(!headers.contains_key(name), "{name}");
        }
        assert_eq!(headers["x-end"], "1");
    }
}

#[tokio::test]
async fn connection_cannot_name_away_the_host_or_the_clients_address() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, UNCACHED).await;
    node.get("/").header("connection", "host, x-forwarded-for").await;
    assert_eq!(["host", "x-forwarded-for"].map(|name| origin.last_call().header(name)), [SITE, "127.0.0.1"]);
}

#[tokio::test]
async fn the_origin_learns_who_asked_and_how() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, UNCACHED).await;
    let told = || ["x-forwarded-for", "x-forwarded-proto"].map(|name| origin.last_call().header(name));
    node.get("/").await;
    assert_eq!(told(), ["127.0.0.1", "http"]);
    let balancer = [("x-forwarded-for", "192.0.2.1"), ("x-forwarded-for", "192.0.2.2"), ("x-forwarded-proto", "https")];
    node.get("/").headers(&balancer).header("via", "1.1 edge").await;
    assert_eq!(told(), ["192.0.2.1, 192.0.2.2, 127.0.0.1", "https"]);
    assert!(origin.last_call().header("via").starts_with("1.1 edge, 1.1 "));
}

#[tokio::test]
async fn an_origin_that_wants_its_own_host_gets_the_clients_beside_it() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "origin.host = 'origin'").await;
    node.get("/").await;
    let seen = ["host", "x-forwarded-host"].map(|name| origin.last_call().header(name));
    assert_eq!(seen, [origin.address.to_string(), SITE.into()]);
}

#[tokio::test]
async fn an_http_1_0_client_needs_no_host_and_gets_no_chunks() {
    let origin =
        Origin::answering(|_| Reply::status(200).streamed(|feed| async move { _ = feed.send("ab").await })).await;
    let node = Node::start(&origin, UNCACHED).await;
    let reply = raw_exchange(node.address, "GET /old HTTP/1.0\r\n\r\n").await;
    assert!(reply.starts_with("HTTP/1.0 200") && reply.ends_with("\r\n\r\nab"), "{reply}");
    assert_eq!(origin.last_call().header("host"), origin.address.to_string());
}

#[tokio::test]
async fn an_http_1_0_origin_does_not_cost_the_client_its_connection() {
    let origin = Origin::answering(|_| Reply::raw("HTTP/1.0 200 OK\r\nX-Old : a\r\n b\r\n\r\nuntil close")).await;
    let node = Node::start(&origin, UNCACHED).await;
    let mut client = Wire::to(node.address).await;
    for _ in 0..2 {
        client.ask("GET /", "").await;
        let reply = client.until("\r\n0\r\n\r\n").await;
        assert!(reply.starts_with("HTTP/1.1 200") && reply.contains("x-old: a b") && reply.contains("until close"));
    }
}

#[tokio::test]
async fn pipelined_requests_are_answered_in_order_over_one_origin_connection() {
    let (origin, node) = Puppet::behind(UNCACHED).await;
    let mut client = Wire::to(node.address).await;
    client.send("GET /1 HTTP/1.1\r\nhost: a\r\n\r\nHEAD /2 HTTP/1.1\r\nhost: a\r\n\r\nOPTIONS * HTTP/1.1\r\nhost: a\r\n\r\n").await;
    let mut served = origin.called().await;
    served.answer("one").await;
    assert!(served.head().await.starts_with("HEAD /2 "));
    served.send("HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n").await;
    assert!(served.head().await.starts_with("OPTIONS * "));
    served.send("HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n").await;
    client.until("one").await;
    assert!(client.head().await.contains("content-length: 99"));
    assert_eq!(client.status().await, 204);
}

#[tokio::test]
async fn an_absolute_url_reaches_the_origin_as_a_path() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, UNCACHED).await;
    assert_eq!(Wire::asking(&node, "GET http://shop.test/a?b", "").await.status().await, 200);
    assert_eq!((origin.last_call().target, origin.last_call().header("host")), ("/a?b".into(), SITE.into()));
}

#[tokio::test]
async fn an_offer_to_tunnel_more_http_is_ignored_and_the_request_cached() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "").await;
    for protocol in ["h2c", "TLS/1.2", "websocket, h2c"] {
        let got = node.get("/").header("connection", "Upgrade, HTTP2-Settings").header("upgrade", protocol).await;
        assert_eq!(got.text(), "v1");
    }
    assert_eq!(origin.last_call().header("upgrade"), "");
}

#[tokio::test]
async fn a_connection_that_ntlm_logs_in_serves_nobody_else() {
    let (origin, node) = Puppet::behind("server.workers = 1").await;
    for scheme in ["NTLM", "negotiate"] {
        let mut alice = Wire::asking(&node, "GET /me", &format!("authorization: {scheme} hello\r\n")).await;
        let mut hers = origin.called().await;
        hers.send("HTTP/1.1 401 Unauthorized\r\nwww-authenticate: NTLM challenge\r\ncontent-length: 0\r\n\r\n").await;
        assert_eq!(alice.status().await, 401);

        let _stranger = Wire::asking(&node, &format!("GET /{scheme}"), "").await;
        let _his = origin.called().await;

        alice.ask("GET /me", &format!("authorization: {scheme} proof\r\n")).await;
        assert!(hers.head().await.contains("proof"));
        hers.answer("alice").await;
        alice.until("alice").await;
        assert_eq!(hers.rest().await, "");
    }
}
