//! HEAD, conditional and range requests, answered from one whole reply.

use super::*;

#[tokio::test]
async fn a_head_a_range_or_a_condition_that_comes_first_leaves_the_whole_reply() {
    const FIRST: &[(&str, Headers, u16)] = &[
        ("HEAD", &[], 200),
        ("GET", &[("range", "bytes=2-4")], 206),
        ("GET", &[("if-none-match", TAG)], 304),
        ("GET", &[("if-modified-since", MODIFIED)], 304),
        ("GET", &[("range", "bytes=2-4"), ("if-range", TAG)], 206),
    ];
    let origin = Origin::answering(|call| match () {
        _ if call.headers.contains_key("range") => {
            Reply::status(206).header("content-range", "bytes 2-4/10").body("234")
        }
        _ if call.headers.keys().any(|name| name.as_str().starts_with("if-")) => Reply::status(304),
        _ => document(),
    })
    .await;
    let node = Node::start(&origin, "").await;
    for (row, (method, headers, status)) in FIRST.iter().enumerate() {
        let target = format!("/{row}");
        assert_eq!(node.ask(method, &target).headers(headers).await.status, *status, "{method} {headers:?}");
        let whole = node.get(&target).await;
        assert_eq!((whole.status, whole.text(), origin.count(&target)), (200, BODY, 1), "{method} {headers:?}");
    }
}

#[tokio::test]
async fn each_waiter_gets_its_own_view_of_the_one_reply() {
    const VIEWS: &[(&str, Headers, u16, &str)] = &[
        ("HEAD", &[], 200, ""),
        ("GET", &[("range", "bytes=2-4")], 206, "234"),
        ("GET", &[("if-none-match", TAG)], 304, ""),
        ("GET", &[], 200, BODY),
    ];
    let origin = Origin::answering(|_| document()).await;
    let node = Node::start(&origin, "").await;
    let replies = stampede(&node, &origin, VIEWS.len(), |row| node.ask(VIEWS[row].0, "/a").headers(VIEWS[row].1)).await;
    for (got, view) in replies.iter().zip(VIEWS) {
        assert_eq!((got.status, got.text()), (view.2, view.3), "{view:?}");
    }
    assert_eq!(origin.total(), 1);
}

#[tokio::test]
async fn conditions_are_answered_from_the_cache() {
    const CASES: &[(Headers, u16)] = &[
        (&[("if-none-match", TAG)], 304),
        (&[("if-none-match", "W/\"one\"")], 304),
        (&[("if-none-match", "\"a,b\", \"one\"")], 304),
        (&[("if-none-match", "\"a\""), ("if-none-match", TAG)], 304),
        (&[("if-none-match", "*")], 304),
        (&[("if-none-match", "\"one more\"")], 200),
        (&[("if-none-match", "\"other\""), ("if-modified-since", LATER)], 200),
        (&[("if-none-match", TAG), ("if-modified-since", EARLIER)], 304),
        (&[("if-none-match", TAG), ("range", "bytes=0-1")], 304),
        (&[("if-modified-since", MODIFIED)], 304),
        (&[("if-modified-since", LATER)], 304),
        (&[("if-modified-since", EARLIER)], 200),
        (&[("if-modified-since", "yesterday")], 200),
    ];
    let (origin, node) = filled().await;
    for (headers, status) in CASES {
        let got = node.get("/a").headers(headers).await;
        assert_eq!((got.status, got.text()), (*status, if *status == 200 { BODY } else { "" }), "{headers:?}");
        assert_eq!([got.header("etag"), got.header("cache-control")], [TAG, "max-age=600"], "{headers:?}");
    }
    let head = node.ask("HEAD", "/a").await;
    assert_eq!((head.seen(), &*head.header("content-length")), (("HIT", ""), "10"));
    assert_eq!(origin.total(), 1);
}

#[tokio::test]
async fn a_precondition_that_fails_is_never_answered_200() {
    let origin = Origin::answering(|call| {
        let fails = call.headers.contains_key("if-match") || call.headers.contains_key("if-unmodified-since");
        if fails { Reply::status(412).cache_control("max-age=600") } else { document() }
    })
    .await;
    let node = Node::start(&origin, "").await;
    for _cold_then_warm in 0..2 {
        assert_eq!(node.get("/a").header("if-match", "\"other\"").await.status, 412);
        assert_eq!(node.get("/a").header("if-unmodified-since", EARLIER).await.status, 412);
        assert_eq!(node.get("/a").await.text(), BODY);
    }
}

