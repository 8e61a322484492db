//! Warm-up, Bloom ids, hot keys and the dashboard's state, through the admin port.

use serde_json::json;

use super::state;
use crate::support::*;

#[tokio::test]
async fn a_warm_up_reports_its_progress_and_failures() {
    let origin = Origin::answering(|call| Reply::status(if call.path() == "/bad" { 500 } else { 200 })).await;
    let node = Node::start(&origin, "").await;
    origin.hold();
    let order = json!({ "urls": ["http://shop.test/a", "http://shop.test/bad"] });
    let begun = node.admin("POST", "/warm").json(&order).await;
    assert_eq!((begun.status, &begun.json()["finished"]), (202, &json!(false)));
    origin.release();

    let progress = async || node.admin("GET", &format!("/warm?id={}", begun.json()["id"])).await.json();
    eventually("it finishes", async || progress().await["finished"] == true).await;
    let end = progress().await;
    assert_eq!([&end["total"], &end["done"], &end["failed"]], [2, 2, 1]);
    assert_eq!(node.admin("GET", "/warm").await.json()["runs"], json!([end]));
    assert_eq!(node.get("/a").header("accept", "*/*").await.cache(), "HIT");

    assert_eq!(node.admin("GET", "/warm?id=999").await.status, 404);
    assert_eq!(node.admin("GET", "/warm?id=x").await.json()["field"], "id");
    assert_eq!(node.admin("POST", "/warm").json(&json!({ "urls": [1] })).await.json()["field"], "urls[0]");
    assert_eq!(node.admin("POST", "/warm").await.status, 400);
}

#[tokio::test]
async fn ids_added_on_one_node_pass_the_filter_on_another() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let toml = "[[route]]\npath = '/shops/{id}'\n\
        bloom = { param = 'id', source = 'ids.txt', probes = 0, false_positive_rate = 0.000001 }";
    let start = || Setup::new(&patient(toml)).origin(&origin).redis(redis.url()).file("ids.txt", "1\n2\n").start();
    let (a, b) = tokio::join!(start(), start());
    eventually("the filter is loaded", async || b.metric("seawall_bloom_ids").await > 0.0).await;
    eventually("both have joined", async || {
        let answer = a.purge(&json!({ "tags": ["none"] })).await;
        answer.status == 200 && answer.json()["applied"] == 2
    })
    .await;
    assert_eq!(b.get("/shops/77").await.cache(), "REFUSED");

    let added = a.admin("POST", "/ids").json(&json!({ "route": "/shops/{id}", "ids": [77, "abc"] })).await;
    assert_eq!((added.status, &added.json()["applied"]), (200, &json!(2)));
    assert_eq!([b.get("/shops/77").await.status, b.get("/shops/abc").await.status], [200, 200]);

    for (body, field) in [
        (json!({ "route": "/other", "ids": [1] }), "route"),
        (json!({ "route": "/shops/{id}", "ids": [1, null] }), "ids[1]"),
        (json!({ "route": "/shops/{id}", "ids": [] }), "ids"),
    ] {
        assert_eq!(a.admin("POST", "/ids").json(&body).await.json()["field"], field);
    }
}

#[tokio::test]
async fn the_hottest_key_is_listed() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "").await;
    eventually("it is listed", async || {
        Crowd::of(50, |_| node.get("/popular")).replies().await;
        node.admin("GET", "/hot").await.json()["keys"][0]["url"] == "shop.test/popular"
    })
    .await;
}

#[tokio::test]
async fn the_state_counts_what_happened() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "memory.size = '16MiB'\n[[route]]\npath = '/a'\n[[route]]\npath = '/idle'").await;
    for _ in 0..3 {
        node.get("/a").await;
    }
    node.get("/b").header("authorization", "Bearer x").await;
    eventually("the entry is counted", async || state(&node).await["memory"]["bytes"].as_u64() > Some(0)).await;
    let state = state(&node).await;
    assert_eq!(state["outcomes"], json!({ "hit": 2, "miss": 1, "pass": 1 }));
    let routes = json!([
        { "name": "/a", "outcomes": { "hit": 2, "miss": 1 } },
        { "name": "default", "outcomes": { "pass": 1 } },
    ]);
    assert_eq!(state["routes"], routes);
    assert_eq!([&state["origin"]["calls"], &state["memory"]["limit"]], [2, 16 << 20]);
    assert_eq!([&state["redis"], &state["buttons"]], [&json!(null), &json!([])]);
}
