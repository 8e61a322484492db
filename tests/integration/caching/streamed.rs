//! Requests that cannot take a reply's bytes just as they arrive.

use seawall::key::Coding;

use crate::support::*;

#[tokio::test]
async fn a_range_and_a_decoded_body_wait_for_the_end_of_the_shared_fetch() {
    let packed = seawall::fill::compress(b"0123456789", Coding::Gzip).unwrap();
    let (end, whole) = (Gate::closed(), packed.clone());
    let held = end.clone();
    let origin = Origin::answering(move |_| in_two_parts(&whole, &held).header("content-encoding", "gzip")).await;
    let node = Node::start(&origin, "").await;
    origin.hold();
    let leader = tokio::spawn(node.get("/a").header("accept-encoding", "gzip").open());
    origin.reached(1).await;
    let (plain, part) = (node.get("/a").spawn(), node.get("/a").header("range", "bytes=7-8").spawn());
    node.until("seawall_waiters", 2).await;
    origin.release();
    let leader = leader.await.unwrap().unwrap();
    node.until("seawall_waiters", 0).await;
    end.open();
    let (plain, part) = (plain.await.unwrap(), part.await.unwrap());
    assert_eq!(leader.finish().await.unwrap().body, packed);
    assert_eq!((plain.text(), part.status, part.text(), origin.total()), ("0123456789", 206, "78", 1));
}

#[tokio::test]
async fn an_oversize_reply_that_breaks_off_does_not_look_whole() {
    let end = Gate::closed();
    let held = end.clone();
    let origin = Origin::answering(move |_| {
        let held = held.clone();
        Reply::status(200).streamed(async move |feed| {
            feed.send(vec![0; 2000]).await;
            held.passed().await;
            feed.cut().await;
        })
    })
    .await;
    let node = Node::start(&origin, "cache.max_object_size = '1KiB'").await;
    let (mut download, mut length) = (node.get("/a").open().await.unwrap(), 0);
    while length < 2000 {
        length += download.chunk().await.unwrap().unwrap().len();
    }
    end.open();
    assert!(download.finish().await.is_err());
}

#[tokio::test]
async fn each_waiter_for_a_no_cache_reply_has_it_confirmed() {
    let origin = Origin::answering(|call| match &*call.header("if-none-match") {
        "" => Reply::ok("page").cache_control("no-cache").header("etag", "\"1\""),
        _ => Reply::status(304),
    })
    .await;
    let node = Node::start(&origin, "").await;
    origin.hold();
    let crowd = Crowd::of(5, |_| node.get("/a"));
    node.until("seawall_waiters", 4).await;
    origin.release();
    assert!(crowd.replies().await.iter().all(|got| got.text() == "page"));
    assert_eq!(origin.total(), 5);
}

fn in_two_parts(body: &[u8], end: &Gate) -> Reply {
    let (first, rest, end) = (body[..5].to_vec(), body[5..].to_vec(), end.clone());
    Reply::status(200).streamed(async move |feed| {
        feed.send(first).await;
        end.passed().await;
        feed.send(rest).await;
    })
}
