//! "Not found" in the shape of a 200.

use crate::support::*;

const ROUTE: &str = r#"[[route]]
path = '/shops/{id}'
ttl = '1h'
negative_ttl = '10m'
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
    for (negative_ttl, later) in [("10m", "HIT"), ("100ms", "MISS")] {
        let origin = origin().await;
        let node = Node::start(&origin, &ROUTE.replace("10m", negative_ttl)).await;
        let get = |id| node.get(&format!("/shops/{id}")).header("accept-encoding", "gzip");
        for (id, outcome) in [("null", later), ("empty", later), ("failed", later), ("gzip", later), ("real", "HIT")] {
            let first = get(id).await;
            sleep_ms(150).await;
            let second = get(id).await;
            assert_eq!((second.status, second.cache()), (200, outcome), "{id}");
            assert_eq!(second.body == first.body, outcome == "HIT", "{id}");
        }
    }
}

#[tokio::test]
async fn a_write_to_the_collection_clears_negative_bodies_below_it_on_every_node() {
    let (redis, origin) = (Redis::start().await, origin().await);
    let [a, b] = Node::fleet(&origin, redis.url(), &patient(ROUTE)).await;
    for node in [&a, &b] {
        assert_eq!(node.get("/shops/null").await.text(), "null\n");
        node.get("/shops/real").await;
    }
    a.ask("POST", "/shops").await;
    assert_eq!(b.get("/shops/null").await.json()["success"], true);
    assert_eq!(b.get("/shops/real").await.cache(), "HIT");
}
