//! Expired replies: served while one refresh runs, kept through errors, and retired.

use super::*;

#[tokio::test]
async fn nobody_waits_for_the_one_refresh_and_it_outlives_its_trigger() {
    let origin = Origin::answering(|call| brief_at_first(&call)).await;
    let node = expired(&origin, "", &["/a"]).await;
    origin.hold();
    let replies = Crowd::of(50, |_| node.get("/a")).replies().await;
    assert!(replies.iter().all(|got| got.seen() == ("STALE", "v1")));
    node.until("seawall_connections", 0).await;
    origin.reached(2).await;
    origin.release();
    refreshed(&node, "/a", "v2").await;
    assert_eq!(origin.total(), 2);
}

#[tokio::test]
async fn a_refresh_sends_the_entrys_validators_and_a_304_renews_it() {
    const DATE: &str = "Tue, 02 Jan 2024 00:00:00 GMT";
    let origin = Origin::answering(|call| match call.nth {
        1 => Reply::ok("body").headers(&[
            ("etag", "\"one\""),
            ("last-modified", DATE),
            ("x-kept", "1"),
            ("x-renewed", "1"),
        ]),
        _ => Reply::status(304).cache_control("max-age=3600").header("x-renewed", "2"),
    })
    .await;
    let node = expired(&origin, "", &["/a"]).await;
    node.ask("HEAD", "/a").header("if-none-match", "\"the client's\"").header("range", "bytes=0-1").await;
    eventually("it is fresh again", async || node.get("/a").await.cache() == "HIT").await;
    let refresh = origin.last_call();
    assert_eq!(["if-none-match", "if-modified-since", "range"].map(|name| refresh.header(name)), ["\"one\"", DATE, ""]);
    assert_eq!((refresh.method.as_str(), origin.total()), ("GET", 2));
    let got = node.get("/a").await;
    assert_eq!((got.status, got.text(), &*got.header("x-kept"), &*got.header("x-renewed")), (200, "body", "1", "2"));
    assert!(ttl(&got) > 3000);
}

#[tokio::test]
async fn a_304_that_names_another_version_or_forbids_our_coding_renews_nothing() {
    const UPDATES: &[(Headers, &str)] =
        &[(&[("etag", "\"one\"")], "v1"), (&[("etag", "\"two\"")], "v3"), (&[("cache-control", "no-transform")], "v3")];
    let origin = Origin::answering(|call| match call.header("if-modified-since").as_str() {
        "" => call.versioned().cache_control("no-cache").headers(&[
            ("content-type", "text/plain"),
            ("etag", "\"one\""),
            ("last-modified", "Tue, 02 Jan 2024 00:00:00 GMT"),
        ]),
        _ => Reply::status(304).headers(UPDATES[row(&call)].0),
    })
    .await;
    let node = Node::start(&origin, "cache.compress = true").await;
    for (row, (update, body)) in UPDATES.iter().enumerate() {
        assert_eq!(node.get(&format!("/{row}")).await.text(), "v1");
        assert_eq!(node.get(&format!("/{row}")).await.text(), *body, "{update:?}");
    }
}

#[tokio::test]
async fn a_no_cache_reply_is_revalidated_for_every_request() {
    let origin = Origin::answering(|call| match call.header("if-none-match").as_str() {
        "" => call.versioned().cache_control("no-cache").header("etag", "\"one\""),
        _ => Reply::status(304),
    })
    .await;
    let node = Node::start(&origin, "").await;
    for calls in 1..4 {
        assert_eq!((node.get("/a").await.text(), origin.total()), ("v1", calls));
    }
}

#[tokio::test]
async fn a_refresh_that_finds_the_page_gone_or_unstorable_retires_it_everywhere() {
    const NOW: &[(u16, Headers)] = &[
        (404, &[]),
        (410, &[("cache-control", "no-store")]),
        (403, &[]),
        (401, &[]),
        (400, &[]),
        (302, &[("location", "/login")]),
        (200, &[("cache-control", "private")]),
        (200, &[("set-cookie", "id=1")]),
    ];
    let origin = Origin::answering(|call| match call.nth {
        1 => Reply::ok("old"),
        _ => Reply::status(NOW[row(&call)].0).headers(NOW[row(&call)].1).body("new"),
    })
    .await;
    let redis = Redis::start().await;
    let [a, b] = fleet_of(&origin, redis.url(), &format!("{BRIEF}cache.stale_while_revalidate = '1h'")).await;
    Crowd::of(NOW.len(), |row| a.get(&format!("/{row}"))).replies().await;
    in_redis(&redis, NOW.len()).await;
    outlive_brief().await;
    for (row, case) in NOW.iter().enumerate() {
        let target = format!("/{row}");
        for node in [&a, &b] {
            refreshed(node, &target, "new").await;
            let got = node.get(&target).await;
            assert_eq!((got.status, got.text()), (case.0, "new"), "{case:?}");
        }
    }
}