#[tokio::test]
async fn ranges_are_cut_from_the_stored_reply() {
    // `Range`, `If-Range`, and the status, `Content-Range` and body that follow.
    let cases = [
        ("bytes=0-0", None, 206, "bytes 0-0/10", "0"),
        ("bytes=7-", None, 206, "bytes 7-9/10", "789"),
        ("bytes=-2", None, 206, "bytes 8-9/10", "89"),
        ("bytes=-50", None, 206, "bytes 0-9/10", BODY),
        ("bytes=8-500", None, 206, "bytes 8-9/10", "89"),
        ("bytes=10-", None, 416, "bytes */10", ""),
        ("bytes=20-30", None, 416, "bytes */10", ""),
        ("bytes=x", None, 200, "", BODY),
        ("bytes=0-1,4-5", None, 200, "", BODY),
        ("bytes=1-2", Some(TAG), 206, "bytes 1-2/10", "12"),
        ("bytes=1-2", Some(MODIFIED), 206, "bytes 1-2/10", "12"),
        ("bytes=1-2", Some("\"other\""), 200, "", BODY),
        ("bytes=1-2", Some("W/\"one\""), 200, "", BODY),
        ("bytes=1-2", Some(LATER), 200, "", BODY),
    ];
    let (origin, node) = filled().await;
    for (range, condition, status, content_range, body) in cases {
        let ask = node.get("/a").header("range", range);
        let got = condition.into_iter().fold(ask, |ask, condition| ask.header("if-range", condition)).await;
        assert_eq!(
            (got.status, &*got.header("content-range"), got.text()),
            (status, content_range, body),
            "{range} {condition:?}"
        );
    }
    assert_eq!(origin.total(), 1);
}

#[tokio::test]
async fn only_a_200_is_cut_or_turned_into_a_304() {
    let origin = Origin::answering(|_| Reply::status(404).header("etag", TAG).body(BODY)).await;
    let node = Node::start(&origin, "").await;
    for (name, value) in [("range", "bytes=0-1"), ("if-none-match", TAG), ("range", "bytes=0-1")] {
        let got = node.get("/a").header(name, value).await;
        assert_eq!((got.status, got.text()), (404, BODY), "{name}");
    }
}

#[tokio::test]
async fn a_range_or_a_condition_still_works_where_nothing_is_stored() {
    let origin = Origin::answering(|call| {
        let reply = match () {
            _ if call.header("if-none-match") == TAG => Reply::status(304),
            _ if call.header("range") == "bytes=2-4" => {
                Reply::status(206).header("content-range", "bytes 2-4/5000").body("234")
            }
            _ => Reply::ok(BODY.repeat(500)),
        };
        reply.header("etag", TAG).cache_control(if call.path().starts_with("/private") {
            "private"
        } else {
            "max-age=60"
        })
    })
    .await;
    let node = Node::start(&origin, "cache.max_object_size = '1KiB'").await;
    for kind in ["/private", "/oversize"] {
        for round in 0..2 {
            let part = node.get(&format!("{kind}/range")).header("range", "bytes=2-4").await;
            assert_eq!((part.status, part.body.len()), (206, 3), "{kind}, round {round}");
            assert_eq!(part.text(), "234");
            let unchanged = node.get(&format!("{kind}/condition")).header("if-none-match", TAG).await;
            assert_eq!(unchanged.status, 304, "{kind}, round {round}");
            let head = node.ask("HEAD", &format!("{kind}/head")).await;
            assert_eq!((head.status, &*head.header("content-length")), (200, "5000"), "{kind}, round {round}");
        }
    }
}

async fn filled() -> (Origin, Node) {
    let origin = Origin::answering(|_| document()).await;
    let node = Node::start(&origin, "").await;
    node.get("/a").await;
    (origin, node)
}

fn document() -> Reply {
    Reply::ok(BODY).header("etag", TAG).header("last-modified", MODIFIED).cache_control("max-age=600")
}

const BODY: &str = "0123456789";
const TAG: &str = "\"one\"";
const EARLIER: &str = "Mon, 01 Jan 2024 00:00:00 GMT";
const MODIFIED: &str = "Tue, 02 Jan 2024 00:00:00 GMT";
const LATER: &str = "Wed, 03 Jan 2024 00:00:00 GMT";
