//! Purges by URL, tag, prefix or of everything, on every node.

use serde_json::json;

use super::*;

#[tokio::test]
async fn each_kind_of_purge_removes_what_it_names_from_memory_and_redis_alike() {
    const URLS: [(&str, &str); 7] = [
        (SITE, "/shops/1"),
        (SITE, "/shops/1?full=1"),
        (SITE, "/shops/12"),
        (SITE, "/shopsale"),
        (SITE, "/items/1"),
        ("other.test", "/shops/1"),
        (SITE, "/missing"),
    ];
    // A purge, and which of the URLs it hits.
    let cases = [
        (json!({ "urls": ["http://shop.test/shops/1"] }), "x......"),
        (json!({ "urls": ["https://SHOP.test:443/shops/1?full=1"] }), ".x....."),
        (json!({ "urls": ["/shops/1", "/missing"] }), "x....xx"),
        (json!({ "prefixes": ["http://shop.test/shops/"] }), "xxx...."),
        (json!({ "prefixes": ["/shops"] }), "xxxx.x."),
        (json!({ "prefixes": ["/shops/1?"] }), ".x....."),
        (json!({ "tags": ["sale"] }), "...x..."),
        (json!({ "tags": ["red"] }), "....x.."),
        (json!({ "tags": ["shop-1"] }), "xx...x."),
        (json!({ "tags": ["shop", "re"] }), "......."),
        (json!({ "tags": ["winter"], "urls": ["/shops/12"] }), "..xx..."),
        (json!({ "all": true }), "xxxxxxx"),
    ];
    let origin = Origin::answering(|call| match call.path() {
        "/shopsale" => call.versioned().header("surrogate-key", "winter  sale"),
        "/items/1" => call.versioned().header("cache-tag", "blue").header("cache-tag", "green, red"),
        "/missing" => Reply::status(404).body(format!("v{}", call.nth)),
        _ => call.versioned(),
    })
    .await;
    let settings =
        "cache.ttl = '1h'\ncache.negative_ttl = '1h'\nroute = [{ path = '/shops/{id}', tags = ['shop-{id}'] }]";
    let redis = Redis::start().await;
    let [a, b] = fleet_of(&origin, redis.url(), settings).await;
    let read_all = async |node: &Node| {
        let mut bodies = Vec::new();
        for (host, target) in URLS {
            bodies.push(node.get(target).header("host", host).await.body);
        }
        bodies
    };
    for (purge, expected) in cases {
        for from_redis in [false, true] {
            let before = read_all(&a).await;
            in_redis(&redis, URLS.len()).await;
            eventually("every store is done", async || redis.keys("*:l:*").await.is_empty()).await;
            assert_eq!(b.purge(&purge).await.status, 200, "{purge}");
            let mut newcomer = None;
            if from_redis {
                newcomer = fleet_of::<1>(&origin, redis.url(), settings).await.into_iter().next();
            }
            let after = read_all(newcomer.as_ref().unwrap_or(&a)).await;
            if let Some(node) = &mut newcomer {
                node.stop().await;
            }
            let changed: String =
                before.iter().zip(&after).map(|(old, new)| if old == new { '.' } else { 'x' }).collect();
            assert_eq!(changed, expected, "{purge}, from Redis: {from_redis}");
        }
    }
}

