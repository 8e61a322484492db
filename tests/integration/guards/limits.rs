//! Rate limits, degrading and fallbacks.

use crate::support::*;

fn limited(limit: &str) -> String {
    format!("server.trusted_proxies = ['127.0.0.1']\n[[route]]\npath = '/{{*rest}}'\nrate_limit = {{ {limit} }}\n")
}

async fn statuses<const N: usize>(asks: [Ask; N]) -> Vec<u16> {
    let mut statuses = Vec::new();
    for ask in asks {
        statuses.push(ask.await.status);
    }
    statuses
}

#[tokio::test]
async fn a_client_past_its_limit_gets_429_while_hits_and_other_clients_go_on() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, &limited("rate = '2/h'")).await;
    let from = |client, target| node.get(target).header("x-forwarded-for", client);
    assert_eq!(statuses([from("192.0.2.1", "/a"), from("192.0.2.1", "/a"), from("192.0.2.1", "/b")]).await, [200; 3]);
    let refused = from("192.0.2.1", "/c").await;
    assert_eq!((refused.status, refused.cache()), (429, "REFUSED"));
    assert!((1700..=1800).contains(&refused.header("retry-after").parse::<u32>().unwrap()));
    assert_eq!(node.ask("POST", "/c").header("x-forwarded-for", "192.0.2.1").await.status, 429);
    assert_eq!(from("192.0.2.1", "/a").await.cache(), "HIT");
    assert_eq!(from("192.0.2.2", "/c").await.seen(), ("MISS", "v1"));
    assert_eq!(origin.total(), 3);
}

#[tokio::test]
async fn an_untrusted_forwarded_address_buys_no_allowance() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, &limited("rate = '1/h'").replace("'127.0.0.1'", "")).await;
    let from = |client, target| node.get(target).header("x-forwarded-for", client);
    assert_eq!(statuses([from("192.0.2.1", "/a"), from("192.0.2.2", "/b")]).await, [200, 429]);
}

#[tokio::test]
async fn limits_per_url_credential_and_route_keep_their_own_counts() {
    let origin = Origin::answering(|_| Reply::ok("").cache_control("no-store")).await;
    let node = Node::start(&origin, &limited("rate = '1/h', per = 'url'")).await;
    let loud = node.get("/a").header("host", "SHOP.test:80");
    assert_eq!(statuses([node.get("/a"), node.get("/a"), loud, node.get("/a?b")]).await, [200, 429, 429, 200]);

    let node = Node::start(&origin, &limited("rate = '1/h', per = 'credential'")).await;
    let with = |name, value| node.get("/a").header(name, value);
    for (first, again) in [
        (with("authorization", "Bearer ann"), with("authorization", "Bearer ann").header("api-key", "new")),
        (with("authorization", "Bearer bob"), with("authorization", "Bearer bob").header("cookie", "a=new")),
        (with("x-api-key", "cat"), with("x-api-key", "cat")),
        (with("cookie", "sid=dan; _ga=1"), with("cookie", "_ga=2; sid=dan")),
        (node.get("/a?token=eve"), node.get("/b?token=eve")),
        (node.get("/anonymous"), node.get("/again")),
    ] {
        assert_eq!(statuses([first, again]).await, [200, 429]);
    }

    let node = Node::start(&origin, &limited("rate = '1/h', per = 'route', burst = 2")).await;
    let asks = [1, 2, 3].map(|n| node.get(&format!("/{n}")).header("x-forwarded-for", format!("192.0.2.{n}")));
    assert_eq!(statuses(asks).await, [200, 200, 429]);
}

#[tokio::test]
async fn waiters_spend_no_allowance() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, &limited("rate = '1/h'")).await;
    origin.hold();
    let crowd = Crowd::of(20, |_| node.get("/a"));
    node.until("seawall_waiters", 19).await;
    origin.release();
    assert!(crowd.replies().await.iter().all(|got| got.status == 200));
}

#[tokio::test]
async fn an_allowance_comes_back_with_time_and_not_with_a_reload() {
    let origin = Origin::counting().await;
    let toml = limited("rate = '1/h'") + "[[route]]\npath = '/quick'\nttl = '0s'\nrate_limit = { rate = '1/s' }\n";
    let mut node = Node::start(&origin, &toml).await;
    eventually("the limit is reached", async || node.get("/quick").await.status == 429).await;
    eventually("the allowance is back", async || node.get("/quick").await.status == 200).await;

    assert_eq!(node.get("/a").await.status, 200);
    node.rewrite(&(toml + "params.x = { required = true }"));
    node.signal(Signal::SIGHUP);
    eventually("the reload is done", async || node.get("/quick").await.status == 400).await;
    assert_eq!(node.get("/b").await.status, 429);
}

