//! HTTP/2 in clear text, from clients and to origins.

use std::io;

use bytes::Bytes;
use http::Response;
use http_body_util::BodyExt;
use seawall::body::Body;
use tokio::net::{TcpListener, TcpStream};

use super::UNCACHED;
use super::peers::{Http2Client, Speaks, Upstream, data, describe, pipe, request};
use super::wire::Puppet;
use crate::support::*;

const TO_HTTP2: &str = "cache.enabled = false\norigin.protocol = 'http2'\nserver.workers = 1";

#[tokio::test]
async fn both_protocols_share_the_port_and_the_cache() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "").await;
    let client = Http2Client::to(&node).await;
    assert_eq!(client.get("/a").await.seen(), ("MISS", "v1"));
    assert_eq!(origin.last_call().header("host"), SITE);
    assert_eq!(node.get("/a").await.seen(), ("HIT", "v1"));
    let head = client.ask(request("HEAD", "/a"), Body::empty()).await;
    assert_eq!((head.header("content-length").as_str(), head.text()), ("2", ""));
}

#[tokio::test]
async fn an_http1_origin_gets_one_cookie_line_and_a_length() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "").await;
    let post = request("POST", "/").header("cookie", "a=1").header("cookie", "b=2");
    Http2Client::to(&node).await.ask(post, Body::empty()).await;
    assert_eq!(["cookie", "content-length"].map(|name| origin.last_call().header(name)), ["a=1; b=2", "0"]);
}

#[tokio::test]
async fn a_cancelled_upload_does_not_look_complete_to_the_origin() {
    let (origin, node) = Puppet::behind("").await;
    for reason in [h2::Reason::CANCEL, h2::Reason::NO_ERROR] {
        let mut client = raw_client(&node, h2::client::Builder::new()).await;
        let (_reply, mut upload) = client.send_request(request("POST", "/").body(()).unwrap(), false).unwrap();
        upload.send_data("half".into(), false).unwrap();
        let mut served = origin.called().await;
        served.until("half\r\n").await;
        upload.send_reset(reason);
        assert_eq!(served.rest().await, "");
    }
}

#[tokio::test]
async fn a_burst_shares_one_connection_to_an_http2_origin() {
    let origin = Upstream::start(Speaks::Http2 { streams: 100 }, describe).await;
    let node = origin.node(TO_HTTP2).await;
    for got in Crowd::of(50, |_| node.get("/a")).replies().await {
        assert_eq!(got.text(), "HTTP/2.0 shop.test /a");
    }
    assert_eq!(origin.connections(), 1);
}

#[tokio::test]
async fn streams_beyond_the_origins_limit_get_another_connection() {
    let origin = Upstream::start(Speaks::Http2 { streams: 2 }, async |_| {
        Response::new(Body::stream(http_body_util::StreamBody::new(futures_util::stream::pending::<io::Result<_>>())))
    })
    .await;
    let node = origin.node(TO_HTTP2).await;
    let mut open = Vec::new();
    for _ in 0..7 {
        open.push(node.get("/").open().await.unwrap());
    }
    assert_eq!(origin.connections(), 4);
}

#[tokio::test]
async fn a_reply_that_an_http2_origin_breaks_off_is_broken_off_and_not_stored() {
    let cut = Gate::closed();
    let gate = cut.clone();
    let origin = Upstream::start(Speaks::Http2 { streams: 100 }, move |_| {
        let ((feed, body), gate) = (pipe(), gate.clone());
        tokio::spawn(async move {
            feed.send(data("half")).unwrap();
            gate.passed().await;
            feed.send(Err(io::Error::other(h2::Error::from(h2::Reason::NO_ERROR)))).unwrap();
        });
        async { Response::new(body) }
    })
    .await;
    let node = origin.node("origin.protocol = 'http2'").await;
    let reply = Http2Client::to(&node).await.open(request("GET", "/"), Body::empty()).await;
    cut.open();
    assert!(in_time("the end", reply.into_body().collect()).await.is_err());
    assert!(!node.get("/").attempt().await.is_ok_and(|got| got.status == 200));
}

#[tokio::test]
async fn a_connection_has_at_most_256_streams_at_the_origin() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, UNCACHED).await;
    let client = Http2Client::to(&node).await;
    client.get("/settings-are-known").await;
    origin.hold();
    let crowd = futures_util::future::join_all((0..300).map(|_| client.get("/")));
    let (replies, ()) = tokio::join!(crowd, async {
        origin.reached(257).await;
        sleep_ms(200).await;
        assert_eq!(origin.count("/"), 256);
        origin.release();
    });
    assert!(replies.iter().all(|got| got.status == 200));
}

#[tokio::test]
async fn a_flood_of_resets_ends_its_connection_and_no_other() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "").await;
    let bystander = Http2Client::to(&node).await;
    let mut frames = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0".to_vec();
    for stream in (1u32..4000).step_by(2).map(u32::to_be_bytes) {
        // HEADERS for GET http://a/, then RST_STREAM with CANCEL.
        frames.extend([b"\0\0\x06\x01\x05", &stream[..], b"\x82\x86\x84\x01\x01a"].concat());
        frames.extend([b"\0\0\x04\x03\0", &stream[..], b"\0\0\0\x08"].concat());
    }
    assert!(raw_exchange(node.address, frames).await.len() < 100_000);
    assert_eq!(bystander.get("/b").await.text(), "v1");
    assert!(origin.count("/") <= 1);
}

#[tokio::test]
async fn a_client_that_keeps_its_window_shut_is_cut_off() {
    let (origin, node) = Puppet::behind(&format!("{UNCACHED}\nserver.stall_timeout = '1s'")).await;
    let mut shut = h2::client::Builder::new();
    shut.initial_window_size(0);
    let mut client = raw_client(&node, shut).await;
    let _stream = client.send_request(request("GET", "/").body(()).unwrap(), true).unwrap();
    let mut served = origin.called().await;
    served.send("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\ndata: 1\n\n").await;
    assert_eq!(served.rest().await, "");
    node.until(r#"seawall_rejected_total{cause="slow-reader"}"#, 1).await;
}

#[tokio::test]
async fn a_post_is_sent_again_only_when_the_origin_says_that_it_did_nothing_with_it() {
    let origin = Puppet(TcpListener::bind("127.0.0.1:0").await.unwrap());
    let node = Setup::new(TO_HTTP2).origin_url(format!("http://{}", origin.0.local_addr().unwrap())).start().await;
    let post = node.ask("POST", "/pay").body("body").spawn();
    let goaway_before_any_stream = &b"\0\0\x08\x07\0\0\0\0\0\0\0\0\0\0\0\0\0"[..];
    let stream_refused = b"\0\0\x04\x03\0\0\0\0\x01\0\0\0\x07";
    let internal_error = b"\0\0\x04\x03\0\0\0\0\x01\0\0\0\x02";
    let mut connections = Vec::new();
    for answer in [goaway_before_any_stream, stream_refused, internal_error] {
        let mut served = origin.accept().await;
        served.send(b"\0\0\0\x04\0\0\0\0\0").await;
        served.until("body").await;
        served.send(answer).await;
        connections.push(served);
    }
    assert_eq!((post.await.unwrap().status, node.metric("seawall_origin_calls_total").await), (502, 3.0));
}

async fn raw_client(node: &Node, builder: h2::client::Builder) -> h2::client::SendRequest<Bytes> {
    let (client, connection) = builder.handshake(TcpStream::connect(node.address).await.unwrap()).await.unwrap();
    tokio::spawn(connection);
    client.ready().await.unwrap()
}
