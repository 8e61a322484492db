//! The Bloom filter on one node: what it refuses, and how it learns.

use serde_json::json;

use super::shop::*;
use crate::support::*;

#[tokio::test]
async fn a_flood_of_unknown_ids_stops_at_the_filter_and_every_real_id_passes() {
    let shop = Shop::listing(&(1..=300).map(|id| format!("{id}\n")).collect::<String>()).await;
    let node = Node::start(&shop.origin, &shop.route("")).await;
    node.until("seawall_bloom_ids", 300).await;
    for id in 1000..2000 {
        node.get(&format!("/shops/{id}")).await;
    }
    assert!(shop.origin.total() - shop.listings() < 5);
    assert!(node.metric(r#"seawall_guard_refusals_total{guard="bloom"}"#).await > 995.0);
    for id in 1..=300 {
        assert!(knows(&node, &id.to_string()).await, "{id}");
    }
}

#[tokio::test]
async fn another_spelling_of_a_real_id_is_not_refused() {
    let shop = Shop::listing("7\n0042\n67E55044-10B1-426F-9247-BB680E5FE0C8\nCafé Noir").await;
    let node = Node::start(&shop.origin, &shop.route("")).await;
    loaded(&node).await;
    for id in [
        "007",
        "%37",
        "42",
        "67e55044-10b1-426f-9247-bb680e5fe0c8",
        "67e5504410b1426f9247bb680e5fe0c8",
        "caf%C3%A9%20noir",
    ] {
        assert!(knows(&node, id).await, "{id}");
    }
    assert!(!knows(&node, "70").await);
}

#[tokio::test]
async fn the_filter_gives_the_declared_reply_and_checks_reads_with_credentials_too() {
    let shop = Shop::listing("7").await;
    let reply =
        r#"reply = { status = 200, body = '{"success":false}', headers = { Access-Control-Allow-Origin = '*' } }"#;
    let node = Node::start(&shop.origin, &shop.route(reply)).await;
    loaded(&node).await;
    let got = node.get("/shops/8").header("authorization", "Bearer a").await;
    assert_eq!((got.status, got.seen()), (200, ("REFUSED", r#"{"success":false}"#)));
    let headers = ["content-type", "cache-control", "access-control-allow-origin"].map(|name| got.header(name));
    assert_eq!(headers, ["application/json", "no-store", "*"]);
    assert_eq!(shop.origin.count("/shops/8"), 0);
}

#[tokio::test]
async fn an_id_in_the_query_is_checked_where_there_is_one() {
    let shop = Shop::listing("7").await;
    let node = Node::start(&shop.origin, &shop.route("").replace("/shops/{id}", "/shop")).await;
    loaded(&node).await;
    for (query, status) in [("?id=7", 200), ("?id=8", 404), ("?id=8&id=7", 200), ("?id=", 200), ("", 200)] {
        assert_eq!(node.get(&format!("/shop{query}")).await.status, status, "{query}");
    }
    node.ask("POST", "/shop").json(&json!({ "id": 8 })).await;
    assert_eq!(node.get("/shop?id=8").await.status, 200);
}

#[tokio::test]
async fn an_id_is_known_as_soon_as_the_write_that_made_it_is_answered() {
    let shop = Shop::listing("7").await;
    let node = Node::start(&shop.origin, &shop.route("created_by = ['/owners/{owner}/open']")).await;
    loaded(&node).await;
    let post = |path| node.ask("POST", path);
    for (id, write) in [
        ("101", post("/shops").header("x-location", "/shops/101")),
        ("102", post("/anywhere").header("x-location", "http://app.internal:3000/shops/102")),
        ("103", node.ask("PUT", "/shops/103")),
        ("104", post("/shops").json(&json!({ "id": 104, "owner": { "id": 900 } }))),
        ("105", post("/shops/").json(&json!({ "code": 200, "data": 105 }))),
        ("tea", post("/shops").json(&json!({ "shops": [{ "id": "coffee" }, { "id": "tea" }] }))),
        ("106", post("/owners/1/open").json(&json!({ "data": { "id": 106 } }))),
    ] {
        assert!(!knows(&node, id).await, "{id}");
        write.await;
        assert!(knows(&node, id).await, "{id}");
    }
    assert_eq!(post("/orders").json(&json!({ "id": 901 })).await.json(), json!({ "id": 901 }));
    assert!(!knows(&node, "900").await && !knows(&node, "901").await && !knows(&node, "200").await);
}

#[tokio::test]
async fn a_write_teaches_the_filter_even_where_it_purges_nothing() {
    let shop = Shop::listing("7").await;
    let node = Node::start(&shop.origin, &format!("cache.purge_on_write = false\n{}", shop.route(""))).await;
    loaded(&node).await;
    node.ask("POST", "/shops").json(&json!({ "id": 8 })).await;
    assert!(knows(&node, "8").await);
}

#[tokio::test]
async fn probes_teach_the_filter_real_ids_only_and_keep_to_their_budget() {
    let origin = Origin::answering(|call| match call.path() {
        "/shops/8" => Reply::ok("a shop"),
        "/shops/9" => Reply::ok("null").header("content-type", "application/json"),
        _ => Reply::status(404),
    })
    .await;
    let toml = "[[route]]\npath = '/shops/{id}'\nnegative_bodies = ['null']\nbloom = { param = 'id', source = 'ids' }";
    let node = Setup::new(toml).origin(&origin).file("ids", "7").start().await;
    loaded(&node).await;
    let began = std::time::Instant::now();
    for (id, status) in [(9, 200), (10, 404), (8, 200)] {
        let got = node.get(&format!("/shops/{id}")).await;
        assert_eq!((got.status, got.cache()), (status, "MISS"));
    }
    node.until("seawall_bloom_ids", 2).await;

    for id in 1000..1500 {
        assert_eq!(node.get(&format!("/shops/{id}")).await.status, 404);
    }
    assert!(origin.total() as f64 <= 11.0 + 10.0 * began.elapsed().as_secs_f64(), "{}", origin.total());
    assert_eq!(node.get("/shops/8?uncached").await.status, 200);
    assert_eq!(node.metric("seawall_bloom_ids").await, 2.0);
}

#[tokio::test]
async fn a_crowd_for_one_new_id_shares_its_probe() {
    let shop = Shop::listing("7").await;
    let node =
        Node::start(&shop.origin, &shop.route("").replace("probes = 0", "probes = 1").replace("'0s'", "'1m'")).await;
    loaded(&node).await;
    shop.origin.hold();
    let crowd = Crowd::of(50, |_| node.get("/shops/8"));
    node.until("seawall_waiters", 49).await;
    shop.origin.release();
    assert!(crowd.replies().await.iter().all(|got| got.status == 200));
    assert_eq!(shop.origin.count("/shops/8"), 1);
}

#[tokio::test]
async fn a_probe_with_credentials_teaches_the_filter_too() {
    let shop = Shop::listing("7").await;
    let node = Node::start(&shop.origin, &shop.route("").replace("probes = 0", "")).await;
    loaded(&node).await;
    assert_eq!(node.get("/shops/8").header("authorization", "Bearer a").await.status, 200);
    node.until("seawall_bloom_ids", 2).await;
}

#[tokio::test]
async fn a_filter_outgrows_its_list_without_losing_an_id_or_letting_strangers_in() {
    let shop = Shop::listing("7").await;
    let node = Node::start(&shop.origin, &shop.route("")).await;
    loaded(&node).await;
    for first in [10_000, 20_000] {
        assert_eq!(add(&node, (first..first + 10_000).map(|id| id.to_string()).collect()).await.status, 200);
    }
    let mut strangers = 0;
    for id in (10_000..30_000).step_by(100) {
        assert!(knows(&node, &id.to_string()).await, "{id}");
        strangers += usize::from(knows(&node, &format!("x{id}")).await);
    }
    assert!(strangers <= 3, "{strangers}");
    assert!(add(&node, vec!["1".into(); 10_001]).await.text().contains("limit"));
}

#[tokio::test]
async fn a_reload_keeps_the_filter_and_what_it_learned_and_reads_the_source_again() {
    let shop = Shop::listing("7").await;
    let mut node = Node::start(&shop.origin, &shop.route("")).await;
    loaded(&node).await;
    node.ask("PUT", "/shops/8").await;
    shop.list(200, "7\n9");
    shop.listing.close();
    node.signal(Signal::SIGHUP);
    shop.holds_a_listing().await;
    assert!(knows(&node, "8").await && !knows(&node, "9").await);
    shop.listing.open();
    learns(&node, "9").await;

    shop.list(200, "10");
    node.rewrite(&shop.route("false_positive_rate = 0.0001"));
    node.signal(Signal::SIGHUP);
    eventually("the new filter is in use", async || !knows(&node, "7").await).await;
    assert!(knows(&node, "8").await && knows(&node, "10").await);
}
