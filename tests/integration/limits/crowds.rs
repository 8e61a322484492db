//! Waiters, slow uploads and broken HTTP/2 streams, in numbers.

use tokio::io::AsyncReadExt;

use super::*;

#[tokio::test]
async fn past_fifty_thousand_waiters_comes_a_503() {
    let toml = "server = { workers = 1, idle_timeout = '10m' }\norigin.timeout = '10m'";
    let pressed = Pressed::start(toml, |call| call.versioned()).await;
    let (node, origin) = (&pressed.node, &pressed.origin);
    origin.hold();
    let mut leader = Wire::to(node.address).await;
    leader.send("GET / HTTP/1.1\r\nhost: a\r\n\r\n").await;
    origin.reached(2).await;
    let mut connections = Vec::new();
    while connections.len() < 200 {
        let mut client = http2(node).await;
        client.send(streams(0..250, GET_ROOT)).await;
        connections.push(client);
        if connections.len() % 20 == 0 {
            node.until("seawall_waiters", connections.len() * 250).await;
        }
    }
    let refused = node.get("/").header("host", "a").await;
    assert!(refused.status == 503 && refused.header("cache-status").contains("too-many-waiters"), "{refused:?}");
    pressed.assert_serves_hits().await;
    pressed.assert_grew_less_than(384);

    drop(connections);
    node.until("seawall_waiters", 0).await;
    origin.release();
    assert_eq!((leader.status().await, origin.count("/")), (200, 1));
    pressed.assert_serves_others().await;
}

#[tokio::test]
async fn slow_uploads_past_4096_get_a_503_while_misses_and_quick_uploads_are_served() {
    let toml = "server = { stall_timeout = '10m', idle_timeout = '10m' }
        origin = { max_concurrency = 256, timeout = '10m' }";
    let pressed = Pressed::start(toml, |call| call.versioned()).await;
    let node = &pressed.node;
    let mut uploads = Vec::new();
    let mut add_uploads = async || {
        let mut client = http2(node).await;
        client.send(streams(0..256, POST_ROOT)).await;
        uploads.push(client);
    };
    for batch in 1..=16 {
        add_uploads().await;
        node.until("seawall_origin_calls_total", 1 + batch * 256).await;
    }
    node.until("seawall_origin_in_flight", 0).await;
    assert_eq!(node.metric("seawall_origin_errors_total").await, 0.0);

    add_uploads().await;
    add_uploads().await;
    pressed.assert_serves_others().await;
    node.until(r#"seawall_origin_errors_total{cause="too-many-slow-uploads"}"#, 512).await;
    let mut slow = Wire::asking(node, "PUT /slow", CHUNKED).await;
    slow.send("4\r\nhalf\r\n").await;
    let refusal = slow.head().await;
    assert!(refusal.starts_with("HTTP/1.1 503") && refusal.contains("too-many-slow-uploads"), "{refusal}");
    assert!(refusal.contains("retry-after: 1"), "{refusal}");
    // On a busy machine, any upload may be slow.
    eventually("a quick upload is served", async || {
        let mut quick = Wire::to(node.address).await;
        quick.send(format!("PUT /quick HTTP/1.1\r\nhost: a\r\n{CHUNKED}\r\n5\r\nwhole\r\n0\r\n\r\n")).await;
        quick.status().await == 200
    })
    .await;
    node.until("seawall_origin_in_flight", 0).await;
    pressed.assert_grew_less_than(384);

    drop(uploads);
    node.until(r#"seawall_origin_errors_total{cause="upload-failed"}"#, 4096).await;
    let mut slow = Wire::asking(node, "PUT /later", CHUNKED).await;
    sleep_ms(300).await;
    slow.send("0\r\n\r\n").await;
    assert_eq!(slow.status().await, 200);
    assert_eq!(["/", "/slow"].map(|target| pressed.origin.count(target)), [0, 0], "half an upload looked whole");
}

#[tokio::test]
async fn a_connection_is_closed_after_1024_broken_streams_and_not_before() {
    let pressed = Pressed::start("", |call| call.versioned()).await;
    let mut client = http2(&pressed.node).await;
    for nth in 0..1024 {
        client.send(streams(nth..nth + 1, GET_WITHOUT_PATH)).await;
        assert_eq!(next_refusal(&mut client).await, RST_STREAM, "stream {nth}");
    }
    client.send(streams(1024..1025, GET_WITHOUT_PATH)).await;
    assert_eq!(next_refusal(&mut client).await, GOAWAY);
    client.rest().await;
    assert_eq!(pressed.origin.total(), 1);
    pressed.assert_serves_others().await;
    pressed.assert_grew_less_than(32);
}

/// Raw frames: a real client would cost the test more than the node, and would not send broken ones.
async fn http2(node: &Node) -> Wire {
    let mut client = Wire::to(node.address).await;
    client.send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0").await;
    client
}

/// An upload is begun and never continued.
fn streams(numbers: std::ops::Range<u32>, head: &[u8]) -> Vec<u8> {
    let flags = if head == POST_ROOT { END_HEADERS } else { END_HEADERS | END_STREAM };
    numbers
        .flat_map(|nth| [&[0, 0, head.len() as u8, HEADERS, flags], &(2 * nth + 1).to_be_bytes()[..], head].concat())
        .collect()
}

async fn next_refusal(client: &mut Wire) -> u8 {
    loop {
        let mut head = [0; 9];
        in_time("a frame", client.0.read_exact(&mut head)).await.unwrap();
        client.0.read_exact(&mut vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize]).await.unwrap();
        if [RST_STREAM, GOAWAY].contains(&head[3]) {
            return head[3];
        }
    }
}

/// `GET http://a/`, in HPACK.
const GET_ROOT: &[u8] = b"\x82\x86\x84\x01\x01a";
const GET_WITHOUT_PATH: &[u8] = b"\x82\x86\x01\x01a";
const POST_ROOT: &[u8] = b"\x83\x86\x84\x01\x01a";
const CHUNKED: &str = "transfer-encoding: chunked\r\n";
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const GOAWAY: u8 = 7;
