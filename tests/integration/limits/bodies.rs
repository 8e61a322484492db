//! Bodies in flight, bodies too large to keep, and bodies that unpack to far more than they weigh.

use futures_util::future::join_all;
use seawall::fill::compress;
use seawall::key::Coding;

use super::*;
use crate::transport::peers::Http2Client;

#[tokio::test]
async fn fills_past_their_budget_arrive_whole_unstored_and_give_it_back() {
    let end = Gate::closed();
    let held = end.clone();
    let pressed = Pressed::start("memory.size = '64MiB'", move |_| long_reply(6, &held)).await;
    let node = &pressed.node;
    // 384 MiB are under way at once, many times the budget.
    let downloads = join_all((0..64).map(async |nth| {
        let mut download = node.get(&format!("/{nth}")).open().await.unwrap();
        assert_eq!(read(&mut download, 6 * MIB).await.unwrap(), 6 * MIB);
        download
    }))
    .await;
    pressed.assert_serves_others().await;
    end.open();
    for download in downloads {
        assert_eq!(download.finish().await.unwrap().body.len(), 0);
    }
    pressed.assert_grew_less_than(256);
    eventually("a large reply is stored again", async || node.get("/later").await.cache() == "HIT").await;
}

#[tokio::test]
async fn a_reply_with_no_room_says_that_it_is_not_stored() {
    let end = Gate::closed();
    let held = end.clone();
    let origin = Origin::answering(move |call| match call.path() {
        "/slow" => long_reply(6, &held),
        _ => Reply::ok(vec![7; 5 * MIB]),
    })
    .await;
    let node = Node::start(&origin, "memory.size = '64MiB'").await;
    let mut slow = node.get("/slow").open().await.unwrap();
    assert_eq!(read(&mut slow, 6 * MIB).await.unwrap(), 6 * MIB);
    for _ in 0..2 {
        let got = node.get("/other").await;
        assert_eq!(got.header("cache-status"), "Seawall; fwd=uri-miss; detail=no-room");
        assert!(got.body == vec![7; 5 * MIB]);
    }
    end.open();
    slow.finish().await.unwrap();
    eventually("there is room", async || node.get("/other").await.header("cache-status").ends_with("stored")).await;
    assert_eq!(node.get("/other").await.cache(), "HIT");
}

#[tokio::test]
async fn a_client_that_reads_nothing_of_an_oversize_reply_is_cut_off_for_those_who_share_it() {
    // On another worker, a busy machine could wake the waiter after the start of the body is gone.
    let pressed = Pressed::start("server.workers = 1", |_| long_reply(256, &open_gate())).await;
    let (node, origin) = (&pressed.node, &pressed.origin);
    origin.hold();
    let mut idle = Wire::asking(node, "GET /large", "").await;
    origin.reached(2).await;
    let keen = tokio::spawn(node.get("/large").open());
    node.until("seawall_waiters", 1).await;
    origin.release();
    let mut keen = keen.await.unwrap().unwrap();
    pressed.assert_serves_others().await;
    assert_eq!(read(&mut keen, usize::MAX).await.unwrap(), 256 * MIB);
    let got = idle.rest().await;
    assert!(got.len() < 64 * MIB && !got.ends_with("\r\n0\r\n\r\n"), "it got {} bytes, or an end", got.len());
    pressed.assert_grew_less_than(64);
}

#[tokio::test]
async fn a_reply_that_unpacks_past_max_object_size_is_fetched_plain_instead() {
    let gibibyte = Bytes::from(compress(&vec![0; MIB], Coding::Gzip).unwrap().repeat(1024));
    let packed = gibibyte.clone();
    let pressed = Pressed::start("", move |call| match &*call.header("accept-encoding") {
        "gzip" => Reply::ok(packed.clone()).header("content-encoding", "gzip"),
        _ => Reply::ok("plain"),
    })
    .await;
    let with_gzip = || pressed.node.get("/packed").header("accept-encoding", "gzip");
    with_gzip().await;
    let crowd = Crowd::of(50, |_| pressed.node.get("/packed"));
    pressed.assert_serves_others().await;
    assert!(crowd.replies().await.iter().all(|got| got.text() == "plain"));
    let got = with_gzip().await;
    assert!(got.cache() == "HIT" && got.body == gibibyte);
    pressed.assert_grew_less_than(96);
}

#[tokio::test]
async fn idle_http2_clients_keep_no_part_of_the_replies_that_they_had() {
    let body = Bytes::from(vec![b'7'; 30_000]);
    let script = move |call: Call| Reply::ok(body.clone()).cache_control("no-store").header("x-id", call.path());
    let pressed = Pressed::start("", script).await;
    let mut idle = Vec::new();
    for _ in 0..40 {
        let client = Http2Client::to(&pressed.node).await;
        for nth in 0..60 {
            assert_eq!(client.get(&format!("/{nth}")).await.body.len(), 30_000);
        }
        idle.push(client);
    }
    pressed.assert_grew_less_than(32);
}

/// Counts bytes up to `enough` or the body's end, without keeping them.
async fn read(download: &mut Download, enough: usize) -> anyhow::Result<usize> {
    let mut length = 0;
    while length < enough
        && let Some(chunk) = download.chunk().await?
    {
        length += chunk.len();
    }
    Ok(length)
}
