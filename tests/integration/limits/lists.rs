//! Tags, purges, the outbox and id lists.

use serde_json::json;

use super::*;

#[tokio::test]
async fn the_last_of_1024_tags_purges_and_a_reply_with_more_is_not_stored() {
    let pressed = Pressed::start("", |call| {
        let tags: Vec<_> = (1..=call.path()[1..].parse().unwrap()).map(|tag: usize| tag.to_string()).collect();
        call.versioned().header("surrogate-key", tags.join(" "))
    })
    .await;
    let node = &pressed.node;
    node.get("/1024").await;
    assert_eq!(node.get("/1024").await.seen(), ("HIT", "v1"));
    node.purge(&json!({ "tags": ["1024"] })).await;
    assert_eq!(node.get("/1024").await.seen(), ("MISS", "v2"));
    for target in ["/1025", "/30000"] {
        assert!(node.get(target).await.header("cache-status").contains("too-many-tags"));
        assert_eq!(node.get(target).await.text(), "v2");
    }
    pressed.assert_serves_others().await;
    pressed.assert_grew_less_than(32);
}

#[tokio::test]
async fn a_purge_that_never_ends_is_refused_and_purges_nothing() {
    let pressed = Pressed::start("", |call| call.versioned()).await;
    let mut caller = Wire::to(pressed.node.admin_address).await;
    caller.send("POST /purge HTTP/1.1\r\nhost: localhost\r\ntransfer-encoding: chunked\r\n\r\n").await;
    caller.send("c\r\n{\"all\":true}\r\n").await;
    pressed.assert_serves_others().await;
    let spaces = format!("{MIB:x}\r\n{}\r\n", " ".repeat(MIB));
    for _ in 0..5 {
        send_until_refused(&mut caller, spaces.as_bytes()).await;
    }
    assert_eq!(caller.status().await, 413);
    pressed.assert_serves_others().await;
    pressed.assert_grew_less_than(48);
}

#[tokio::test]
async fn the_outbox_and_the_ledger_stay_bounded_while_redis_is_away() {
    let mut redis = Redis::start().await;
    let pressed = Pressed::start(&format!("redis.url = '{}'", redis.url()), |call| call.versioned()).await;
    let node = &pressed.node;
    redis.kill();
    node.until("seawall_redis_up", 0).await;
    for batch in 0..30 {
        let tags: Vec<_> = (0..10_000).map(|tag| format!("{batch}-{tag}")).collect();
        assert_eq!(node.purge(&json!({ "tags": tags })).await.status, 202);
        assert!((10_000.0..=100_000.0).contains(&node.metric("seawall_outbox_records").await));
        pressed.assert_serves_others().await;
    }
    pressed.assert_grew_less_than(128);
}

#[tokio::test]
async fn an_id_list_that_never_ends_is_given_up_and_every_id_passes() {
    let source = Origin::answering(|call| match call.nth {
        1 => long_reply(usize::MAX, &open_gate()),
        _ => Reply::status(503),
    })
    .await;
    source.hold();
    let toml =
        format!("route = [{{ path = '/shops/{{id}}', bloom = {{ param = 'id', source = '{}' }} }}]", source.url());
    let pressed = Pressed::start(&toml, |call| call.versioned()).await;
    source.release();
    pressed.assert_serves_others().await;
    pressed.node.logged("larger than the limit of 512").await;
    assert_eq!(pressed.node.get("/shops/8").await.status, 200);
    pressed.assert_grew_less_than(1024);

    let ids = json!({ "route": "/shops/{id}", "ids": (0..10_001).collect::<Vec<_>>() });
    assert_eq!(pressed.node.admin("POST", "/ids").json(&ids).await.status, 413);
}
