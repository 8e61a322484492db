//! Bodies arrive whole and unchanged, or visibly broken.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

#[tokio::test]
async fn any_bytes_come_back_identical_from_memory_and_from_redis() {
    const SIZES: [usize; 7] = [0, 1, 255, 4096, 65_536, 70_001, 1 << 20];
    let origin = Origin::answering(|call| {
        let body = random_bytes(row(&call) as u64, SIZES[row(&call)]);
        let reply = Reply::status(200)
            .headers(&[("link", "<a>"), ("link", "<b>"), ("x-empty", "")])
            .header("x-name", b"caf\xe9");
        if call.path().ends_with("whole") {
            return reply.body(body);
        }
        reply.streamed(|feed| async move {
            for chunk in body.chunks(9000) {
                feed.send(chunk.to_vec()).await;
            }
        })
    })
    .await;
    let redis = Redis::start().await;
    let [a, b] = fleet_of(&origin, redis.url(), "").await;
    for (row, size) in SIZES.into_iter().enumerate() {
        for target in [format!("/{row}/whole"), format!("/{row}/chunked")] {
            let miss = a.get(&target).await;
            in_redis(&redis, origin.total()).await;
            for (got, outcome) in [(miss, "MISS"), (a.get(&target).await, "HIT"), (b.get(&target).await, "HIT")] {
                assert!(
                    got.cache() == outcome && got.body == random_bytes(row as u64, size),
                    "{target}: {:?}",
                    got.headers
                );
                assert_eq!(got.headers.get_all("link").iter().collect::<Vec<_>>(), ["<a>", "<b>"]);
                assert_eq!((got.headers["x-name"].as_bytes(), got.headers["x-empty"].len()), (&b"caf\xe9"[..], 0));
                assert!(!got.headers.contains_key("content-type"), "nothing is added");
            }
        }
    }
}

#[tokio::test]
async fn a_reply_that_ends_early_breaks_every_transfer_and_is_not_stored() {
    let cut = Gate::closed();
    let gate = cut.clone();
    let origin = Origin::answering(move |call| {
        let gate = gate.clone();
        let reply = match (call.nth, call.path()) {
            (1, "/length") => Reply::status(200).header("content-length", "100"),
            (1, _) => Reply::status(200),
            _ => return Reply::ok("whole"),
        };
        reply.streamed(|feed| async move {
            feed.send("part").await;
            gate.passed().await;
            feed.cut().await;
        })
    })
    .await;
    let redis = Redis::start().await;
    let [a, b] = fleet_of(&origin, redis.url(), "").await;
    for target in ["/chunked", "/length"] {
        cut.close();
        let mut downloads = Vec::new();
        for _ in 0..3 {
            let mut download = a.get(target).open().await.unwrap();
            assert_eq!(download.chunk().await.unwrap().unwrap(), "part");
            downloads.push(download);
        }
        cut.open();
        for download in downloads {
            assert!(download.finish().await.is_err(), "{target}");
        }
        eventually("the other node gets it whole", async || b.get(target).await.text() == "whole").await;
        assert_eq!(a.get(target).await.text(), "whole");
    }
}

#[tokio::test]
async fn waiters_get_bytes_as_they_arrive_even_if_they_join_late() {
    let (origin, rest) = halting_origin(4, 4).await;
    let node = Node::start(&origin, "").await;
    let mut downloads = Vec::new();
    for _ in 0..4 {
        let mut download = node.get("/a").open().await.unwrap();
        assert_eq!(download.chunk().await.unwrap().unwrap(), "aaaa");
        downloads.push(download);
    }
    rest.open();
    for download in downloads {
        assert_eq!(download.finish().await.unwrap().text(), "bbbb");
    }
    assert_eq!(node.get("/a").await.seen(), ("HIT", "aaaabbbb"));
    assert_eq!(origin.total(), 1);
}

