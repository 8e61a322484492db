//! Which requests name the same resource.

use super::*;

#[tokio::test]
async fn urls_that_differ_at_all_are_kept_apart_and_sent_as_they_came() {
    let targets = [
        "/x/y",
        "/x%2Fy",
        "/x%2fy",
        "/x/y/",
        "/x//y",
        "/X/y",
        "/x/%79",
        "/x/y;v=1",
        "/x/y?",
        "/x/y%3F",
        "/x/y?k=1&k=2",
        "/x/y?k=2&k=1",
        "/x/y?a=1&b=2",
        "/x/y?b=2&a=1",
        "/x/y?a=1%26b=2",
        "/x/y?a=+",
        "/x/y?a=%20",
        "/x/y?a",
        "/x/y?a=",
        "/x/y?utm_source=a",
        "//x/y",
        "/",
    ];
    let origin = Origin::answering(|call| Reply::ok(call.target)).await;
    let node = Node::start(&origin, "").await;
    for outcome in ["MISS", "HIT"] {
        for target in targets {
            assert_eq!(node.get(target).await.seen(), (outcome, target));
        }
    }
}

#[tokio::test]
async fn a_dot_segment_cannot_borrow_another_routes_sharing() {
    let origin = Origin::answering(|call| Reply::ok(call.target)).await;
    let node = Node::start(&origin, "route = [{ path = '/public/{*rest}', credentials = 'shared' }]").await;
    for target in ["/public/../account", "/public/..%2Faccount", "/public/%2e%2e/account", "/public/..;/account"] {
        node.get(target).header("cookie", "id=1").await;
        node.get(target).await;
        assert_eq!(origin.count(target), 2, "{target}");
    }
}

#[tokio::test]
async fn hosts_are_kept_apart_and_sent_in_the_form_that_is_stored() {
    let origin = Origin::answering(|call| Reply::ok(call.header("host"))).await;
    let node = Node::start(&origin, "").await;
    for (host, expected) in [
        ("A.Test:80", ("MISS", "a.test")),
        ("a.test", ("HIT", "a.test")),
        ("a.test:8080", ("MISS", "a.test:8080")),
        ("a.test:443", ("MISS", "a.test:443")),
        ("b.test", ("MISS", "b.test")),
        ("[::1]:80", ("MISS", "[::1]")),
        ("[::1]", ("HIT", "[::1]")),
    ] {
        assert_eq!(node.get("/a").header("host", host).await.seen(), expected, "{host}");
    }
    assert_eq!(node.get("http://c.test/a").header("host", "d.test").await.status, 400);
    assert_eq!(node.get("http://a.test/a").header("host", "a.test").await.seen(), ("HIT", "a.test"));
    assert_eq!(node.get("/a").header("host", "d.test").await.seen(), ("MISS", "d.test"));
}

#[tokio::test]
async fn routes_to_different_origins_are_kept_apart() {
    let (main, other) =
        (Origin::answering(|_| Reply::ok("main")).await, Origin::answering(|_| Reply::ok("other")).await);
    let routes = format!("[[route]]\npath = '/a'\nhost = 'other.test'\norigin.url = '{}'", other.url());
    let node = Node::start(&main, &routes).await;
    for outcome in ["MISS", "HIT"] {
        assert_eq!(node.get("/a").await.seen(), (outcome, "main"));
        assert_eq!(node.get("/a").header("host", "other.test").await.seen(), (outcome, "other"));
    }
}

#[tokio::test]
async fn entries_made_under_another_origin_or_sharing_rule_die_with_it() {
    let script = |call: Call| Reply::ok(call.header("authorization") + &call.header("x-tenant"));
    let (origin, another) = (Origin::answering(script).await, Origin::answering(|_| Reply::ok("another")).await);
    let redis = Redis::start().await;
    let [right] = fleet_of(&origin, redis.url(), "").await;
    let wrong = [
        (&origin, "cache.credentials = 'shared'", "authorization"),
        (&origin, "cache.vary = []", "x-tenant"),
        (&origin, "cache.ignore_headers = ['x-tenant']", "x-tenant"),
        (&another, "", "user-agent"),
    ];
    for (row, (its_origin, settings, header)) in wrong.into_iter().enumerate() {
        let [node] = fleet_of(its_origin, redis.url(), settings).await;
        assert_ne!(node.get(&format!("/{row}")).header(header, "one").await.text(), "");
        in_redis(&redis, 2 * row + 1).await;
        assert_eq!(right.get(&format!("/{row}")).await.seen(), ("MISS", ""), "{settings}");
    }
}

#[tokio::test]
async fn only_a_plain_get_or_head_is_answered_from_the_cache() {
    let origin =
        Origin::answering(|call| Reply::ok(format!("{} {:?}", call.method, call.body)).cache_control("max-age=60"))
            .await;
    let node = Node::start(&origin, "cache.purge_on_write = false").await;
    node.get("/search").await;
    for method in ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY"] {
        for body in ["one", "two"] {
            let got = node.ask(method, "/search").body(body).await;
            assert_eq!(got.seen(), ("PASS", &*format!("{method} b\"{body}\"")));
        }
    }
    let chunked = "GET /search HTTP/1.1\r\nhost: shop.test\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n";
    assert!(raw_exchange(node.address, chunked).await.ends_with("GET b\"x\""));
    assert_eq!(node.ask("OPTIONS", "/search").await.seen(), ("PASS", "OPTIONS b\"\""));
    assert_eq!(node.get("/search").await.seen(), ("HIT", "GET b\"\""));
}

#[tokio::test]
async fn sorting_the_query_keeps_the_order_of_a_repeated_name() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "cache.sort_query = true").await;
    for (query, outcome) in [
        ("b=2&a=1", "MISS"),
        ("a=1&b=2", "HIT"),
        ("k=2&a=1&k=1", "MISS"),
        ("a=1&k=2&k=1", "HIT"),
        ("a=1&k=1&k=2", "MISS"),
    ] {
        assert_eq!(node.get(&format!("/a?{query}")).await.cache(), outcome, "{query}");
    }
}

#[tokio::test]
async fn an_ignored_parameter_neither_costs_a_hit_nor_poisons_one() {
    let origin = Origin::answering(|call| Reply::ok(call.target)).await;
    let node = Node::start(&origin, "cache.ignore_query = ['utm_*', 'fbclid']").await;
    for (target, expected) in [
        ("/a?utm_source=evil&id=1", ("MISS", "/a?id=1")),
        ("/a?id=1&fbclid=x&utm_medium", ("HIT", "/a?id=1")),
        ("/a?id=1&fbclid2=x", ("MISS", "/a?id=1&fbclid2=x")),
        ("/a?id=utm_source", ("MISS", "/a?id=utm_source")),
        ("/a?utm_source=evil", ("MISS", "/a")),
        ("/a", ("HIT", "/a")),
    ] {
        assert_eq!(node.get(target).await.seen(), expected, "{target}");
    }
}

#[tokio::test]
async fn the_most_specific_route_decides() {
    let origin = Origin::counting().await;
    let routes =
        "route = [{ path = '/files/{*rest}', enabled = false }, { path = '/files/public/{name}', ttl = '1h' }]";
    let node = Node::start(&origin, routes).await;
    for (target, outcome) in [("/files/a/b", "PASS"), ("/files/public/a", "HIT"), ("/other", "HIT")] {
        node.get(target).await;
        assert_eq!(node.get(target).await.cache(), outcome, "{target}");
    }
}
