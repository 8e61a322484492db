//! The advice names what costs hits, and following it brings them back.

use serde_json::Value;

use super::state;
use crate::support::*;

const LOG_LINE: &str = "requests keep missing the cache";

/// Sends requests until the log complains, checks the complaint, then applies the advice and expects a hit.
async fn follow_the_advice(ask: impl Fn(&Node, usize) -> Ask, subject: &str) {
    let origin = Origin::counting().await;
    let mut node = Node::start(&origin, "").await;
    let mut sent = 0;
    let mut send_more = async |node: &Node| {
        for _ in 0..150 {
            sent += 1;
            assert_ne!(ask(node, sent).await.cache(), "HIT");
        }
        !node.events(LOG_LINE).is_empty()
    };
    eventually("the log names the cause", async || send_more(&node).await).await;
    send_more(&node).await;

    let (state, lines) = (state(&node).await, node.events(LOG_LINE));
    let finding: &Value = &state["advice"][0]["findings"][0];
    assert_eq!(finding["subject"], subject, "{state}");
    assert_eq!(lines.iter().map(|line| &line["fix"]).collect::<Vec<_>>(), [&finding["fix"]]);
    assert!(!format!("{state}{}", node.log()).contains("hush"), "a value was shown");

    node.rewrite(&format!("[cache]\n{}", finding["fix"].as_str().unwrap()));
    node.restart().await;
    ask(&node, 1).await;
    assert_eq!(ask(&node, 2).await.cache(), "HIT");
}

#[tokio::test]
async fn the_header_that_splits_the_cache_is_named_with_its_fix() {
    let ask = |node: &Node, n| node.get("/a").header("accept", "*/*").header("x-visit", format!("hush-{n}"));
    follow_the_advice(ask, "x-visit").await;
}

#[tokio::test]
async fn the_cookie_that_forces_a_pass_is_named_with_its_fix() {
    follow_the_advice(|node, n| node.get("/a").header("cookie", format!("_ga=1; theme=hush-{n}")), "theme").await;
}

#[tokio::test]
async fn a_vary_header_that_splits_the_cache_is_named() {
    let origin = Origin::answering(|_| Reply::ok("").header("vary", "User-Agent")).await;
    let node = Node::start(&origin, "").await;
    for n in 0..10 {
        node.get("/a").header("user-agent", format!("browser/{n}")).await;
    }
    let finding = &state(&node).await["advice"][0]["findings"][0];
    assert_eq!([&finding["code"], &finding["subject"]], ["vary", "user-agent"]);
}

#[tokio::test]
async fn each_route_has_its_own_reasons() {
    let origin = Origin::answering(|call| match call.path() {
        "/cart" => Reply::ok("").cache_control("private"),
        _ => Reply::ok("").header("set-cookie", "id=1"),
    })
    .await;
    let node = Node::start(&origin, "[[route]]\npath = '/cart'").await;
    eventually("both routes are explained", async || {
        Crowd::of(20, |n| node.get(["/cart", "/login"][n % 2])).replies().await;
        let state = state(&node).await;
        let explains = |route, code| {
            state["advice"]
                .as_array()
                .unwrap()
                .iter()
                .any(|of| of["route"] == route && of["findings"][0]["code"] == code)
        };
        explains("/cart", "private") && explains("default", "set-cookie")
    })
    .await;
}
