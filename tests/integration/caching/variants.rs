//! Which request headers select a reply, and that none can poison it.

use super::*;

#[tokio::test]
async fn a_header_selects_the_variant_though_the_origin_forgot_vary() {
    const NAMES: [&str; 7] = ["accept", "accept-language", "origin", "x-tenant", "prefer", "range", "x-user-agent"];
    let origin = Origin::answering(|call| Reply::ok(call.header(NAMES[row(&call)]))).await;
    let node = Node::start(&origin, "").await;
    for (row, name) in NAMES.into_iter().enumerate() {
        for outcome in ["MISS", "HIT"] {
            let ask = || node.get(&format!("/{row}"));
            assert_eq!(ask().header(name, "0-19").await.seen(), (outcome, "0-19"), "{name}");
            assert_eq!(ask().header(name, "20-39").await.seen(), (outcome, "20-39"), "{name}");
            assert_eq!(ask().await.seen(), (outcome, ""), "{name}");
        }
    }
}

#[tokio::test]
async fn headers_known_not_to_matter_cost_no_hit() {
    const HARMLESS: Headers = &[
        ("user-agent", "other/1.0"),
        ("referer", "http://shop.test/list"),
        ("sec-fetch-site", "same-origin"),
        ("sec-ch-ua-platform", "\"Linux\""),
        ("priority", "u=1"),
        ("cache-control", "no-cache"),
        ("cache-control", "max-age=0"),
        ("cache-control", "no-store"),
        ("pragma", "no-cache"),
        ("x-request-id", "7"),
        ("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"),
        ("baggage", "a=1"),
        ("x-forwarded-for", "192.0.2.1"),
        ("x-real-ip", "192.0.2.1"),
        ("if-none-match", "\"other\""),
        ("connection", "keep-alive"),
        ("x-listed", "1"),
    ];
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "cache.ignore_headers = ['X-Listed']").await;
    node.get("/a").await;
    for (name, value) in HARMLESS {
        assert_eq!(node.get("/a").header(name, value).await.seen(), ("HIT", "v1"), "{name}: {value}");
    }
}

#[tokio::test]
async fn a_route_may_let_a_clients_no_cache_through() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "cache.honor_client_cache_control = true").await;
    node.get("/a").await;
    assert_eq!(node.get("/a").header("cache-control", "no-cache").await.text(), "v2");
    assert_eq!(node.get("/a").header("cache-control", "max-age=600").await.cache(), "HIT");
}

#[tokio::test]
async fn no_forwarding_header_poisons_the_next_request() {
    const POISON: Headers = &[
        ("x-forwarded-host", "evil.test"),
        ("x-forwarded-proto", "evil"),
        ("x-forwarded-scheme", "evil"),
        ("x-forwarded-port", "evil"),
        ("x-forwarded-prefix", "/evil"),
        ("forwarded", "for=192.0.2.1;host=evil.test"),
        ("forwarded", "for=192.0.2.1, Proto=evil"),
        ("x-original-url", "/evil"),
        ("x-rewrite-url", "/evil"),
        ("x-http-method-override", "evil"),
    ];
    let origin = Origin::answering(|call| Reply::ok(call.header(POISON[row(&call)].0))).await;
    for settings in ["", "cache.vary = []"] {
        let node = Node::start(&origin, settings).await;
        for (row, (name, value)) in POISON.iter().enumerate() {
            let target = format!("/{row}");
            assert_eq!(node.get(&target).header(name, value).await.text(), *value, "{name} passes as it came");
            assert!(!node.get(&target).await.text().contains("evil"), "{name} with {settings:?}");
        }
    }
}

#[tokio::test]
async fn the_variant_is_that_of_the_request_the_origin_saw() {
    let origin = Origin::answering(|call| Reply::ok(call.header("x-tenant"))).await;
    let node = Node::start(&origin, "").await;
    let stripped = node.get("/a").header("x-tenant", "acme").header("connection", "x-tenant").await;
    assert_eq!(stripped.text(), "");
    assert_eq!(node.get("/a").header("x-tenant", "acme").await.text(), "acme");
}

#[tokio::test]
async fn header_order_and_split_lines_make_no_new_variant() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "").await;
    node.get("/a").headers(&[("x-a", "1, 2"), ("x-b", "3")]).await;
    assert_eq!(node.get("/a").headers(&[("X-B", "3"), ("x-a", "1"), ("x-a", "2")]).await.seen(), ("HIT", "v1"));
    let others: [Headers; 5] = [
        &[("x-a", "2, 1"), ("x-b", "3")],
        &[("x-a", "3"), ("x-b", "1, 2")],
        &[("x-a", "1, 2"), ("x-b", "3"), ("x-c", "")],
        &[("x-a", "1, 2x-b3")],
        &[("x-a", "1"), ("x-b", "3")],
    ];
    for headers in others {
        assert_eq!(node.get("/a").headers(headers).await.cache(), "MISS", "{headers:?}");
    }
}

#[tokio::test]
async fn the_vary_setting_replaces_the_implied_rule() {
    let origin = Origin::answering(|call| call.versioned().header("vary", "X-Declared")).await;
    let node = Node::start(&origin, "cache.vary = ['Accept']").await;
    node.get("/a").await;
    assert_eq!(node.get("/a").header("x-tenant", "acme").await.seen(), ("HIT", "v1"));
    assert_eq!(node.get("/a").header("accept", "text/csv").await.seen(), ("MISS", "v2"));
    assert_eq!(node.get("/a").header("x-declared", "1").await.seen(), ("MISS", "v3"));
    assert_eq!(node.get("/a").header("authorization", "Bearer 1").await.seen(), ("PASS", "v4"));
}

#[tokio::test]
async fn the_replys_own_vary_holds_for_waiters_memory_and_redis() {
    let origin = Origin::answering(|call| Reply::ok(call.header("user-agent")).header("vary", "User-Agent")).await;
    let redis = Redis::start().await;
    let [a, b] = fleet_of(&origin, redis.url(), "").await;
    let agents = ["phone", "desktop", "robot"];
    let replies = stampede(&a, &origin, 12, |index| a.get("/a").header("user-agent", agents[index % 3])).await;
    for (index, got) in replies.iter().enumerate() {
        assert_eq!(got.text(), agents[index % 3]);
    }
    assert_eq!(origin.total(), 3, "one call for each variant");
    // The three variants, and the note of what they vary on.
    in_redis(&redis, 4).await;
    for node in [&a, &b] {
        for agent in agents {
            assert_eq!(node.get("/a").header("user-agent", agent).await.seen(), ("HIT", agent));
        }
    }
    assert_eq!(b.get("/a").await.seen(), ("MISS", ""));
}

#[tokio::test]
async fn a_flood_of_odd_variants_evicts_no_popular_one() {
    let origin = Origin::answering(|call| Reply::ok(vec![b'x'; 16 << 10]).header("vary", call.header("x-vary"))).await;
    let node = Node::start(&origin, "memory.size = '2MiB'").await;
    for (declared, odd) in [("accept", "x-odd"), ("user-agent", "user-agent")] {
        let ask = || node.get("/a").header("x-vary", declared);
        for _ in 0..20 {
            ask().await;
        }
        for batch in 0..10 {
            Crowd::of(30, |index| ask().header(odd, format!("{batch}-{index}"))).replies().await;
            assert_eq!(ask().await.cache(), "HIT", "after {batch} batches that differ in {odd}");
        }
    }
}