#[tokio::test]
async fn a_limited_client_gets_a_stale_copy_rather_than_429() {
    let origin = Origin::counting().await;
    let toml = limited("rate = '1/h'") + "ttl = '1s'\nstale_while_revalidate = '0s'";
    let node = Node::start(&origin, &toml).await;
    node.get("/a").await;
    sleep_ms(1100).await;
    assert_eq!(node.get("/a").await.seen(), ("STALE", "v1"));
    assert_eq!(origin.total(), 1);
}

const DEGRADING: &str =
    "[[route]]\npath = '/{*rest}'\ndegrade = { miss_rate = 0.4, min_load = '5/s', allow = '1/h' }\n";

/// Misses until one is not sent to the origin.
async fn flood(node: &Node) -> Got {
    let mut last = None;
    eventually("the route degrades", async || {
        let got = node.get(&format!("/{}", fastrand::u64(..))).await;
        last.insert(got).cache() != "MISS"
    })
    .await;
    last.unwrap()
}

#[tokio::test]
async fn a_route_that_mostly_misses_sheds_misses_serves_hits_and_writes_and_recovers() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, DEGRADING).await;
    node.get("/known").await;
    let shed = flood(&node).await;
    assert_eq!((shed.status, shed.cache(), &*shed.header("retry-after")), (503, "REFUSED", "1"));
    assert_eq!(node.get("/known").await.cache(), "HIT");
    assert_eq!(node.ask("PUT", "/other").await.status, 200);
    node.logged("route degraded").await;

    eventually("the route recovers under the same load", async || {
        Crowd::of(9, |_| node.get("/known")).replies().await;
        node.get(&format!("/{}", fastrand::u64(..))).await.cache() == "MISS"
    })
    .await;
    node.logged("route recovered").await;
}

#[tokio::test]
async fn a_degraded_route_answers_with_its_fallback() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, &format!("{DEGRADING}fallback = {{ body = 'busy' }}")).await;
    assert_eq!(flood(&node).await.seen(), ("FALLBACK", "busy"));
}

#[tokio::test]
async fn a_fallback_stands_in_for_a_failing_origin_and_is_cached_nowhere() {
    let origin = Origin::answering(|call| match (call.path(), call.nth) {
        ("/stock/bug", _) => Reply::status(500),
        ("/stock/cut", _) => Reply::hang_up(),
        (_, 1) => Reply::status(503),
        _ => call.versioned(),
    })
    .await;
    let toml = r#"[[route]]
        path = '/stock/{id}'
        fallback = { body = '{"stock":"low"}', headers = { Cache-Control = 'max-age=60', CDN-Cache-Control = 'max-age=60' } }"#;
    let node = Node::start(&origin, toml).await;
    for target in ["/stock/1", "/stock/cut"] {
        let got = node.get(target).await;
        assert_eq!((got.status, got.seen()), (200, ("FALLBACK", r#"{"stock":"low"}"#)));
        let headers = ["content-type", "cache-control", "cdn-cache-control"].map(|name| got.header(name));
        assert_eq!(headers, ["application/json", "no-store", ""]);
    }
    assert_eq!(node.get("/stock/1").await.seen(), ("MISS", "v2"));
    assert_eq!(node.get("/stock/bug").await.status, 500);
    assert_eq!(node.get("/stock/2").header("authorization", "Bearer a").await.cache(), "FALLBACK");
    assert_eq!(node.ask("PUT", "/stock/3").await.status, 503, "a failed write must not look like a success");
}

#[tokio::test]
async fn a_stale_copy_goes_before_a_fallback_from_a_file() {
    let origin = Origin::counting().await;
    let toml = "[[route]]\npath = '/{*rest}'\nttl = '1s'\nstale_while_revalidate = '0s'\nfallback = { status = 503, file = 'sorry.html' }";
    let node = Setup::new(toml).origin(&origin).file("sorry.html", "\u{feff}Back soon").start().await;
    node.get("/a").await;
    origin.stop().await;
    sleep_ms(1100).await;
    assert_eq!(node.get("/a").await.seen(), ("STALE", "v1"));
    let got = node.get("/b").await;
    assert_eq!((got.status, got.seen()), (503, ("FALLBACK", "Back soon")));
    assert_eq!(got.header("content-type"), "text/html; charset=utf-8");
}