#[tokio::test]
async fn a_fetch_outlives_the_client_that_began_it() {
    let (origin, rest) = halting_origin(4, 4).await;
    let node = Node::start(&origin, "").await;
    origin.hold();
    let before_the_head = node.get("/a").spawn();
    origin.reached(1).await;
    let waiters = Crowd::of(5, |_| node.get("/a"));
    waiting(&node, 5).await;
    before_the_head.abort();
    node.until("seawall_connections", 5).await;
    origin.release();
    drop(node.get("/alone").open().await.unwrap());
    node.until("seawall_connections", 5).await;
    rest.open();
    assert!(waiters.replies().await.iter().all(|got| got.text() == "aaaabbbb"));
    assert_eq!(node.get("/alone").await.text(), "aaaabbbb");
    assert_eq!(origin.total(), 2);
}

#[tokio::test]
async fn a_client_that_stops_reading_holds_nobody_back() {
    // Far more than the sockets between the node and that client can hold.
    const SIZE: usize = 24 << 20;
    let (origin, rest) = halting_origin(4, SIZE).await;
    let node = Node::start(&origin, "cache.max_object_size = '32MiB'").await;
    let stalled = node.get("/a").open().await.unwrap();
    let waiter = node.get("/a").open().await.unwrap();
    rest.open();
    assert_eq!(waiter.finish().await.unwrap().body.len(), 4 + SIZE);
    assert_eq!(stalled.finish().await.unwrap().body.len(), 4 + SIZE);
    assert_eq!(origin.total(), 1);
}

#[tokio::test]
async fn an_oversize_reply_reaches_every_waiter_whole_and_is_not_stored() {
    let origin = Origin::answering(|call| {
        let body = random_bytes(1, 600_000);
        if call.path() == "/length" {
            return Reply::ok(body);
        }
        Reply::status(200).streamed(|feed| async move {
            for chunk in body.chunks(10_000) {
                feed.send(chunk.to_vec()).await;
            }
        })
    })
    .await;
    let node = Node::start(&origin, "cache.max_object_size = '64KiB'").await;
    for target in ["/length", "/chunked"] {
        let mut replies = stampede(&node, &origin, 5, |_| node.get(target)).await;
        let calls = origin.total();
        replies.push(node.get(target).await);
        assert_eq!(origin.total(), calls + 1, "{target}");
        assert!(replies.iter().all(|got| got.body == random_bytes(1, 600_000)), "{target}");
    }
}

#[tokio::test]
async fn an_oversize_reply_is_read_no_faster_than_the_client_reads_it() {
    const MEBIBYTES: usize = 128;
    let sent = Arc::new(AtomicUsize::new(0));
    let counter = sent.clone();
    let origin = Origin::answering(move |_| {
        let sent = counter.clone();
        Reply::status(200).streamed(|feed| async move {
            while sent.fetch_add(1, Ordering::Relaxed) < MEBIBYTES && feed.send(vec![0; 1 << 20]).await {}
        })
    })
    .await;
    let node = Node::start(&origin, "cache.max_object_size = '1MiB'").await;
    let mut download = node.get("/big").open().await.unwrap();
    eventually("the origin can send no more", async || {
        let before = sent.load(Ordering::Relaxed);
        sleep_ms(300).await;
        sent.load(Ordering::Relaxed) == before
    })
    .await;
    assert!(sent.load(Ordering::Relaxed) < MEBIBYTES / 2, "{sent:?} MiB were read for a client that reads nothing");
    let mut received = 0;
    while let Some(chunk) = download.chunk().await.unwrap() {
        received += chunk.len();
    }
    assert_eq!(received, MEBIBYTES << 20);
}

/// Sends `first` bytes of `a`, and then, once the gate is open, `second` bytes of `b`.
async fn halting_origin(first: usize, second: usize) -> (Origin, Gate) {
    let rest = Gate::closed();
    let gate = rest.clone();
    let origin = Origin::answering(move |_| {
        let gate = gate.clone();
        Reply::status(200).streamed(|feed| async move {
            feed.send(vec![b'a'; first]).await;
            gate.passed().await;
            feed.send(vec![b'b'; second]).await;
        })
    });
    (origin.await, rest)
}
