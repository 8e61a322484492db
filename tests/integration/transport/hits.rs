//! A hit's head is written in several ways, by protocol and by how busy its key is. Clients cannot tell.

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpSocket;

use super::peers::Http2Client;
use super::wire::Wire;
use crate::support::*;

#[tokio::test]
async fn a_hit_has_the_same_headers_on_every_protocol_however_busy_its_key() {
    let origin = Origin::answering(|_| {
        let reply = Reply::ok("body").cache_control("max-age=3600").header("link", "<a>").header("link", "<b>");
        reply.header("x-cache", "theirs").header("cache-status", "Upstream; hit").header("x-empty", "")
    })
    .await;
    let node = Node::start(&origin, "").await;
    let (first, http2) = (node.get("/").await, Http2Client::to(&node).await);
    for _ in 0..40 {
        for got in [node.get("/").await, http2.get("/").await] {
            let lines = |name| got.headers.get_all(name).iter().map(|line| line.to_str().unwrap()).collect::<Vec<_>>();
            assert_eq!((got.status, got.text(), got.headers.len()), (200, "body", first.headers.len()));
            assert_eq!(lines("date"), [first.header("date")]);
            assert_eq!([lines("x-cache"), lines("x-empty"), lines("content-length")], [["HIT"], [""], ["4"]]);
            assert_eq!(lines("link"), ["<a>", "<b>"]);
            assert!(matches!(lines("cache-status")[..], ["Upstream; hit", ours] if ours.starts_with("Seawall; hit")));
        }
    }
}

#[tokio::test]
async fn pipelined_hits_among_other_requests_reach_a_slow_reader_whole_and_in_order() {
    // Bodies that look like replies, and heads that no write takes at once.
    let body = |size: usize| "HTTP/1.1 200 OK\r\n".repeat(size);
    let origin = Origin::answering(move |call| {
        let size = call.path().rsplit('/').next().unwrap().parse().unwrap();
        let reply = Reply::ok(body(size)).cache_control("max-age=3600").header("x-path", call.path());
        reply.header("x-padding", "p".repeat(size * 20))
    })
    .await;
    let node = Node::start(&origin, "").await;
    let mut dice = fastrand::Rng::with_seed(1);
    let asked: Vec<_> = (0..600)
        .map(|_| (dice.choice(["GET", "GET", "GET", "HEAD", "POST"]).unwrap(), dice.choice([0, 1, 50, 2000]).unwrap()))
        .map(|(method, size)| (method, format!("/{}/{size}", if method == "POST" { "write" } else { "read" }), size))
        .collect();

    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(32 << 10).unwrap();
    let mut client = Wire(BufReader::new(socket.connect(node.address).await.unwrap()));
    let requests = asked.iter().map(|(method, path, _)| {
        let rest = if *method == "POST" { "content-length: 2\r\n\r\nhi" } else { "\r\n" };
        format!("{method} {path} HTTP/1.1\r\nhost: {SITE}\r\n{rest}")
    });
    client.0.write_all(requests.collect::<String>().as_bytes()).await.unwrap();
    for (method, path, size) in &asked {
        let head = client.head().await;
        assert!(
            head.starts_with("HTTP/1.1 200 OK\r\n") && head.contains(&format!("x-path: {path}\r\n")),
            "{head:.300}"
        );
        assert_eq!(["x-path", "date: ", "x-cache"].map(|name| head.matches(name).count()), [1; 3]);
        let expected = if *method == "HEAD" { String::new() } else { body(*size) };
        let mut got = vec![0; expected.len()];
        in_time("a body", client.0.read_exact(&mut got)).await.unwrap();
        assert!(got == expected.as_bytes(), "the body of {method} {path}");
    }
    assert_eq!(origin.count("/read/2000"), 1);
}
