//! "Not found" in the shape of a 200.

use crate::support::*;

const ROUTE: &str = r#"[[route]]
path = '/shops/{id}'
ttl = '1h'
negative_ttl = '2s'
negative_bodies = ['null', '[]', '{"success":false}']"#;

async fn origin() -> Origin {
    Origin::answering(|call| {
        let body = match (call.path(), call.nth) {
            ("/shops/null" | "/shops/gzip", 1) => "null\n",
            ("/shops/empty", 1) => "[ ]",
            ("/shops/failed", 1) => r#"{"message": "no such shop", "success": false}"#,
            _ => r#"{"success": true, "data": null}"#,
        };
        let reply = Reply::ok(body).header("content-type", "application/json");
        if call.path() == "/shops/gzip" && call.header("accept-encoding") == "gzip" {
            return reply.body(super::shop::gzip(body)).header("content-encoding", "gzip");
        }
        reply
    })
    .await
}

#[tokio::test]
async fn a_negative_body_lasts_the_negative_ttl_and_is_never_served_stale() {
    let origin = origin().await;
    let node = Node::start(&origin, ROUTE).await;
    let get = |id| node.get(&format!("/shops/{id}")).header("accept-encoding", "gzip");
    let missing = ["null", "empty", "failed", "gzip"];
    for id in missing.into_iter().chain(["real"]) {
        let (first, second) = (get(id).await, get(id).await);
        assert_eq!((second.status, second.cache(), &second.body), (200, "HIT", &first.body), "{id}");
    }
    sleep_ms(2100).await;
    for id in missing {
        assert_eq!(get(id).await.cache(), "MISS", "{id}");
    }
    assert_eq!(get("real").await.cache(), "HIT");
}

#[tokio::test]
async fn a_write_to_the_collection_clears_negative_bodies_below_it_on_every_node() {
    let (redis, origin) = (Redis::start().await, origin().await);
    let [a, b] =
        Node::fleet(&origin, redis.url(), &(ROUTE.replace("2s", "1h") + "\n[cache]\npurge_wait = '10s'")).await;
    for node in [&a, &b] {
        assert_eq!(node.get("/shops/null").await.text(), "null\n");
        node.get("/shops/real").await;
    }
    a.ask("POST", "/shops").await;
    assert_eq!(b.get("/shops/null").await.json()["success"], true);
    assert_eq!(b.get("/shops/real").await.cache(), "HIT");
}
