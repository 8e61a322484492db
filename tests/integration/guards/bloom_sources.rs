//! Where a Bloom filter's ids come from, and what happens when they do not.

use std::time::Duration;

use super::shop::*;
use crate::support::*;

#[tokio::test]
async fn every_id_passes_until_the_filter_has_loaded() {
    let shop = Shop::listing("").await;
    shop.list(503, "");
    let node = Node::start(&shop.origin, &shop.route("")).await;
    node.logged("letting every id through").await;
    assert!(knows(&node, "8").await);
    shop.list(200, "7");
    loaded(&node).await;
    assert!(knows(&node, "7").await && !knows(&node, "8").await);
}

#[tokio::test]
async fn a_source_that_fails_or_comes_back_empty_keeps_the_old_filter() {
    let shop = Shop::listing("7").await;
    let node = Node::start(&shop.origin, &shop.route("rebuild = '1s'")).await;
    loaded(&node).await;
    for (status, list, cause) in [(500, "8", "answered 500"), (200, "[]", "no ids"), (200, "<h1>Sign in</h1>", "HTML")]
    {
        shop.list(status, list);
        node.logged(cause).await;
        assert!(knows(&node, "7").await && !knows(&node, "8").await, "{cause}");
    }
    shop.list(200, "8");
    learns(&node, "8").await;
    assert!(!knows(&node, "7").await);
}

#[tokio::test]
async fn a_rebuild_leaves_no_gap_and_loses_no_id_made_meanwhile() {
    let shop = Shop::listing("7").await;
    let node = Node::start(&shop.origin, &shop.route("rebuild = '1s'")).await;
    loaded(&node).await;
    shop.listing.close();
    shop.list(200, "7\n9");
    shop.holds_a_listing().await;
    node.ask("PUT", "/shops/8").await;
    assert!(!knows(&node, "9").await);
    shop.listing.open();
    eventually("the new filter is in use", async || {
        assert!(knows(&node, "7").await && knows(&node, "8").await && !knows(&node, "10").await);
        knows(&node, "9").await
    })
    .await;
    assert!(knows(&node, "8").await);
}

#[tokio::test]
async fn a_file_is_found_beside_the_settings_and_read_again_when_it_changes() {
    let shop = Shop::listing("").await;
    let saved = "\u{feff}Our shops\r\n\r\nName;ID\r\n\"Tea; cake\";7\r\n";
    let node = Setup::new(&route("ids.csv", "")).origin(&shop.origin).file("ids.csv", saved).start().await;
    node.until("seawall_bloom_ids", 1).await;
    assert!(knows(&node, "7").await && !knows(&node, "8").await);
    std::fs::write(node.path("ids.csv"), gzip("[8]")).unwrap();
    learns(&node, "8").await;
    assert!(!knows(&node, "7").await);
}

#[tokio::test]
async fn a_redis_set_is_read_whole_and_one_that_vanishes_midway_keeps_the_old_filter() {
    let (redis, shop) = (Redis::start().await, Shop::listing("").await);
    redis.command(&(1..=20_000).fold("SADD shop:ids".to_owned(), |line, id| format!("{line} {id}"))).await;
    let relay = Relay::to(redis.port).await;
    let toml = patient(&route("redis-set://shop:ids", "rebuild = '1s'"));
    let node = Node::joined(&shop.origin, relay.url(), &toml).await;
    node.until("seawall_bloom_ids", 20_000).await;
    let scans = redis.info("cmdstat_sscan").await;
    relay.slow(Duration::from_millis(50));
    eventually("the set is read again", async || redis.info("cmdstat_sscan").await != scans).await;
    redis.command("DEL shop:ids").await;
    node.logged("the set is empty").await;
    assert_eq!(node.metric("seawall_bloom_ids").await, 20_000.0);
    assert!(knows(&node, "1").await && knows(&node, "20000").await && !knows(&node, "20001").await);
}

#[tokio::test]
async fn a_source_gets_its_credentials_and_neither_the_log_nor_another_server_does() {
    let elsewhere = Origin::counting().await;
    let target = elsewhere.url();
    let source = Origin::answering(move |_| Reply::status(302).header("location", &target)).await;
    let toml = route(&format!("{}/ids?token=hunter2", source.url()), "headers = { X-Api-Key = 'hunter3' }");
    let node = Node::start(&source, &toml).await;
    node.logged("answered 302").await;
    assert_eq!(source.last_call().header("x-api-key"), "hunter3");
    source.stop().await;
    node.logged("error sending request").await;
    assert_eq!(elsewhere.total(), 0);
    assert!(!node.log().contains("hunter"), "{}", node.log());
}

#[tokio::test]
async fn a_list_past_the_size_limit_is_refused_while_clients_are_served() {
    let announced = Origin::answering(|_| Reply::raw("HTTP/1.1 200 OK\r\ncontent-length: 9000000000\r\n\r\n7\n")).await;
    let shop = Shop::listing("").await;
    let sparse = tempfile::NamedTempFile::new().unwrap();
    sparse.as_file().set_len((512 << 20) + 1).unwrap();
    for source in [&announced.url(), sparse.path().to_str().unwrap()] {
        let node = Node::start(&shop.origin, &route(source, "")).await;
        node.logged("larger than the limit of 512").await;
        assert!(knows(&node, "8").await);
    }
}

#[tokio::test]
async fn an_https_source_is_read_only_if_its_certificate_is_trusted() {
    let shop = Shop::listing("7").await;
    let [own, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    let secure = Setup::new("server.tls = { cert = 'cert', key = 'key' }").origin(&shop.origin);
    let secure = secure.file("cert", own.cert.pem()).file("key", own.signing_key.serialize_pem());
    let secure = secure.file("other", other.cert.pem()).start().await;
    let trusting = |file| {
        let setup = Setup::new(&route(&format!("https://{}/ids", secure.address), "")).origin(&shop.origin);
        setup.env("SSL_CERT_FILE", secure.path(file).to_str().unwrap()).start()
    };
    trusting("other").await.logged("invalid peer certificate").await;
    assert_eq!(shop.listings(), 0);
    trusting("cert").await.until("seawall_bloom_ids", 1).await;
}
