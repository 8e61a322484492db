//! Which replies are stored, and for how long.

use std::time::{Duration, Instant, SystemTime};

use super::*;

#[tokio::test]
async fn the_origins_lifetime_comes_first_and_ttl_only_fills_in() {
    // A status, its headers, and the lifetime in seconds; 0 where it must not be reused.
    const CASES: &[(u16, Headers, i64)] = &[
        (200, &[], 1000),
        (203, &[], 1000),
        (204, &[], 1000),
        (301, &[("location", "/elsewhere")], 1000),
        (308, &[("location", "/elsewhere")], 1000),
        (404, &[], 500),
        (410, &[], 500),
        (200, &[("cache-control", "public")], 1000),
        (201, &[], 0),
        (202, &[], 0),
        (302, &[("location", "/elsewhere")], 0),
        (307, &[("location", "/elsewhere")], 0),
        (400, &[], 0),
        (405, &[], 0),
        (500, &[], 0),
        (302, &[("location", "/elsewhere"), ("cache-control", "max-age=200")], 200),
        (404, &[("cache-control", "max-age=200")], 200),
        (200, &[("cache-control", "max-age=5000")], 5000),
        (200, &[("cache-control", "max-age=200, s-maxage=300")], 300),
        (200, &[("cache-control", "s-maxage=300"), ("cdn-cache-control", "max-age=400")], 400),
        (200, &[("cache-control", "no-cache"), ("cdn-cache-control", "max-age=400")], 400),
        (200, &[("cache-control", "max-age=200"), ("cdn-cache-control", "no-store")], 0),
        (200, &[("cache-control", "max-age=200"), ("cdn-cache-control", "private")], 0),
        (200, &[("cache-control", "max-age=200"), ("cdn-cache-control", "no-store, stage=live")], 0),
        (200, &[("cache-control", "max-age=200"), ("cdn-cache-control", "max-age=400, &&")], 200),
        (200, &[("cache-control", "max-age=200"), ("expires", "0")], 200),
        (200, &[("cache-control", "max-age=300"), ("age", "100")], 200),
        (200, &[("cache-control", "max-age=300, must-revalidate"), ("age", "301")], 0),
        (200, &[("cache-control", "max-age=0")], 0),
        (200, &[("cache-control", "no-cache")], 0),
        (200, &[("cache-control", "no-store, max-age=200")], 0),
        (200, &[("cache-control", "private=\"x-user\", max-age=200"), ("x-user", "7")], 0),
        (200, &[("cache-control", "must-understand, no-store, max-age=200")], 200),
        (299, &[("cache-control", "must-understand, max-age=200")], 0),
        (200, &[("expires", "0")], 0),
        (200, &[("expires", "Thu, 01 Jan 1970 00:00:00 GMT")], 0),
        (206, &[("content-range", "bytes 0-1/9"), ("cache-control", "max-age=200")], 0),
        (304, &[("cache-control", "max-age=200")], 0),
        (428, &[("cache-control", "max-age=200")], 0),
    ];
    let origin =
        Origin::answering(|call| Reply::status(CASES[row(&call)].0).headers(CASES[row(&call)].1).body("ok")).await;
    let node = Node::start(&origin, "cache = { ttl = '1000s', negative_ttl = '500s', jitter = 0.0 }").await;
    let mut wrong = Vec::new();
    for (row, case) in CASES.iter().enumerate() {
        let target = format!("/{row}");
        assert_eq!(node.get(&target).await.status, case.0);
        let again = node.get(&target).await;
        let lifetime = if origin.count(&target) == 1 { ttl(&again) } else { 0 };
        if again.status != case.0 || !(case.2 - SLACK..=case.2).contains(&lifetime) {
            wrong.push(format!("{case:?}: {}", again.header("cache-status")));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[tokio::test]
async fn expires_counts_from_the_origins_own_clock() {
    let date = |seconds| httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(seconds));
    let origin =
        Origin::answering(move |_| Reply::ok("ok").header("date", date(5000)).header("expires", date(5200))).await;
    let node = Node::start(&origin, "cache.jitter = 0.0").await;
    node.get("/a").await;
    assert!((200 - SLACK..=201).contains(&ttl(&node.get("/a").await)));
}

#[tokio::test]
async fn age_counts_against_the_lifetime_and_keeps_growing() {
    let origin = Origin::answering(|call| call.versioned().cache_control("max-age=100").header("age", "99")).await;
    let node = Node::start(&origin, "cache.jitter = 0.0").await;
    node.get("/a").await;
    sleep_ms(1100).await;
    let got = node.get("/a").await;
    assert_eq!(got.seen(), ("STALE", "v1"));
    assert!(got.header("age").parse::<u32>().unwrap() >= 100 && ttl(&got) <= 0, "{got:?}");
}

#[tokio::test]
async fn probes_and_redirects_to_the_same_url_get_no_default_lifetime() {
    let origin = Origin::answering(|call| match call.path() {
        "/secure" => Reply::status(301).header("location", format!("https://{SITE}/secure")),
        "/again" => Reply::status(308).header("location", call.target),
        _ => call.versioned(),
    })
    .await;
    let node = Node::start(&origin, "").await;
    let probes =
        ["/health", "/healthz", "/readyz", "/ready", "/livez", "/metrics", "/actuator/health", "/api/health?full=1"];
    for target in probes.into_iter().chain(["/secure", "/again?a=1"]) {
        node.get(target).await;
        node.get(target).await;
        assert_eq!(origin.count(target), 2, "{target}");
    }
    node.get("/").await;
    for agent in ["kube-probe/1.31", "ELB-HealthChecker/2.0", "GoogleHC/1.0"] {
        let before = origin.total();
        node.get("/").header("user-agent", agent).await;
        assert_eq!(origin.total(), before + 1, "{agent}");
    }
    node.get("/healthy-recipes").await;
    assert_eq!(node.get("/healthy-recipes").await.cache(), "HIT");
}

#[tokio::test]
async fn a_zero_ttl_stores_only_what_the_origin_declares() {
    let origin = Origin::answering(|call| brief_at_first(&call)).await;
    let node = Node::start(&origin, "cache.ttl = '0s'").await;
    assert_eq!(node.get("/a").await.text(), "v1");
    assert_eq!(node.get("/a").await.text(), "v2");
    eventually("a declared lifetime is used", async || node.get("/a").await.cache() == "HIT").await;
}

#[tokio::test]
async fn override_origin_beats_a_lifetime_but_never_privacy() {
    const CASES: &[(Headers, bool)] = &[
        (&[("cache-control", "max-age=0")], true),
        (&[("cache-control", "no-cache")], true),
        (&[("expires", "-1")], true),
        (&[("cache-control", "max-age=0, private, must-revalidate")], false),
        (&[("set-cookie", "id=1")], false),
        (&[("vary", "*")], false),
    ];
    let origin = Origin::answering(|call| call.versioned().headers(CASES[row(&call)].0)).await;
    let node = Node::start(&origin, "cache.override_origin = true").await;
    for (row, (headers, reused)) in CASES.iter().enumerate() {
        node.get(&format!("/{row}")).await;
        assert_eq!(node.get(&format!("/{row}")).await.text() == "v1", *reused, "{headers:?}");
    }
}

#[tokio::test]
async fn jitter_spreads_lifetimes_and_only_shortens_them() {
    let origin = Origin::answering(|call| call.versioned().cache_control("max-age=10000")).await;
    let node = Node::start(&origin, "").await;
    let all = || Crowd::of(60, |index| node.get(&format!("/{index}"))).replies();
    all().await;
    let lifetimes: Vec<_> = all().await.iter().map(ttl).collect();
    let (shortest, longest) = (lifetimes.iter().min().unwrap(), lifetimes.iter().max().unwrap());
    assert!((9000 - SLACK..9400).contains(shortest) && (9600..=10000).contains(longest), "{lifetimes:?}");
}

#[tokio::test]
async fn a_route_can_declare_a_200_to_mean_not_found() {
    const BODIES: [(&str, bool); 5] = [
        ("null", true),
        (" [ ]\n", true),
        (r#"{"error":"gone","success":false}"#, true),
        ("[1]", false),
        (r#"{"success":true}"#, false),
    ];
    let origin =
        Origin::answering(|call| Reply::ok(BODIES[row(&call)].0).header("content-type", "application/json")).await;
    let settings =
        r#"cache = { ttl = '1000s', negative_ttl = '100s', negative_bodies = ['null', '[]', '{"success":false}'] }"#;
    let node = Node::start(&origin, settings).await;
    for (row, (body, negative)) in BODIES.into_iter().enumerate() {
        node.get(&format!("/{row}")).await;
        let hit = node.get(&format!("/{row}")).await;
        assert_eq!((hit.status, hit.text(), ttl(&hit) <= 100), (200, body, negative));
    }
}

#[tokio::test]
async fn cache_status_says_what_happened_after_what_caches_behind_said() {
    let origin = Origin::answering(|call| match call.path() {
        "/private" => call.versioned().cache_control("private"),
        _ => call.versioned().header("cache-status", "Inner; fwd=miss").header("x-cache", "inner"),
    })
    .await;
    let node = Node::start(&origin, "").await;
    let start = Instant::now();
    let miss = node.get("/a").await;
    assert_eq!(miss.cache(), "MISS");
    assert!(miss.header("cache-status").starts_with("Inner; fwd=miss, Seawall; fwd=uri-miss"), "{miss:?}");
    assert!(miss.header("cache-status").contains("; stored"), "{miss:?}");
    let hit = node.get("/a").await;
    assert_eq!(hit.header("x-cache"), "HIT");
    assert!(hit.header("cache-status").starts_with("Inner; fwd=miss, Seawall; hit; ttl="), "{hit:?}");
    assert!(hit.header("age").parse::<u64>().unwrap() <= start.elapsed().as_secs() + 1, "{hit:?}");
    assert_eq!(hit.header("date"), miss.header("date"));
    let refused = node.get("/private").await.header("cache-status");
    assert!(refused.contains("detail=private") && !refused.contains("stored"), "{refused}");
    assert!(node.ask("POST", "/a").await.header("cache-status").contains("Seawall; fwd=method"));
    assert!(node.get("/a").header("cookie", "id=1").await.header("cache-status").contains("Seawall; fwd=bypass"));
}

/// Seconds that may pass between two requests on a busy machine.
const SLACK: i64 = 20;
