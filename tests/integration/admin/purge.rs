//! `POST /purge`: its forms, its answers and its refusals.

use serde_json::json;

use crate::support::*;

const PAGES: [&str; 4] = ["/a/1", "/a/2?x=1&y", "/b", "/caf%C3%A9"];

async fn tagging_origin() -> Origin {
    Origin::answering(|call| call.versioned().header("surrogate-key", format!("page:{}", call.path()))).await
}

/// Asks for every page, and gives those that were not hits.
async fn gone(node: &Node) -> Vec<&'static str> {
    let mut gone = Vec::new();
    for page in PAGES {
        if node.get(page).await.cache() != "HIT" {
            gone.push(page);
        }
    }
    gone
}

#[tokio::test]
async fn each_form_purges_what_it_names_and_no_more() {
    let origin = tagging_origin().await;
    let node = Node::start(&origin, "").await;
    gone(&node).await;
    for (target, body, expected) in [
        ("/purge", r#"{"urls":["/b"]}"#, &PAGES[2..3]),
        ("/purge", r#"{"urls":["https://SHOP.test/a/2?x=1&y#top"]}"#, &PAGES[1..2]),
        ("/purge", r#"{"urls":["http://other.test/b"]}"#, &[]),
        ("/purge", r#"{"urls":["/café"]}"#, &PAGES[3..]),
        ("/purge", r#"{"prefixes":["/a/"],"tags":["page:/b"]}"#, &PAGES[..3]),
        ("/purge", r#"{"prefixes":["http://shop.test/a/*"]}"#, &PAGES[..2]),
        ("/purge", "\u{feff}{\r\n\"all\": true\r\n}\r\n", &PAGES),
        ("/purge?tag=page:/b&url=/a/1", "", &[PAGES[0], PAGES[2]]),
        ("/purge?url=%2Fa%2F2%3Fx%3D1%26y", "", &PAGES[1..2]),
        ("/purge?prefix=/a", r#"{"event":"a webhook's own payload"}"#, &PAGES[..2]),
        ("/purge?all", "", &PAGES),
    ] {
        let answer = node.admin("POST", target).body(body).await;
        assert_eq!(answer.json(), json!({ "complete": true, "applied": 1, "nodes": 1 }), "{body}");
        assert_eq!((answer.status, &gone(&node).await[..]), (200, expected), "{target} {body}");
    }
}

#[tokio::test]
async fn a_soft_purge_leaves_a_stale_copy() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "").await;
    node.get("/b").await;
    assert_eq!(node.admin("POST", "/purge?url=/b&soft=true").await.status, 200);
    assert_eq!(node.get("/b").await.seen(), ("STALE", "v1"));
}

#[tokio::test]
async fn a_malformed_purge_names_its_field_and_changes_nothing() {
    let origin = tagging_origin().await;
    let node = Node::start(&origin, "").await;
    gone(&node).await;
    for (target, body, field) in [
        ("/purge", r#"{"all":true,"url":["/b"]}"#, "url"),
        ("/purge", r#"{"urls":"/b"}"#, "urls"),
        ("/purge", r#"{"urls":["/b",7]}"#, "urls[1]"),
        ("/purge", r#"{"urls":["/b","shop.test/a/1"]}"#, "urls[1]"),
        ("/purge", r#"{"urls":["/a/*"]}"#, "urls[0]"),
        ("/purge", r#"{"urls":["/*/1"]}"#, "urls[0]"),
        ("/purge", r#"{"urls":["http://ann:pw@shop.test/b"]}"#, "urls[0]"),
        ("/purge", r#"{"urls":["/b"],"prefixes":[""]}"#, "prefixes[0]"),
        ("/purge", r#"{"prefixes":["/*/1"]}"#, "prefixes[0]"),
        ("/purge", r#"{"tags":["page:/b"," "]}"#, "tags[1]"),
        ("/purge", r#"{"all":"yes"}"#, "all"),
        ("/purge?all=maybe", "", "all"),
        ("/purge?all&tga=a", "", "tga"),
    ] {
        let refusal = node.admin("POST", target).body(body).await;
        assert_eq!((refusal.status, &refusal.json()["field"]), (400, &json!(field)), "{target} {body}");
    }
    for body in ["", "{}", r#"{"all":false}"#, r#"{"all":true"#, r#"{"all":true} x"#, "all=true", r#"[["/b"]]"#] {
        assert_eq!(node.admin("POST", "/purge").body(body).await.status, 400, "{body}");
    }
    assert_eq!(gone(&node).await, [""; 0]);
}

#[tokio::test]
async fn a_purge_may_reach_its_limits_but_not_pass_them() {
    let origin = tagging_origin().await;
    let node = Node::start(&origin, "").await;
    gone(&node).await;
    let urls = |count| json!({ "urls": (1..=count).map(|n| format!("/a/{n}")).collect::<Vec<_>>() });
    assert_eq!(node.purge(&urls(10_001)).await.status, 400);
    let announced = "POST /purge HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: 5000000\r\n\r\n";
    assert!(raw_exchange(node.admin_address, announced).await.starts_with("HTTP/1.1 413"));
    assert_eq!(gone(&node).await, [""; 0]);
    assert_eq!(node.purge(&urls(10_000)).await.status, 200);
    assert_eq!(gone(&node).await, ["/a/1"]);
}

#[tokio::test]
async fn the_answer_counts_the_nodes_and_is_202_while_one_lags_or_redis_is_away() {
    let (origin, mut redis) = (Origin::counting().await, Redis::start().await);
    let [a, b, _c] = Node::fleet(&origin, redis.url(), &patient("cache.purge_wait = '2s'")).await;
    let purge = json!({ "tags": ["a"] });
    let everyone = json!({ "complete": true, "applied": 3, "nodes": 3 });
    eventually("all three apply it", async || a.purge(&purge).await.json() == everyone).await;
    eventually("the state lists three", async || super::state(&a).await["fleet"].as_array().unwrap().len() == 3).await;

    b.pause();
    let partial = a.purge(&purge).await;
    assert_eq!((partial.status, &partial.json()["applied"], &partial.json()["nodes"]), (202, &json!(2), &json!(3)));
    b.resume();

    redis.kill();
    a.until("seawall_redis_up", 0).await;
    let queued = a.purge(&purge).await;
    assert_eq!(queued.status, 202);
    assert!(queued.json()["reason"].as_str().unwrap().contains("Redis"), "{}", queued.text());
    assert_eq!(super::state(&a).await["redis"]["up"], false);
    assert_eq!(a.admin("GET", "/readyz").await.status, 200);
}
