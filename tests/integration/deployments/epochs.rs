//! When records may have been lost, nothing from before is trusted.

use std::collections::BTreeMap;

use fred::types::Value;
use serde_json::json;

use super::common::*;
use crate::support::*;

#[tokio::test]
async fn any_damage_to_the_log_starts_a_new_epoch() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let [a, b] = Node::fleet(&origin, redis.url(), PATIENT).await;
    let damages = [
        "FLUSHALL",
        "DEL seawall:{log}:state",
        "DEL seawall:{log}:stream",
        "SET seawall:{log}:state foreign",
        "SET seawall:{log}:stream foreign",
        "XTRIM seawall:{log}:stream MAXLEN 0",
        "XADD seawall:{log}:stream * foreign entry",
        "HSET seawall:{log}:state epoch foreign",
        "HSET seawall:{log}:state head -1",
        "HSET seawall:{log}:state born 99999999999999",
    ];
    for (round, damage) in damages.into_iter().enumerate() {
        let (path, epochs) = (format!("/{round}"), b.metric("seawall_epochs_total").await);
        cache_everywhere(&[&a, &b], &path).await;
        redis.command(damage).await;
        eventually(&format!("{damage} is noticed"), async || b.metric("seawall_epochs_total").await > epochs).await;
        whole(&[&a, &b]).await;
        assert_eq!(b.get(&path).await.seen(), ("STALE", "v1"), "{damage}");
        assert_stale_until_refreshed(&b, &path, "v1").await;
    }
}

#[tokio::test]
async fn an_entry_in_redis_from_another_epoch_is_a_miss() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let [a, b] = Node::fleet(&origin, redis.url(), PATIENT).await;
    a.get("/a").await;
    eventually("it is stored", async || !redis.keys("*:e:*").await.is_empty()).await;
    redis.command("DEL seawall:{log}:state").await;
    b.until("seawall_epochs_total", 1).await;
    whole(&[&a, &b]).await;
    assert_eq!(b.get("/a").await.seen(), ("MISS", "v2"));
}

#[tokio::test]
async fn a_step_back_of_the_clock_in_redis_lengthens_no_entrys_life() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let [a, b] = Node::fleet(&origin, redis.url(), PATIENT).await;
    a.get("/a").await;
    eventually("it is stored", async || !redis.keys("*:e:*").await.is_empty()).await;
    // Redis does not run under libfaketime. This is how an old epoch looks once the clock has lost an hour.
    let step = "for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
        local number, heard = string.match(redis.call('HGET', KEYS[1], field), '^(%d+) (%d+)$')
        if heard then redis.call('HSET', KEYS[1], field, string.format('%d %d', number, heard + 3600000)) end
    end";
    redis.attempt(["EVAL", step, "1", "seawall:{log}:state"].map(Value::from).to_vec()).await.unwrap();
    b.until("seawall_epochs_total", 1).await;
    whole(&[&a, &b]).await;
    assert_eq!(b.get("/a").await.seen(), ("MISS", "v2"));
    assert_eq!(b.metric("seawall_epochs_total").await, 1.0);
}

#[tokio::test]
async fn a_redis_that_comes_back_with_old_data_cannot_undo_a_purge_with_or_without_info() {
    for config in ["", "rename-command INFO \"\""] {
        let (origin, mut redis) = (Origin::counting().await, Redis::with(config).await);
        let [a, b] = Node::fleet(&origin, redis.url(), PATIENT).await;
        cache_everywhere(&[&a, &b], "/a").await;
        redis.command("SAVE").await;
        assert_eq!(a.ask("PUT", "/a").await.status, 200);
        let before = epoch(&redis).await;

        redis.restart().await;
        assert_eq!(redis.keys("*:e:*").await.len(), 1);
        eventually("a new epoch has begun", async || epoch(&redis).await != before).await;
        let newcomer = Node::joined(&origin, redis.url(), PATIENT).await;
        whole(&[&a, &b, &newcomer]).await;
        assert_eq!(newcomer.get("/a").await.seen(), ("MISS", "v2"), "{config}");
    }
}

/// As when Sentinels fail back to a master that has never stopped being one.
#[tokio::test]
async fn an_earlier_epoch_that_comes_back_cannot_undo_a_purge() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let [a, b] = Node::fleet(&origin, redis.url(), PATIENT).await;
    cache_everywhere(&[&a, &b], "/a").await;
    let first = epoch(&redis).await;
    redis.command("SWAPDB 0 1").await;
    eventually("a second epoch has begun", async || epoch(&redis).await.is_some()).await;
    whole(&[&a, &b]).await;
    assert_eq!(a.ask("PUT", "/a").await.status, 200);

    redis.command("SWAPDB 0 1").await;
    assert_eq!(redis.keys("*:e:*").await.len(), 1);
    eventually("a third epoch has begun", async || epoch(&redis).await != first).await;
    whole(&[&a, &b]).await;
    let newcomer = Node::joined(&origin, redis.url(), PATIENT).await;
    assert_eq!(newcomer.get("/a").await.seen(), ("MISS", "v2"));
}

