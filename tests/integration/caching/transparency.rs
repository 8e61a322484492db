//! What real clients and frameworks do, and would notice if a cache did it differently.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::*;

#[tokio::test]
async fn a_write_that_answers_before_it_is_done_purges_again_at_its_end() {
    let (done, version) = (Gate::closed(), Arc::new(AtomicUsize::new(1)));
    let gate = done.clone();
    let origin = Origin::answering(move |call| {
        let (gate, version) = (gate.clone(), version.clone());
        if call.method == "GET" {
            return Reply::ok(format!("v{}", version.load(SeqCst)));
        }
        Reply::status(200).streamed(async move |feed| {
            feed.send(" ").await;
            gate.passed().await;
            version.fetch_add(1, SeqCst);
            feed.send("copied").await;
        })
    })
    .await;
    let node = Node::start(&origin, "").await;
    let write = node.ask("PUT", "/a").open().await.unwrap();
    assert_eq!(node.get("/a").await.text(), "v1");
    done.open();
    assert_eq!(write.finish().await.unwrap().text(), " copied");
    assert_eq!(node.get("/a").await.text(), "v2");

    done.close();
    let abandoned = node.ask("PUT", "/a").open().await.unwrap();
    assert_eq!(node.get("/a").await.seen(), ("MISS", "v2"));
    drop(abandoned);
    eventually("the copy is in doubt", async || node.get("/a").await.cache() == "STALE").await;
}

#[tokio::test]
async fn a_date_from_before_a_write_does_not_confirm_the_old_copy() {
    const SECOND: &str = "Mon, 04 Jan 2021 00:00:00 GMT";
    let origin = Origin::answering(|call| call.versioned().header("date", SECOND)).await;
    let node = Node::start(&origin, "").await;
    node.get("/a").await;
    node.ask("PUT", "/a").await;
    assert_eq!(node.get("/a").header("if-modified-since", SECOND).await.text(), "v2");
}

#[tokio::test]
async fn subscribers_do_not_wait_for_each_others_first_event() {
    let origin = Origin::answering(|_| Reply::ok("data: 1\n\n").header("content-type", "text/event-stream")).await;
    let node = Node::start(&origin, "").await;
    origin.hold();
    let crowd = Crowd::of(3, |_| node.get("/events").header("accept", "text/event-stream"));
    origin.reached(3).await;
    origin.release();
    assert!(crowd.replies().await.iter().all(|got| got.seen() == ("PASS", "data: 1\n\n")));
}

#[tokio::test]
async fn a_resumable_upload_learns_its_offset() {
    let origin = Origin::answering(|call| match call.method.as_str() {
        "HEAD" => Reply::status(200).header("upload-offset", "70").cache_control("no-store"),
        _ => Reply::ok("the file so far"),
    })
    .await;
    let node = Node::start(&origin, "").await;
    assert_eq!(node.ask("HEAD", "/files/1").header("tus-resumable", "1.0.0").await.header("upload-offset"), "70");
}

#[tokio::test]
async fn a_range_keeps_the_headers_that_hold_for_it_and_no_others() {
    const HEADERS: Headers =
        &[("access-control-allow-origin", "*"), ("content-md5", "of-all"), ("cache-control", "max-age=60")];
    let origin = Origin::answering(|_| Reply::ok("0123456789").headers(HEADERS)).await;
    let node = Node::start(&origin, "").await;
    for (range, status, kept) in [("bytes=0-1", 206, ["*", "", "max-age=60"]), ("bytes=10-", 416, ["*", "", ""])] {
        let got = node.get("/a").header("range", range).await;
        assert_eq!(got.status, status);
        assert_eq!(HEADERS.iter().map(|(name, _)| got.header(name)).collect::<Vec<_>>(), kept);
    }
}

#[tokio::test]
async fn a_session_cookie_is_not_taken_for_an_analytics_one() {
    let origin = Origin::answering(|call| Reply::ok(call.header("cookie"))).await;
    let node = Node::start(&origin, "").await;
    assert_eq!(node.get("/a").header("cookie", "_hjem_session=1").await.seen(), ("PASS", "_hjem_session=1"));
    assert_eq!(node.get("/a").header("cookie", "_hjSession_7=1").await.seen(), ("MISS", ""));
}

#[tokio::test]
async fn a_fully_qualified_host_has_the_same_route_and_the_same_purges() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "route = [{ host = 'shop.test', path = '/live-stock', enabled = false }]").await;
    let get = |target| node.get(target).header("host", "shop.test.");
    assert_eq!(get("/live-stock").await.cache(), "PASS");
    get("/a").await;
    node.ask("PUT", "/a").await;
    assert_eq!(get("/a").await.text(), "v2");
}

#[tokio::test]
async fn a_signed_request_keeps_the_spelling_of_its_host() {
    let origin = Origin::answering(|call| Reply::ok(call.header("host"))).await;
    let node = Node::start(&origin, "").await;
    for method in ["GET", "PUT"] {
        let got = node.ask(method, "/a").headers(&[("host", "Store.test:80"), ("authorization", "signed")]).await;
        assert_eq!(got.text(), "Store.test:80");
    }
}

#[tokio::test]
async fn a_head_is_not_refused_for_what_a_get_would_be() {
    let origin = Origin::answering(|call| Reply::status(if call.method == "HEAD" { 200 } else { 405 })).await;
    let node = Node::start(&origin, "").await;
    assert_eq!(node.ask("HEAD", "/a").await.status, 200);
}

#[tokio::test]
async fn a_range_of_a_small_link_that_works_once_uses_it_once() {
    let origin = Origin::answering(|call| match call.nth {
        1 => Reply::ok("0123").cache_control("no-store"),
        _ => Reply::status(410),
    })
    .await;
    let node = Node::start(&origin, "").await;
    let got = node.get("/a").header("range", "bytes=1-").await;
    assert_eq!((got.status, got.text()), (206, "123"));
}