#[tokio::test]
async fn a_url_purge_removes_every_variant_and_its_bytes() {
    let origin =
        Origin::answering(|_| Reply::ok("withdrawn").header("vary", "user-agent").header("etag", "\"one\"")).await;
    let redis = Redis::start().await;
    let [a, b] = fleet_of(&origin, redis.url(), "").await;
    let variants: [Headers; 4] =
        [&[], &[("accept", "text/csv")], &[("user-agent", "phone")], &[("x-forwarded-proto", "https")]];
    let holding = async |copies: usize| {
        let count = "local copies = 0
            for _, key in ipairs(redis.call('KEYS', '*:e:*')) do
                if string.find(redis.call('GET', key), 'withdrawn', 1, true) then copies = copies + 1 end
            end
            return copies";
        let held = async || redis.attempt(["EVAL", count, "0"].map(Into::into).into()).await.unwrap().as_usize();
        eventually(&format!("Redis holds the body {copies} times"), async || held().await == Some(copies)).await;
    };
    for url in ["http://shop.test/a", "/a"] {
        for variant in variants {
            assert_eq!(a.get("/a").headers(variant).await.cache(), "MISS", "{variant:?}");
            assert_eq!(origin.last_call().header("if-none-match"), "", "a purged entry's validators are not trusted");
        }
        holding(variants.len()).await;
        assert_eq!(b.purge(&json!({ "urls": [url] })).await.status, 200);
        holding(0).await;
    }
    for variant in variants {
        assert_eq!(a.get("/a").headers(variant).await.cache(), "MISS", "{variant:?}");
    }
}

#[tokio::test]
async fn a_purge_on_a_cluster_removes_every_variant() {
    let origin = Origin::answering(|call| call.versioned().header("surrogate-key", "all")).await;
    let cluster = Cluster::start().await;
    let [a, b] = fleet_of(&origin, cluster.url(), "").await;
    let read_all = |node: &Node| {
        Crowd::of(24, |index| node.get(&format!("/{}", index % 8)).header("accept", (index / 8).to_string())).replies()
    };
    let urls: Vec<_> = (0..8).map(|index| format!("http://{SITE}/{index}")).collect();
    read_all(&a).await;
    for purge in [json!({ "urls": urls }), json!({ "tags": ["all"] })] {
        let calls = origin.total();
        read_all(&b).await;
        assert_eq!(origin.total(), calls, "the nodes share their entries");
        assert_eq!(a.purge(&purge).await.status, 200);
        assert!(read_all(&b).await.iter().all(|got| got.cache() == "MISS"), "{purge}");
    }
}

#[tokio::test]
async fn a_soft_purge_serves_the_old_reply_while_one_node_refreshes() {
    let origin = Origin::answering(|call| call.versioned().header("surrogate-key", "all")).await;
    let redis = Redis::start().await;
    let [a, b] = fleet_of(&origin, redis.url(), "").await;
    for (row, kind) in [
        json!({ "urls": ["http://shop.test/0"] }),
        json!({ "tags": ["all"] }),
        json!({ "prefixes": ["/"] }),
        json!({ "all": true }),
    ]
    .into_iter()
    .enumerate()
    {
        let (target, mut purge) = (format!("/{row}"), kind);
        purge["soft"] = true.into();
        a.get(&target).await;
        in_redis(&redis, row + 1).await;
        origin.hold();
        assert_eq!(b.purge(&purge).await.status, 200);
        for node in [&a, &b] {
            assert_eq!(node.get(&target).await.seen(), ("STALE", "v1"), "{purge}");
        }
        origin.release();
        for node in [&a, &b] {
            refreshed(node, &target, "v2").await;
        }
        assert_eq!(origin.count(&target), 2, "{purge}");
    }
}

#[tokio::test]
async fn a_hard_purge_leaves_no_copy_to_serve_on_an_error() {
    let origin = Origin::answering(|call| if call.nth == 1 { call.versioned() } else { Reply::status(503) }).await;
    let node = Node::start(&origin, "").await;
    node.get("/a").await;
    node.purge(&json!({ "urls": ["/a"] })).await;
    node.purge(&json!({ "urls": ["/a"], "soft": true })).await;
    assert_eq!(node.get("/a").await.status, 503);
}

#[tokio::test]
async fn a_purge_beats_a_fetch_whose_tags_are_not_known_yet() {
    let origin = Origin::answering(|call| call.versioned().header("surrogate-key", "late")).await;
    let redis = Redis::start().await;
    let [a, b] = fleet_of(&origin, redis.url(), "").await;
    origin.hold();
    let before = a.get("/a").spawn();
    origin.reached(1).await;
    assert_eq!(b.purge(&json!({ "tags": ["late"] })).await.status, 200);
    let after = Crowd::of(8, |index| [&a, &b][index % 2].get("/a"));
    tokio::join!(waiting(&a, 3), waiting(&b, 3));
    origin.release();
    before.await.unwrap();
    assert!(after.replies().await.iter().all(|got| got.text() == "v2"));
    assert_eq!(origin.total(), 2);
}

