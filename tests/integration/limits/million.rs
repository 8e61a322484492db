//! A million distinct URLs, each with a tag of its own, and then a purge of every tag.

use futures_util::future::join_all;
use serde_json::json;

use super::*;

#[tokio::test]
#[ignore = "takes minutes; run it with --release, or set SEAWALL_TEST_URLS"]
async fn a_million_urls_and_tags_stay_within_the_budget_and_expire_in_redis() {
    let urls: usize = std::env::var("SEAWALL_TEST_URLS").map_or(1_000_000, |urls| urls.parse().unwrap());
    let redis = Redis::start().await;
    let toml = format!("memory.size = '64MiB'\ncache.ttl = '1h'\nredis.url = '{}'", redis.url());
    let pressed = Pressed::start(&toml, |call| Reply::ok("page.").header("surrogate-key", call.path())).await;
    let node = &pressed.node;
    let mut clients = join_all((0..CLIENTS).map(|_| Wire::to(node.address))).await;
    let batches = || (0..urls).step_by(BATCH).map(|first| first..urls.min(first + BATCH));
    for batch in batches() {
        join_all(clients.iter_mut().enumerate().map(async |(nth, client)| {
            for url in batch.clone().skip(nth).step_by(CLIENTS) {
                client.ask(&format!("GET /{url}"), "").await;
                assert_eq!(client.status().await, 200);
                client.until("page.").await;
            }
        }))
        .await;
        pressed.origin.forget_calls();
        pressed.assert_serves_hits().await;
    }
    eventually("memory is within its budget", async || node.metric("seawall_memory_bytes").await as usize <= 64 * MIB)
        .await;
    let keyspace = redis.run::<String>("INFO keyspace").await;
    let count = |name| keyspace.split([':', ',']).find_map(|field| field.strip_prefix(name)?.parse::<usize>().ok());
    let (keys, expiring) = (count("keys=").unwrap(), count("expires=").unwrap());
    assert!(keys > urls / 2 && keys - expiring <= 2, "only the log's two keys may last: {keyspace}");

    for batch in batches() {
        let tags: Vec<_> = batch.map(|url| format!("/{url}")).collect();
        assert!(node.purge(&json!({ "tags": tags })).await.status < 300);
    }
    for url in [0, urls - 1] {
        assert_eq!(node.get(&format!("/{url}")).await.cache(), "MISS");
    }
    pressed.assert_grew_less_than(256);
}

const CLIENTS: usize = 32;
const BATCH: usize = 10_000;
