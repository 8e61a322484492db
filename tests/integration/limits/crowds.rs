//! Waiters, queued calls and slow uploads, in numbers.

use super::frames::*;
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
async fn past_ten_thousand_queued_calls_comes_a_503() {
    let toml = "server.idle_timeout = '10m'\nroute = [{ path = '/', enabled = false, timeout = '10m' }]";
    let pressed = Pressed::start(toml, |call| call.versioned()).await;
    let (node, origin) = (&pressed.node, &pressed.origin);
    origin.hold();
    let mut connections = Vec::new();
    for _ in 0..48 {
        let mut client = http2(node).await;
        client.send(streams(0..(512 + 10_000) / 48, GET_ROOT)).await;
        connections.push(client);
    }
    node.until("seawall_origin_queued", 10_000).await;
    origin.reached(1 + 512).await;
    let refused = node.get("/").await;
    assert!(refused.status == 503 && refused.header("cache-status").contains("queue-full"), "{refused:?}");
    pressed.assert_serves_hits().await;
    pressed.assert_grew_less_than(256);

    drop(connections);
    node.until("seawall_origin_queued", 0).await;
    origin.release();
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
async fn small_bodies_that_never_end_count_as_slow_uploads_too() {
    let toml = "server = { stall_timeout = '10m', idle_timeout = '10m' }";
    let pressed = Pressed::start(toml, |call| call.versioned()).await;
    let node = &pressed.node;
    let starts = (0..256).flat_map(|nth| frame(DATA, 0, nth, &[0; 200]));
    let half_sent: Vec<_> = streams(0..256, POST_SMALL).into_iter().chain(starts).collect();
    let mut uploads = Vec::new();
    for _ in 0..18 {
        let mut client = http2(node).await;
        client.send(&half_sent).await;
        uploads.push(client);
    }
    node.until(r#"seawall_origin_errors_total{cause="too-many-slow-uploads"}"#, 18 * 256 - 4096).await;
    pressed.assert_serves_others().await;
    eventually("a quick upload is served", async || node.ask("PUT", "/quick").body("x").await.status == 200).await;
    pressed.assert_grew_less_than(192);
    assert_eq!(pressed.origin.count("/"), 0);
}

const CHUNKED: &str = "transfer-encoding: chunked\r\n";
