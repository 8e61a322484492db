//! The access log.

use std::fs;

use regex::Regex;
use serde_json::{Value, json};

use crate::support::*;

const TO_FILE: &str = "[log]\naccess_file = 'access.log'\n";

async fn lines(node: &Node, count: usize) -> Vec<String> {
    let read = || fs::read_to_string(node.path("access.log")).unwrap_or_default();
    eventually("the lines are written", async || read().matches('\n').count() >= count).await;
    read().lines().map(String::from).collect()
}

async fn records(node: &Node, count: usize) -> Vec<Value> {
    lines(node, count).await.iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

async fn stop(node: &mut Node) {
    node.signal(Signal::SIGTERM);
    assert!(node.exited().await.success());
}

#[tokio::test]
async fn requests_are_logged_only_when_asked_for_and_up_to_the_last() {
    let origin = Origin::counting().await;
    for (toml, logged) in [("", false), ("log.access = 'combined'", true)] {
        let mut node = Node::start(&origin, toml).await;
        node.get("/last-request").await;
        stop(&mut node).await;
        assert_eq!(node.log().contains("/last-request"), logged);
    }
}

#[tokio::test]
async fn a_json_line_says_who_asked_for_what_and_how_it_was_answered() {
    let origin = Origin::counting().await;
    let toml = format!("server.trusted_proxies = '127.0.0.1'\n{TO_FILE}access = 'json'\nshow_query = 'page'");
    let node = Node::start(&origin, &format!("{toml}\n[[route]]\npath = '/shops/{{id}}'")).await;
    for _ in 0..2 {
        node.get("/shops/1?page=2&q=tea").header("x-forwarded-for", "192.0.2.7").await;
    }
    let records = records(&node, 2).await;
    let facts = ["client", "method", "host", "path", "query", "route", "status", "bytes", "cache"];
    assert_eq!(
        json!(facts.map(|name| &records[1][name])),
        json!(["192.0.2.7", "GET", SITE, "/shops/1", "page=2&q=*", "/shops/{id}", 200, 2, "HIT"])
    );
    assert_eq!(records[0]["cache"], "MISS");
}

#[tokio::test]
async fn a_clients_text_cannot_forge_a_combined_field() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, &format!("{TO_FILE}access = 'combined'")).await;
    node.get("/a%0A").header("user-agent", "x\" 500\t\\é").header("referer", "http://shop.test/b").await;
    let line = lines(&node, 1).await.remove(0);
    let start = Regex::new(r"^127\.0\.0\.1 - - \[\d\d/\w{3}/\d{4}(:\d\d){3} \+0000\] ").unwrap();
    let rest = r#""GET /a%0A HTTP/1.1" 200 2 "http://shop.test/b" "x\x22 500\x09\x5C\xC3\xA9""#;
    assert_eq!(start.replace(&line, ""), rest);
}

#[tokio::test]
async fn no_secret_reaches_any_log_or_metric() {
    let origin = Origin::answering(|call| match call.path() {
        "/broken" => Reply::hang_up(),
        _ => Reply::ok("").header("set-cookie", "id=hunter2"),
    })
    .await;
    let redis = Redis::start().await;
    let toml = "admin.token = 'hunter2-is-the-token'\nlog = { level = 'debug', access = 'json' }";
    let mut node = Node::joined(&origin, redis.url().replace("://", "://ann:hunter2@"), toml).await;
    let headers = [("authorization", "hunter2"), ("cookie", "hunter2"), ("referer", "http://a:hunter2@b/?t=hunter2")];
    for target in ["/a?odd_name=hunter2", "/a?hunter2", "/broken?api_key=hunter2", "/broken?q=hunter2"] {
        node.get(target).headers(&headers).await;
        node.get(target).await;
    }
    let metrics = node.admin("GET", "/metrics").await;
    stop(&mut node).await;
    assert!(node.log().contains("odd_name=*"));
    assert!(!node.log().contains("hunter2") && !metrics.text().contains("hunter2"));
}

#[tokio::test]
async fn a_client_that_leaves_is_logged_as_499() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, &format!("{TO_FILE}access = 'json'")).await;
    origin.hold();
    let leaving = node.get("/slow").spawn();
    origin.reached(1).await;
    leaving.abort();
    assert_eq!(records(&node, 1).await[0]["status"], 499);
}

#[tokio::test]
async fn a_rotated_file_is_started_anew() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, &format!("{TO_FILE}access = 'json'")).await;
    node.get("/before").await;
    lines(&node, 1).await;
    fs::rename(node.path("access.log"), node.path("access.log.1")).unwrap();
    node.get("/after").await;
    assert_eq!(records(&node, 1).await[0]["path"], "/after");
}

#[tokio::test]
async fn a_log_that_nobody_reads_blocks_no_request_and_no_shutdown() {
    let origin = Origin::counting().await;
    let mut node = Node::start(&origin, &format!("{TO_FILE}access = 'combined'")).await;
    fs::remove_file(node.path("access.log")).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(node.path("access.log")).status().unwrap().success());

    // Each of these bytes takes four in the log.
    let long = "é".repeat(1000);
    let ask = || node.get("/a").header("user-agent", &long);
    for _ in 0..100 {
        assert!(Crowd::of(50, |_| ask()).replies().await.iter().all(|got| got.status == 200));
        if node.metric("seawall_access_log_dropped_total").await > 0.0 {
            return stop(&mut node).await;
        }
    }
    panic!("the backlog has no bound");
}
