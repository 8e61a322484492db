//! Replies that are long, endless or two-way pass as they come.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::tungstenite::Message;

use super::UNCACHED;
use super::wire::{Puppet, Wire};
use crate::support::*;

/// Every time-out that could cut a silent stream is a second or less, and one call fills the cap.
const IMPATIENT: &str = "origin = { timeout = '1s', max_concurrency = 1 }
    server = { idle_timeout = '1s', head_timeout = '1s', stall_timeout = '1s' }";
const LONGER_THAN_THOSE: u64 = 3500;

#[tokio::test]
async fn an_event_stream_passes_at_once_and_neither_times_out_nor_holds_a_place() {
    let (origin, node) = Puppet::behind(IMPATIENT).await;
    let mut streams = Vec::new();
    for _ in 0..2 {
        let mut client = Wire::asking(&node, "GET /events", "").await;
        let mut served = origin.called().await;
        served.send("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\ndata: 1\n\n").await;
        client.until("data: 1\n\n").await;
        streams.push((client, served));
    }
    sleep_ms(LONGER_THAN_THOSE).await;
    for (mut client, mut served) in streams {
        served.send("data: 2\n\n").await;
        client.until("data: 2\n\n").await;
        drop(client);
        assert_eq!(served.rest().await, "");
    }
}

#[tokio::test]
async fn a_websocket_passes_both_ways_and_neither_times_out_nor_holds_a_place() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let node = Setup::new(IMPATIENT).origin_url(format!("http://{}", listener.local_addr().unwrap())).start().await;
    tokio::spawn(async move {
        loop {
            let (out, from) =
                tokio_tungstenite::accept_async(listener.accept().await.unwrap().0).await.unwrap().split();
            tokio::spawn(from.forward(out));
        }
    });
    let mut sockets = Vec::new();
    for _ in 0..2 {
        let socket = TcpStream::connect(node.address).await.unwrap();
        sockets.push(in_time("a 101", tokio_tungstenite::client_async("ws://shop.test/chat", socket)).await.unwrap().0);
    }
    sleep_ms(LONGER_THAN_THOSE).await;
    for mut socket in sockets {
        for message in [Message::text("hello"), Message::binary(vec![7; 300_000])] {
            socket.send(message.clone()).await.unwrap();
            assert_eq!(in_time("the echo", socket.next()).await.unwrap().unwrap(), message);
        }
    }
    node.until("seawall_connections", 0).await;
}

#[tokio::test]
async fn a_tunnel_keeps_the_bytes_that_came_with_either_head_and_passes_a_half_close() {
    let (origin, node) = Puppet::behind("").await;
    let mut client = Wire::to(node.address).await;
    client.send("GET / HTTP/1.1\r\nhost: a\r\nconnection: upgrade\r\nupgrade: chat\r\n\r\nearly").await;
    let mut served = origin.called().await;
    served.send("HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: chat\r\n\r\nwelcome").await;
    assert_eq!(client.status().await, 101);
    client.0.shutdown().await.unwrap();
    assert_eq!(served.rest().await, "early");
    served.send(" and bye").await;
    drop(served);
    assert_eq!(client.rest().await, "welcome and bye");
}

#[tokio::test]
async fn a_refused_upgrade_opens_no_tunnel() {
    let origin = Origin::answering(|_| Reply::status(403)).await;
    let node = Node::start(&origin, "").await;
    let mut client = Wire::asking(&node, "GET /", "connection: upgrade\r\nupgrade: websocket\r\n").await;
    assert_eq!(client.status().await, 403);
    client.send("GET / HTTP/1.1\r\n\r\n").await;
    assert_eq!((client.status().await, origin.total()), (400, 1));
}

#[tokio::test]
async fn a_long_poll_is_outside_the_time_out_and_the_cap() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, &format!("{IMPATIENT}\n[[route]]\npath = '/poll'\nlong_poll = true")).await;
    origin.hold();
    let polls = Crowd::of(3, |_| node.get("/poll"));
    origin.reached(3).await;
    sleep_ms(LONGER_THAN_THOSE).await;
    origin.release();
    assert!(polls.replies().await.iter().all(|got| got.status == 200));
}

#[tokio::test]
async fn http1_trailers_pass_both_ways() {
    let (origin, node) = Puppet::behind(UNCACHED).await;
    let mut client =
        Wire::asking(&node, "POST /", "te: trailers\r\ntrailer: sum\r\ntransfer-encoding: chunked\r\n").await;
    client.send("1\r\na\r\n0\r\nsum: 1\r\n\r\n").await;
    let mut served = origin.accept().await;
    assert!(served.until("0\r\nsum: 1\r\n\r\n").await.contains("te: trailers"));
    served
        .send("HTTP/1.1 200 OK\r\ntrailer: sum\r\ntransfer-encoding: chunked\r\n\r\n1\r\nb\r\n0\r\nsum: 2\r\n\r\n")
        .await;
    client.until("b\r\n0\r\nsum: 2\r\n\r\n").await;
}

#[tokio::test]
async fn a_client_that_does_not_read_holds_the_origin_back() {
    let sent = Arc::new(AtomicUsize::new(0));
    let counted = sent.clone();
    let origin = Origin::answering(move |_| {
        let sent = counted.clone();
        Reply::status(200).streamed(|feed| async move {
            let mebibyte = Bytes::from(vec![0; MIB]);
            while sent.fetch_add(1, SeqCst) < 500 && feed.send(mebibyte.clone()).await {}
        })
    })
    .await;
    let node = Node::start(&origin, UNCACHED).await;
    let mut client = Wire::asking(&node, "GET /", "connection: close\r\n").await;
    client.head().await;
    sleep_ms(1500).await;
    assert!(sent.load(SeqCst) < 150, "{sent:?} MiB left the origin");
    assert!(count_to_end(&mut client, usize::MAX).await > 500 * MIB);
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
async fn a_4_gb_reply_and_a_1_gb_upload_pass_in_bounded_memory() {
    const REPLY: usize = 4097 * MIB;
    const UPLOAD: usize = 1024 * MIB;
    let (origin, node) = Puppet::behind("").await;
    let before = node.peak_memory();

    let mut client = Wire::asking(&node, "GET /big", "").await;
    let mut served = origin.called().await;
    served.send(format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {REPLY}\r\n\r\n")).await;
    assert_eq!(client.status().await, 200);
    assert_eq!(tokio::join!(pour(&mut served, REPLY), count_to_end(&mut client, REPLY)).1, REPLY);

    client.ask("PUT /big", &format!("content-length: {UPLOAD}\r\n")).await;
    let receive = async {
        let mut served = origin.called().await;
        assert_eq!(count_to_end(&mut served, UPLOAD).await, UPLOAD);
        served.answer("").await;
    };
    tokio::join!(pour(&mut client, UPLOAD), receive);
    assert_eq!(client.status().await, 200);
    let grown = node.peak_memory() - before;
    assert!(grown < 64 * MIB, "grew by {grown} bytes");
}

async fn pour(wire: &mut Wire, length: usize) {
    let mebibyte = vec![b'x'; MIB];
    for _ in 0..length / MIB {
        wire.send(&mebibyte).await;
    }
}

async fn count_to_end(wire: &mut Wire, length: usize) -> usize {
    let (mut buffer, mut count) = (vec![0; MIB], 0);
    while count < length
        && let read @ 1.. = in_time("more bytes", wire.0.read(&mut buffer)).await.unwrap()
    {
        count += read;
    }
    count
}

const MIB: usize = 1024 * 1024;