#[tokio::test]
async fn a_node_that_finds_records_missing_doubts_its_memory_and_troubles_no_other() {
    for in_the_middle in [false, true] {
        let (origin, redis) = (Origin::counting().await, Redis::start().await);
        let (near, far, relay) = pair_with_relay(&origin, &redis, "redis.timeout = '2s'").await;
        for path in ["/a", "/other"] {
            cache_everywhere(&[&near, &far], path).await;
        }
        cut_off(&far, &relay).await;
        near.ask("PUT", "/a").await;
        near.until("seawall_outbox_records", 0).await;
        let (born, head): (u64, u64) = redis.run("HMGET seawall:{log}:state born head").await;
        near.purge(&nothing()).await;
        near.until("seawall_outbox_records", 0).await;
        let loss = if in_the_middle { format!("XDEL $ {born}-{head}") } else { "XTRIM $ MAXLEN 1".into() };
        redis.command(&loss.replace('$', "seawall:{log}:stream")).await;

        relay.mend();
        far.until("seawall_redis_up", 1).await;
        assert_stale_until_refreshed(&far, "/a", "v1").await;
        assert_eq!(near.get("/other").await.seen(), ("HIT", "v1"));
        assert_eq!(near.metric("seawall_epochs_total").await, 0.0);
    }
}

#[tokio::test]
async fn a_new_node_takes_from_redis_only_what_no_earlier_purge_covers() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let [first] = Node::fleet(&origin, redis.url(), PATIENT).await;
    for path in ["/kept", "/hard", "/soft"] {
        first.get(path).await;
    }
    eventually("they are stored", async || redis.keys("*:e:*").await.len() == 3).await;
    first.purge(&json!({ "prefixes": ["/hard"] })).await;
    first.purge(&json!({ "prefixes": ["/soft"], "soft": true })).await;
    let [second] = Node::fleet(&origin, redis.url(), PATIENT).await;
    assert_eq!(second.get("/kept").await.seen(), ("HIT", "v1"));
    assert_eq!(second.get("/hard").await.seen(), ("MISS", "v2"));
    assert_eq!(second.get("/soft").await.seen(), ("STALE", "v1"));
}

#[tokio::test]
async fn a_purge_is_answered_202_while_an_epoch_settles() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let [node] = Node::fleet(&origin, redis.url(), "").await;
    eventually("a purge meets a new epoch", async || {
        redis.command("FLUSHALL").await;
        let purged = node.purge(&nothing()).await;
        purged.status == 202 && purged.text().contains("only just formed")
    })
    .await;
    whole(&[&node]).await;
}

#[tokio::test]
async fn a_silent_node_is_named_in_the_answer_and_waited_for_only_once() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let (near, far, relay) = pair_with_relay(&origin, &redis, "redis.timeout = '2s'\ncache.purge_wait = '1s'").await;
    cut_off(&far, &relay).await;
    // Membership lasts 5 s, which would not be enough for these if each waited its full second.
    for _ in 0..6 {
        let purged = near.purge(&nothing()).await;
        assert_eq!((purged.status, &purged.json()["applied"], &purged.json()["nodes"]), (202, &json!(1), &json!(2)));
    }
    whole(&[&near]).await;
    relay.mend();
    whole(&[&near, &far]).await;
}

#[tokio::test]
async fn the_log_keeps_its_form() {
    let (origin, redis) = (Origin::counting().await, Redis::start().await);
    let [node] = Node::fleet(&origin, redis.url(), PATIENT).await;
    node.purge(&json!({ "tags": ["a"] })).await;
    let state: BTreeMap<String, String> = redis.run("HGETALL seawall:{log}:state").await;
    let name = state.keys().find_map(|field| field.strip_prefix("n:")).unwrap();
    assert_eq!(Vec::from_iter(state.keys()), ["born", "epoch", "head", "last", &format!("n:{name}"), "server"]);

    let batches = redis.run::<Value>("XREVRANGE seawall:{log}:stream + - COUNT 2").await.into_array();
    let [(id, last), (_, before)] =
        [0, 1].map(|at| batches[at].clone().convert::<(String, Vec<bytes::Bytes>)>().unwrap());
    assert_eq!(id, format!("{}-{}", state["born"], state["head"]));
    let record = b"\x01\x05\0\0\0\x17\x76\x2f\xdd\xd9\x69\xa4\x53\x92\x5d\x65\x71\x7a\xc3\xee\xa7";
    let expected: [&[u8]; 10] = [
        b"after",
        &before[3],
        b"token",
        state["last"].as_bytes(),
        b"count",
        b"1",
        b"writer",
        name.as_bytes(),
        b"records",
        record,
    ];
    assert_eq!(last, expected);
}
