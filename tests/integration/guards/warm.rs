//! Warm-up.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::shop::gzip;
use crate::support::*;

/// Orders a warm-up and returns its last progress.
async fn warm(node: &Node, order: Value) -> Value {
    let mut progress = node.admin("POST", "/warm").json(&order).await.json();
    let place = format!("/warm?id={}", progress["id"]);
    eventually("the warm-up has finished", async || {
        progress = node.admin("GET", &place).await.json();
        progress["finished"] == true
    })
    .await;
    progress
}

async fn is_cached(node: &Node, target: &str) -> bool {
    node.get(target).header("accept", "*/*").await.cache() == "HIT"
}

async fn is_ready(node: &Node) -> bool {
    node.admin("GET", "/readyz").await.status == 200
}

fn urls(count: usize) -> Vec<String> {
    (0..count).map(|n| format!("http://shop.test/{n}")).collect()
}

#[tokio::test]
async fn listed_urls_are_hits_from_the_start_and_readiness_waits_for_them() {
    let origin = Origin::counting().await;
    origin.hold();
    let toml = "[warm]\nurls = ['http://Shop.test/a']\nfile = 'urls.txt'\nhost = 'shop.test'\nready_wait = '5m'";
    let node =
        Setup::new(toml).origin(&origin).file("urls.txt", "\u{feff}Top pages\r\n/b?c=d\r\n\r\n/é\r\n/é").start().await;
    origin.reached(3).await;
    assert!(!is_ready(&node).await);
    origin.release();
    eventually("the node is ready", async || is_ready(&node).await).await;
    for target in ["/a", "/b?c=d", "/%C3%A9"] {
        assert!(is_cached(&node, target).await, "{target}");
    }
    assert_eq!((origin.total(), node.metric(r#"seawall_warmed_total{result="ok"}"#).await), (3, 3.0));
}

#[tokio::test]
async fn readiness_waits_no_longer_than_it_was_told() {
    let origin = Origin::counting().await;
    origin.hold();
    let node = Node::start(&origin, "[warm]\nurls = ['http://shop.test/a']\nready_wait = '1s'").await;
    eventually("the node is ready", async || is_ready(&node).await).await;
    assert!(node.events("warm-up finished").is_empty());
}

#[tokio::test]
async fn failures_are_listed_with_their_cause_and_stop_nothing() {
    let origin = Origin::answering(|call| match call.path() {
        "/broken" => Reply::status(500),
        "/private" => Reply::ok("").cache_control("private"),
        _ => call.versioned(),
    })
    .await;
    let node = Node::start(&origin, "warm.concurrency = 1").await;
    let bad = ["http://shop.test/broken?token=hunter2", "http://shop.test/private", "/no-host", "shop.test/a"];
    let progress = warm(&node, json!({ "urls": ([&bad[..], &["http://shop.test/good"]].concat()) })).await;
    assert_eq!([&progress["total"], &progress["done"], &progress["failed"]], [5, 5, 4]);
    for (index, cause) in ["answered 500", "private", "needs a host", "not a URL"].into_iter().enumerate() {
        assert!(progress["failures"][index]["error"].as_str().unwrap().contains(cause), "{progress}");
    }
    assert!(is_cached(&node, "/good").await);
    assert!(!progress.to_string().contains("hunter2") && !node.log().contains("hunter2"));
    assert_eq!(node.admin("POST", "/warm").json(&json!({})).await.status, 400);
}

#[tokio::test]
async fn a_body_that_turns_out_too_large_is_a_failure() {
    let origin = Origin::answering(|call| {
        let size = call.path()[1..].parse().unwrap();
        Reply::status(200).streamed(async move |feed| _ = feed.send(vec![7; size]).await)
    })
    .await;
    let node = Node::start(&origin, "cache.max_object_size = '1KiB'").await;
    let progress = warm(&node, json!({ "urls": ["http://shop.test/1024", "http://shop.test/1025"] })).await;
    assert_eq!([&progress["done"], &progress["failed"]], [2, 1]);
    assert_eq!(progress["failures"][0]["url"], "http://shop.test/1025");
    assert!(progress["failures"][0]["error"].as_str().unwrap().contains("too large"), "{progress}");
    assert!(is_cached(&node, "/1024").await);
}

#[tokio::test]
async fn joining_a_fetch_that_has_no_room_is_a_failure() {
    let end = Gate::closed();
    let held = end.clone();
    let origin = Origin::answering(move |call| match (call.path(), held.clone()) {
        ("/slow", end) => Reply::status(200).header("content-length", "6000000").streamed(async move |feed| {
            feed.send("start").await;
            end.passed().await;
        }),
        _ => Reply::ok(vec![7; 5_000_000]),
    })
    .await;
    let node = Node::start(&origin, "memory.size = '64MiB'").await;
    let _takes_the_room = node.get("/slow").open().await.unwrap();
    origin.hold();
    let leader = node.get("/other").header("accept", "*/*").spawn();
    origin.reached(2).await;
    let (progress, ()) = tokio::join!(warm(&node, json!({ "urls": ["http://shop.test/other"] })), async {
        node.until("seawall_waiters", 1).await;
        origin.release();
        leader.await.unwrap();
    });
    assert_eq!(progress["failed"], 1, "{progress}");
    assert!(!is_cached(&node, "/other").await);
}

#[tokio::test]
async fn each_set_of_headers_warms_its_own_variant() {
    let origin = Origin::answering(|call| Reply::ok(call.header("accept-language"))).await;
    let toml =
        "[warm]\nurls = ['http://shop.test/a']\nheaders = [{ Accept-Language = 'de' }, { Accept-Language = 'fr' }]";
    let node = Node::start(&origin, toml).await;
    node.logged("warm-up finished").await;
    warm(&node, json!({ "headers": { "Accept-Language": "it" } })).await;
    for language in ["de", "fr", "it"] {
        assert_eq!(node.get("/a").header("accept-language", language).await.seen(), ("HIT", language));
    }
}

#[tokio::test]
async fn a_sitemap_index_is_followed_through_redirects_gzip_and_loops_on_the_origin_only() {
    let elsewhere = Origin::counting().await;
    let foreign = format!("{}/foreign.xml", elsewhere.url());
    let origin = Origin::answering(move |call| {
        let list = |root, kind, places: &[&str]| {
            let items: String = places.iter().map(|place| format!("<{kind}><loc>{place}</loc></{kind}>")).collect();
            format!("<{root} xmlns='http://www.sitemaps.org/schemas/sitemap/0.9'>{items}</{root}>")
        };
        let children = ["index.xml", "bomb.gz", "gone.xml", "pages.gz"].map(|name| format!("http://shop.test/{name}"));
        let [a, b, c, d] = children.each_ref().map(String::as_str);
        match call.path() {
            "/sitemap.xml" => Reply::status(301).header("location", "/index.xml"),
            "/index.xml" => Reply::ok(list("sitemapindex", "sitemap", &[a, b, c, d, &foreign])),
            "/bomb.gz" => Reply::ok(gzip(vec![b' '; 1 << 20]).repeat(65)),
            "/gone.xml" => Reply::status(404),
            "/pages.gz" => Reply::ok(gzip(list("urlset", "url", &["http://shop.test/a?b=1&amp;c=2"]))),
            "/foreign.xml" => Reply::ok("http://shop.test/d\n"),
            _ => call.versioned(),
        }
    })
    .await;
    let node = Node::start(&origin, "").await;
    let progress = warm(&node, json!({ "sitemap": "http://shop.test/sitemap.xml" })).await;
    assert_eq!([&progress["total"], &progress["failed"]], [4, 2], "{progress}");
    assert!(progress["failures"][0]["error"].as_str().unwrap().contains("larger than the limit of 64"), "{progress}");
    assert!(is_cached(&node, "/a?b=1&c=2").await && is_cached(&node, "/d").await);
    assert_eq!(elsewhere.total(), 0);
}

#[tokio::test]
async fn only_the_settings_can_name_a_sitemap_file() {
    let origin = Origin::counting().await;
    let sitemap = "<urlset><url><loc>http://shop.test/a</loc></url></urlset>";
    let node = Setup::new("[warm]\nsitemap = 'map.xml'\nat_start = false")
        .origin(&origin)
        .file("map.xml", sitemap)
        .start()
        .await;
    assert_eq!(warm(&node, json!({ "sitemap": node.path("map.xml") })).await["failed"], 1);
    assert_eq!(origin.total(), 0);
    warm(&node, json!({})).await;
    assert!(is_cached(&node, "/a").await);
}

#[tokio::test]
async fn warm_ups_together_keep_to_the_rate() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "warm.rate = '20/s'").await;
    let (urls, began) = (urls(21), Instant::now());
    tokio::join!(warm(&node, json!({ "urls": urls[..10] })), warm(&node, json!({ "urls": urls[10..] })));
    assert!(began.elapsed() >= Duration::from_secs(1));
    assert_eq!(origin.total(), 21);
}

#[tokio::test]
async fn a_slow_origin_gets_few_calls_at_once_and_orders_do_not_pile_up() {
    let origin = Origin::counting().await;
    origin.hold();
    let node = Node::start(&origin, "[warm]\nrate = '1000/s'\nconcurrency = 2").await;
    let mut statuses = Vec::new();
    for urls in urls(50).chunks(10) {
        statuses.push(node.admin("POST", "/warm").json(&json!({ "urls": urls })).await.status);
    }
    assert_eq!(statuses, [202, 202, 202, 202, 429]);
    origin.reached(8).await;
    sleep_ms(200).await;
    assert_eq!(origin.total(), 8);
    origin.release();
    origin.reached(40).await;
}

/// The origin's replies cannot be cached, so each node that warmed would show in its count.
#[tokio::test]
async fn one_node_of_a_fleet_warms_at_start_and_all_wait_for_it() {
    let (redis, origin) = (Redis::start().await, Origin::answering(|_| Reply::ok("").cache_control("no-store")).await);
    origin.hold();
    let nodes: [Node; 3] =
        Node::fleet(&origin, redis.url(), &patient(&format!("[warm]\nurls = {:?}\nready_wait = '5m'", urls(5)))).await;
    for node in &nodes {
        assert!(!is_ready(node).await);
    }
    origin.release();
    for node in &nodes {
        eventually("the node is ready", async || is_ready(node).await).await;
    }
    assert_eq!(origin.total(), 5);
    let task = redis.keys("seawall:once:1:warm:*:start").await.remove(0);
    assert_eq!(redis.run::<String>(&format!("GET {task}")).await, "done");
}

#[tokio::test]
async fn a_schedule_warms_once_per_fleet_each_time() {
    let (redis, origin) = (Redis::start().await, Origin::answering(|_| Reply::ok("").cache_control("no-store")).await);
    let toml = "[warm]\nurls = ['http://shop.test/a']\nat_start = false\nschedule = '* * * * * *'";
    let _nodes: [Node; 3] = Node::fleet(&origin, redis.url(), &patient(toml)).await;
    let (before, began) = (origin.total(), Instant::now());
    origin.reached(before + 5).await;
    assert!(began.elapsed() > Duration::from_millis(2500), "more than one node warmed");
}

#[tokio::test]
async fn a_reload_can_bring_a_schedule() {
    let origin = Origin::counting().await;
    let mut node = Node::start(&origin, "").await;
    node.rewrite("[warm]\nurls = ['http://shop.test/a']\nschedule = '* * * * * *'");
    node.signal(Signal::SIGHUP);
    node.logged("warm-up finished").await;
    assert!(is_cached(&node, "/a").await);
}

#[tokio::test]
async fn another_node_finishes_the_warm_up_of_one_that_dies() {
    let (redis, origin) = (Redis::start().await, Origin::counting().await);
    let toml = patient(&format!("[warm]\nurls = {:?}\nconcurrency = 1\nready_wait = '5m'", urls(3)));
    origin.hold();
    let mut first = Node::joined(&origin, redis.url(), &toml).await;
    origin.reached(1).await;
    let second = Node::joined(&origin, redis.url(), &toml).await;
    first.kill();
    origin.release();
    eventually("the other node is ready", async || is_ready(&second).await).await;
    for target in ["/0", "/1", "/2"] {
        assert!(is_cached(&second, target).await, "{target}");
    }
}

#[tokio::test]
async fn a_node_that_stops_gives_up_its_warm_up() {
    let origin = Origin::start(async |call| {
        sleep_ms(200).await;
        call.versioned()
    })
    .await;
    let toml = format!("server.shutdown_grace = '1h'\n[warm]\nurls = {:?}", urls(5000));
    let mut node = Node::start(&origin, &toml).await;
    origin.reached(20).await;
    node.signal(Signal::SIGTERM);
    assert!(node.exited().await.success());
    assert!(origin.total() < 5000);
}