#[tokio::test]
async fn a_purge_beats_a_revalidation_already_in_flight() {
    let origin = Origin::answering(|call| match call.header("if-none-match").as_str() {
        "" => brief_at_first(&call).header("etag", "\"one\""),
        _ => Reply::status(304).cache_control("max-age=3600"),
    })
    .await;
    let node = Node::start(&origin, BRIEF).await;
    node.get("/a").await;
    outlive_brief().await;
    origin.hold();
    node.get("/a").await;
    origin.reached(2).await;
    node.purge(&json!({ "urls": ["/a"] })).await;
    origin.release();
    node.until("seawall_origin_in_flight", 0).await;
    assert_eq!(node.get("/a").await.text(), "v3");
}

#[tokio::test]
async fn the_purge_method_needs_the_token_and_reaches_every_node() {
    let origin = Origin::counting().await;
    let redis = Redis::start().await;
    let [a, b] = fleet_of(&origin, redis.url(), "admin.token = 'a-long-enough-test-token'").await;
    for (pattern, target) in [("/one?a=1", "/one?a=1"), ("/star/*", "/star/1"), ("/regex/.*", "/regex/1")] {
        a.get(target).await;
        for refused in [b.ask("PURGE", pattern), b.ask("PURGE", pattern).header("authorization", "Bearer wrong")] {
            assert!((401..=405).contains(&refused.await.status));
        }
        assert_eq!(a.get(target).await.seen(), ("HIT", "v1"), "{pattern}");
        assert_eq!(
            b.ask("PURGE", pattern).header("authorization", "Bearer a-long-enough-test-token").await.status,
            200
        );
        assert_eq!(a.get(target).await.seen(), ("MISS", "v2"), "{pattern}");
    }
    for pattern in ["/*/1", "/star/*/1*", "/*/1.*"] {
        let refusal = b.ask("PURGE", pattern).header("authorization", "Bearer a-long-enough-test-token").await;
        assert!(refusal.status == 400 && refusal.text().contains("wildcard"), "{refusal:?}");
    }
    assert!(origin.calls().iter().all(|call| call.method == "GET"));
}

#[tokio::test]
async fn a_purge_names_a_url_as_clients_ask_for_it() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "cache = { sort_query = true, ignore_query = ['utm_*'] }").await;
    for (row, host) in ["", "http://shop.test"].into_iter().enumerate() {
        let target = format!("/{row}?b=2&utm_source=x&a=1");
        node.get(&target).await;
        node.purge(&json!({ "urls": [format!("{host}{target}")] })).await;
        assert_eq!(node.get(&target).await.seen(), ("MISS", "v2"), "{host}");
    }
}

#[tokio::test]
async fn a_purge_on_every_host_follows_the_query_rules_of_a_host_in_capitals() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "route = [{ host = 'Shop.Test', sort_query = true }]").await;
    node.get("/a?b=2&a=1").await;
    node.purge(&json!({ "urls": ["/a?b=2&a=1"] })).await;
    assert_eq!(node.get("/a?b=2&a=1").await.seen(), ("MISS", "v2"));
}

#[tokio::test]
async fn tags_are_hidden_from_clients_unless_kept_for_a_cdn() {
    let origin =
        Origin::answering(|call| call.versioned().header("surrogate-key", "a b").header("cache-tag", "c")).await;
    let node = Node::start(&origin, "route = [{ path = '/kept', keep_tags = true }]").await;
    for (target, expected) in [("/hidden", ["", ""]), ("/kept", ["a b", "c"])] {
        for ask in [node.get(target), node.get(target), node.get(target).header("cookie", "id=1")] {
            let got = ask.await;
            assert_eq!([got.header("surrogate-key"), got.header("cache-tag")], expected, "{target} {}", got.cache());
        }
    }
}
