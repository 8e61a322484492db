//! Steps that the tests of a fleet share.

use serde_json::{Value, json};

use crate::support::*;

/// Waits that a busy machine does not outlast.
pub const PATIENT: &str = "redis.timeout = '2s'\ncache.purge_wait = '10s'\n";

/// Has the first node fetch `target` and the others take it from Redis, and gives its body.
pub async fn cache_everywhere(nodes: &[&Node], target: &str) -> String {
    let body = nodes[0].get(target).await.text().to_owned();
    for node in nodes {
        // A node that asks while the first still stores its reply waits for that.
        assert_eq!(node.get(target).await.text(), body);
        assert_eq!(node.get(target).await.seen(), ("HIT", &*body));
    }
    body
}

/// Checks on a new path that one fetch serves both nodes, and that a write on either is seen on the other.
pub async fn assert_one_fleet(origin: &Origin, a: &Node, b: &Node, path: &str) {
    assert_eq!(cache_everywhere(&[a, b], path).await, "v1");
    for (writer, reader, version) in [(a, b, "v2"), (b, a, "v3")] {
        assert_eq!(writer.ask("PUT", path).await.status, 200);
        assert_eq!(cache_everywhere(&[reader, writer], path).await, version);
    }
    assert_eq!(origin.count(path), 5, "three reads and two writes");
}

/// Waits until all these nodes follow one log, and each one's purge is acknowledged by all.
pub async fn whole(nodes: &[&Node]) {
    for node in nodes {
        eventually("the fleet is whole", async || is_whole(node, nodes.len()).await).await;
    }
}

async fn is_whole(node: &Node, size: usize) -> bool {
    let purged = node.purge(&nothing()).await;
    purged.status == 200 && purged.json()["applied"] == size && node.metric("seawall_outbox_records").await == 0.0
}

pub fn nothing() -> Value {
    json!({ "tags": ["nothing"] })
}

pub async fn epoch(redis: &Redis) -> Option<String> {
    redis.run("HGET seawall:{log}:state epoch").await
}

/// Two nodes, of which the second reaches Redis through the relay.
pub async fn pair_with_relay(origin: &Origin, redis: &Redis, toml: &str) -> (Node, Node, Relay) {
    let relay = Relay::to(redis.port).await;
    let (near, far) = tokio::join!(Node::joined(origin, redis.url(), toml), Node::joined(origin, relay.url(), toml));
    whole(&[&near, &far]).await;
    (near, far, relay)
}

/// Returns once the node has noticed.
pub async fn cut_off(node: &Node, relay: &Relay) {
    relay.cut();
    node.until("seawall_redis_up", 0).await;
}

/// Waits for the refresh behind a stale copy, and checks that the old body is never again called fresh.
pub async fn assert_stale_until_refreshed(node: &Node, target: &str, old: &str) {
    eventually("the copy is refreshed", async || {
        let got = node.get(target).await;
        assert_ne!(got.seen(), ("HIT", old));
        got.text() != old
    })
    .await;
}
