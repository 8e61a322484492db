//! Changing the settings of a running node.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::join_all;

use crate::support::*;

const PASSING: &str = "[[route]]\npath = '/feed'\nenabled = false";

async fn reloaded(node: &Node, times: usize) {
    eventually("the node has reloaded", async || node.events("reloaded").len() >= times).await;
}

#[tokio::test]
async fn a_changed_file_applies_and_the_cache_and_counters_are_kept() {
    let origin = Origin::counting().await;
    let mut node = Node::start(&origin, "").await;
    node.get("/kept").await;
    node.get("/feed").await;

    node.rewrite(&format!("cache.ttl = '1h'\n{PASSING}"));
    reloaded(&node, 1).await;
    assert_eq!(node.get("/kept").await.seen(), ("HIT", "v1"));
    assert_eq!(node.get("/feed").await.seen(), ("PASS", "v2"));
    assert_eq!(node.metric("seawall_requests_total").await, 4.0);
}

#[tokio::test]
async fn sighup_reads_the_files_that_the_configuration_names_again() {
    let origin = Origin::answering(|_| Reply::status(503)).await;
    let toml = "[[route]]\npath = '/a'\nfallback.file = 'sorry.txt'";
    let node = Setup::new(toml).origin(&origin).file("sorry.txt", "old").start().await;
    assert_eq!(node.get("/a").await.text(), "old");

    fs::write(node.path("sorry.txt"), "new").unwrap();
    node.signal(Signal::SIGHUP);
    reloaded(&node, 1).await;
    assert_eq!(node.get("/a").await.text(), "new");
}

#[tokio::test]
async fn a_config_map_is_followed_through_its_symlink_swap() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "").await;
    let text = fs::read_to_string(node.path("proxy.toml")).unwrap();
    let link = |target: &str, name: &str| {
        symlink(target, node.path("link")).unwrap();
        fs::rename(node.path("link"), node.path(name)).unwrap();
    };
    for (version, text) in [("..v1", format!("{text}\n# mounted")), ("..v2", format!("{text}\n{PASSING}"))] {
        fs::create_dir(node.path(version)).unwrap();
        fs::write(node.path(version).join("proxy.toml"), text).unwrap();
    }
    link("..v1", "..data");
    link("..data/proxy.toml", "proxy.toml");
    reloaded(&node, 1).await;
    assert_eq!(node.get("/feed").await.cache(), "MISS");

    link("..v2", "..data");
    reloaded(&node, 2).await;
    assert_eq!(node.get("/feed").await.cache(), "PASS");
}

#[tokio::test]
async fn a_bad_or_missing_file_keeps_the_old_settings_and_says_why() {
    let origin = Origin::counting().await;
    let mut node = Node::start(&origin, PASSING).await;
    for (toml, why) in [("cache.ttl = 5", "cache.ttl: found a number"), ("route = [{ path = '/{' }]", "route.path: ")] {
        node.rewrite(toml);
        node.logged(why).await;
        assert_eq!(node.get("/feed").await.cache(), "PASS");
    }
    fs::remove_file(node.path("proxy.toml")).unwrap();
    node.logged("cannot read the file").await;
    assert_eq!(node.metric("seawall_reload_failed").await, 1.0);

    node.rewrite("");
    node.until("seawall_reload_failed", 0).await;
    assert_eq!(node.get("/feed").await.cache(), "MISS");
    assert_eq!(node.events("reload refused; the old settings stay").len(), 3);
}

#[tokio::test]
async fn a_setting_that_needs_a_restart_says_so_and_the_rest_applies() {
    let origin = Origin::counting().await;
    let mut node = Node::start(&origin, "").await;
    node.rewrite(&format!("server.workers = 1\nlog.access = 'json'\n{PASSING}"));
    reloaded(&node, 1).await;
    let settings = node.events("some changed settings need a restart")[0]["settings"].to_string();
    assert!(settings.contains("server") && settings.contains("log"), "{settings}");
    assert_eq!(node.get("/feed").await.cache(), "PASS");
}

#[tokio::test]
async fn a_new_admin_token_replaces_the_old_one() {
    let origin = Origin::counting().await;
    let mut node = Node::start(&origin, "admin.token = 'the-first-long-secret'").await;
    node.rewrite("admin.token = 'the-second-long-secret'");
    reloaded(&node, 1).await;
    for (token, status) in [("the-first-long-secret", 401), ("the-second-long-secret", 200)] {
        assert_eq!(node.admin("GET", "/hot").header("authorization", format!("Bearer {token}")).await.status, status);
    }
}

#[tokio::test]
async fn a_fetch_under_way_finishes_with_the_origin_it_began_with() {
    let (old, new) = (Origin::answering(|_| Reply::ok("old")).await, Origin::answering(|_| Reply::ok("new")).await);
    let mut node = Node::start(&old, "").await;
    old.hold();
    let under_way = node.get("/a").spawn();
    old.reached(1).await;

    node.rewrite(&format!("origin.url = '{}'", new.url()));
    reloaded(&node, 1).await;
    old.release();
    assert_eq!(under_way.await.unwrap().text(), "old");
    assert_eq!(node.get("/a").await.text(), "new");
}

#[tokio::test]
async fn reloads_under_load_fail_no_request_and_cost_no_origin_call() {
    let origin = Origin::counting().await;
    let mut node = Node::start(&origin, PASSING).await;
    let (address, done) = (node.address, AtomicBool::new(false));
    let clients = join_all(["/a", "/b", "/feed", "/feed"].map(async |path| {
        while !done.load(Ordering::Relaxed) {
            assert_eq!(Ask::new(address, "GET", path).await.status, 200);
        }
    }));
    let reloads = async {
        for round in 1..=10 {
            origin.reached(origin.total() + 5).await;
            node.rewrite(&format!("cache.ttl = '{round}h'\norigin.max_concurrency = {}\n{PASSING}", 50 + round));
            node.signal(Signal::SIGHUP);
            reloaded(&node, round).await;
        }
        done.store(true, Ordering::Relaxed);
    };
    tokio::join!(clients, reloads);
    assert_eq!((origin.count("/a"), origin.count("/b")), (1, 1));
}