#[tokio::test]
async fn a_failing_refresh_keeps_the_copy_and_backs_off() {
    let targets = ["/500", "/503", "/429", "/0", "/1", "/2"];
    let origin = Origin::answering(|call| match (call.nth, row(&call)) {
        (1, _) => call.versioned(),
        (_, 0) => Reply::raw("this is not HTTP\r\n\r\n"),
        (_, 1) => Reply::raw("HTTP/1.1 200 OK\r\ncontent-length: 10\r\n\r\nhalf"),
        (_, 2) => Reply::status(500).cache_control("max-age=600"),
        (_, status) => Reply::status(status as u16).cache_control("no-store"),
    })
    .await;
    let node = expired(&origin, "cache.stale_while_revalidate = '1h'", &targets).await;
    let start = std::time::Instant::now();
    for _ in 0..50 {
        let replies = Crowd::of(targets.len(), |row| node.get(targets[row])).replies().await;
        for (got, target) in replies.iter().zip(targets) {
            assert_eq!((got.status, got.seen()), (200, ("STALE", "v1")), "{target}");
        }
        sleep_ms(20).await;
    }
    let few = 5 + start.elapsed().as_secs() as usize;
    for target in targets {
        assert!((2..=few).contains(&origin.count(target)), "{target}: {} calls", origin.count(target));
    }
}

#[tokio::test]
async fn refreshing_resumes_when_the_origin_recovers() {
    let origin = Origin::answering(|call| if call.nth == 2 { Reply::status(500) } else { brief_at_first(&call) }).await;
    refreshed(&expired(&origin, "", &["/a"]).await, "/a", "v3").await;
}

#[tokio::test]
async fn past_the_refresh_window_a_copy_is_served_only_on_an_error() {
    let origin = Origin::answering(|call| match (call.nth, call.path()) {
        (1, _) | (_, "/well") => call.versioned(),
        (_, "/cut") => Reply::raw("HTTP/1.1 200 OK\r\ncontent-length: 10\r\n\r\nhalf"),
        _ => Reply::status(503),
    })
    .await;
    let settings = "cache.stale_while_revalidate = '0s'\nroute = [{ path = '/no-window', stale_if_error = '0s' }]";
    let node = expired(&origin, settings, &["/well", "/ill", "/no-window", "/cut", "/dead"]).await;
    assert_eq!(node.get("/well").await.seen(), ("MISS", "v2"));
    let replies = stampede(&node, &origin, 5, |_| node.get("/ill")).await;
    assert!(replies.iter().all(|got| got.seen() == ("STALE", "v1")), "{replies:?}");
    for _ in 0..20 {
        assert_eq!(node.get("/ill").await.seen(), ("STALE", "v1"));
    }
    assert!(origin.count("/ill") < 12, "{} calls without backing off", origin.count("/ill"));
    assert_eq!(node.get("/no-window").await.status, 503);
    assert_eq!(node.get("/cut").await.seen(), ("STALE", "v1"));
    origin.stop().await;
    assert_eq!(node.get("/dead").await.seen(), ("STALE", "v1"));
}

#[tokio::test]
async fn a_reply_that_forbids_it_is_never_served_stale() {
    // `Cache-Control`, and whether the copy is served after expiry: while the origin is well, and while it fails.
    const CASES: &[(&str, bool, bool)] = &[
        ("max-age=2", true, true),
        ("max-age=2, must-revalidate", false, false),
        ("max-age=2, proxy-revalidate", false, false),
        ("max-age=2, no-cache", false, false),
        ("max-age=0", false, false),
        ("s-maxage=2", false, false),
        ("s-maxage=2, stale-if-error=600", false, true),
        ("s-maxage=2, stale-while-revalidate=600, stale-if-error=600", true, true),
        ("max-age=0, stale-while-revalidate=600, stale-if-error=600", true, true),
        ("max-age=2, stale-while-revalidate=0, stale-if-error=0", false, false),
    ];
    let origin = Origin::answering(|call| match call.nth > 1 && call.path().ends_with("ill") {
        true => Reply::status(500),
        false => call.versioned().cache_control(CASES[row(&call)].0).header("etag", format!("\"{}\"", call.nth)),
    })
    .await;
    let node = Node::start(&origin, "").await;
    let all = |state: &'static str| Crowd::of(CASES.len(), |row| node.get(&format!("/{row}/{state}"))).replies();
    tokio::join!(all("well"), all("ill"));
    sleep_ms(2100).await;
    for ((case, well), ill) in CASES.iter().zip(all("well").await).zip(all("ill").await) {
        assert_eq!((case.0, well.text() == "v1", ill.text() == "v1"), *case);
    }
}

#[tokio::test]
async fn a_negative_entry_is_never_served_stale() {
    let origin = Origin::answering(|call| match (call.nth, call.path()) {
        (1, _) => Reply::status(404),
        (_, "/created") => call.versioned(),
        _ => Reply::status(500),
    })
    .await;
    let node = expired(&origin, "cache.negative_ttl = '300ms'", &["/created", "/ill"]).await;
    assert_eq!(node.get("/created").await.seen(), ("MISS", "v2"));
    assert_eq!(node.get("/ill").await.status, 500);
}

#[tokio::test]
async fn a_refresh_asks_for_the_same_variant() {
    let origin = Origin::answering(|call| {
        let body = format!("{} {} v{}", call.header("accept-language"), call.header("user-agent"), call.nth);
        brief_at_first(&call).header("vary", "user-agent").body(body)
    })
    .await;
    let node = Node::start(&origin, BRIEF).await;
    let ask = || node.get("/a").header("accept-language", "de").header("user-agent", "phone");
    ask().await;
    outlive_brief().await;
    eventually("it is refreshed", async || ask().await.text() != "de phone v1").await;
    assert_eq!(ask().await.seen(), ("HIT", "de phone v2"));
}

/// A node that holds an expired copy of each target.
async fn expired(origin: &Origin, settings: &str, targets: &[&str]) -> Node {
    let node = Node::start(origin, &format!("{BRIEF}{settings}")).await;
    Crowd::of(targets.len(), |row| node.get(targets[row])).replies().await;
    outlive_brief().await;
    node
}
