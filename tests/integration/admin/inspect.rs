//! `/inspect`: what is stored, or why not.

use serde_json::{Value, json};

use crate::support::*;

async fn inspect(node: &Node, path: &str, headers: &[&str]) -> Value {
    let question = json!({ "url": format!("http://shop.test{path}"), "headers": headers });
    node.admin("POST", "/inspect").json(&question).await.json()
}

#[tokio::test]
async fn a_stored_reply_shows_its_route_tier_lifetime_and_tags_without_an_origin_call() {
    let origin = Origin::answering(|_| Reply::ok("shop").header("cache-tag", "shops")).await;
    let route = "[[route]]\npath = '/shops/{id}'\nttl = '10m'\njitter = 0.0\ntags = ['shop-{id}']";
    let node = Node::start(&origin, route).await;
    assert_eq!(inspect(&node, "/shops/7", &[]).await["verdict"], "absent");
    assert_eq!(origin.total(), 0);

    node.get("/shops/7").header("accept", "*/*").await;
    let found = node.admin("GET", "/inspect?url=http://shop.test/shops/7").await.json();
    assert_eq!((&found["verdict"], &found["route"]), (&json!("fresh"), &json!("/shops/{id}")), "{found}");
    assert_eq!(found["key"].as_str().unwrap().len(), 32);
    let stored = &found["variants"][0];
    assert_eq!([&stored["tier"], &stored["status"], &stored["lifetime"]], [&json!("memory"), &json!(200), &json!(600)]);
    assert!((500..=600).contains(&stored["ttl"].as_i64().unwrap()), "{stored}");
    for tag in ["shop-7", "shops"] {
        assert!(stored["tags"].as_array().unwrap().contains(&json!(tag)), "{stored}");
    }

    node.purge(&json!({ "tags": ["shop-7"] })).await;
    assert_eq!(inspect(&node, "/shops/7", &[]).await["verdict"], "absent");
}

#[tokio::test]
async fn request_headers_pick_the_variant() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "").await;
    node.get("/a").header("x-tenant", "north").await;
    let north = inspect(&node, "/a", &["X-Tenant: north", "Accept:"]).await;
    assert_eq!((&north["verdict"], &north["selecting"]), (&json!("fresh"), &json!(["x-tenant"])));
    let south = node.admin("GET", "/inspect?url=http://shop.test/a&header=X-Tenant:+south&header=Accept:").await.json();
    assert_eq!(south["verdict"], "absent");
    assert_ne!(south["key"], north["key"]);
}

#[tokio::test]
async fn a_reply_that_only_redis_holds_is_shown_there() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let [a, b] = Node::fleet(&origin, redis.url(), &patient("")).await;
    a.get("/a").header("accept", "*/*").await;
    eventually("it is in Redis", async || inspect(&b, "/a", &[]).await["variants"][0]["tier"] == "redis").await;
    assert_eq!(inspect(&b, "/a", &[]).await["verdict"], "fresh");
}

#[tokio::test]
async fn a_pass_and_an_unstorable_reply_give_their_reasons() {
    let origin = Origin::answering(|_| Reply::ok("mine").cache_control("private")).await;
    let node = Node::start(&origin, "").await;
    let pass = inspect(&node, "/a", &["Cookie: theme=midnight"]).await;
    assert_eq!((&pass["verdict"], &pass["reason"]["fix"]), (&json!("pass"), &json!("ignore_cookies = [\"theme\"]")));
    assert!(!pass.to_string().contains("midnight"), "{pass}");

    node.get("/a").header("accept", "*/*").await;
    assert_eq!(inspect(&node, "/a", &[]).await["reason"]["code"], "private");
}

#[tokio::test]
async fn a_request_that_would_be_refused_gives_its_guard_and_costs_that_guard_nothing() {
    let origin = Origin::counting().await;
    let toml = format!(
        "[[route]]\npath = '/shops/{{id}}'\norigin = '{}'\nparams.id.min = 1\n\
         bloom = {{ param = 'id', source = 'ids', probes = 1 }}",
        origin.url()
    );
    let node = Setup::new(&toml).file("ids", "7").start().await;
    node.until("seawall_bloom_ids", 1).await;
    for (path, code, cause) in
        [("/shops/0", "params", "at least 1"), ("/shops/8", "bloom", "does not know"), ("/a", "no-route", "No route")]
    {
        for headers in [&[][..], &["Cookie: id=1"]] {
            let found = inspect(&node, path, headers).await;
            assert_eq!([&found["verdict"], &found["reason"]["code"]], ["refused", code], "{found}");
            assert!(found["summary"].as_str().unwrap().contains(cause), "{found}");
        }
    }
    assert_eq!(inspect(&node, "/shops/7", &[]).await["verdict"], "absent");
    assert_eq!(node.metric("seawall_guard_refusals_total").await, 0.0);
    assert_eq!(node.get("/shops/8").await.status, 200, "the one probe is unspent");
}

#[tokio::test]
async fn a_copy_in_memory_is_shown_though_a_guard_would_refuse_its_miss() {
    let origin = Origin::answering(|_| Reply::status(404)).await;
    let toml = "[[route]]\npath = '/shops/{id}'\nnegative_ttl = '1h'\nbloom = { param = 'id', source = 'ids' }";
    let node = Setup::new(toml).origin(&origin).file("ids", "7").start().await;
    node.until("seawall_bloom_ids", 1).await;
    node.get("/shops/8").header("accept", "*/*").await;
    assert_eq!(inspect(&node, "/shops/8", &[]).await["verdict"], "fresh");
}

#[tokio::test]
async fn a_bad_question_names_its_field() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "").await;
    for (query, field) in [
        ("", "url"),
        ("url=/a", "url"),
        ("url=ftp://shop.test/a", "url"),
        ("url=http://shop.test/a?x=1&y=2", "y"),
        ("url=http://shop.test/a&header=Accept", "headers[0]"),
        ("url=http://shop.test/a&header=a:b&header=c:d%0Ae", "headers[1]"),
    ] {
        let refusal = node.admin("GET", &format!("/inspect?{query}")).await;
        assert_eq!((refusal.status, &refusal.json()["field"]), (400, &json!(field)), "{query}");
    }
}
