//! The connection to Redis, on its own, against each kind of deployment.

use std::sync::Arc;
use std::time::Duration;

use fred::interfaces::{KeysInterface, PubsubInterface, StreamsInterface};
use fred::types::Value;
use fred::types::scripts::Script;
use futures_util::future::{FutureExt, join_all};
use seawall::config::{RedisSettings, Secret};
use seawall::redis::connection::{Connection, RedisError, subscribe};
use seawall::redis::pieces::{self, Server};
use seawall::telemetry::Metrics;

use crate::support::*;

#[tokio::test]
async fn a_redis_that_starts_late_or_restarts_is_used_and_gets_its_scripts_again() {
    let mut redis = Redis::start().await;
    redis.kill();
    let connection = Connection::open(&settings(redis.url()), metrics()).unwrap();
    assert!(matches!(count(&connection, "n").await, Err(RedisError::Down)));
    let mut sessions = Vec::new();
    for _ in 0..2 {
        redis.restart().await;
        eventually("a script runs", async || count(&connection, "n").await.is_ok()).await;
        sessions.push(connection.session().unwrap());
    }
    assert_ne!(sessions[0], sessions[1]);
}

#[tokio::test]
async fn after_one_time_out_a_frozen_redis_is_not_waited_for_and_no_reply_goes_astray() {
    let redis = Redis::start().await;
    let connection = up(RedisSettings { timeout: Duration::from_millis(300), ..settings(redis.url()) }).await;
    redis.command("MSET a 1 b 2").await;
    redis.freeze();
    assert!(matches!(get(&connection, "a").await, Err(RedisError::Timeout)));
    assert!(matches!(get(&connection, "a").await, Err(RedisError::Down)));
    redis.thaw();
    in_time("Redis to be back", connection.up()).await;
    assert_eq!(get(&connection, "b").await.unwrap().as_deref(), Some("2"));
}

#[tokio::test]
async fn a_stall_of_the_node_itself_is_not_blamed_on_redis() {
    let redis = Redis::start().await;
    let connection = up(RedisSettings { timeout: Duration::from_secs(1), ..settings(redis.url()) }).await;
    // The whole runtime stands still between the command's queueing and its sending.
    let stall = async { std::thread::sleep(Duration::from_millis(1200)) };
    let (reply, ()) = tokio::join!(get(&connection, "a"), stall);
    assert_eq!(reply.unwrap(), None);
}

#[tokio::test]
async fn a_worker_with_a_long_queue_does_not_give_up_on_redis() {
    let redis = Redis::start().await;
    let connection = up(RedisSettings { timeout: Duration::from_millis(300), ..settings(redis.url()) }).await;
    // Every turn of the runtime takes longer than the time-out.
    let busy = async {
        loop {
            std::thread::sleep(Duration::from_millis(400));
            tokio::task::yield_now().await;
        }
    };
    tokio::select! {
        reply = get(&connection, "a") => assert_eq!(reply.unwrap(), None),
        () = busy => {}
    }
}

#[tokio::test]
async fn a_command_whose_socket_is_lost_is_not_sent_again() {
    let redis = Redis::start().await;
    let connection = up(settings(redis.url())).await;
    let blocked =
        connection.run_on(b"s", PATIENCE, |c| async move { c.xread::<Value, _, _>(None, Some(0), "s", "$").await });
    let cut = async {
        eventually("the read blocks", async || redis.info("blocked_clients").await == "1").await;
        redis.command("CLIENT KILL TYPE normal").await;
    };
    assert!(matches!(tokio::join!(blocked, cut).0, Err(RedisError::Failed(_))));
    eventually("it is back", async || get(&connection, "a").await.is_ok()).await;
    assert_eq!(redis.info("blocked_clients").await, "0");
}

#[tokio::test]
async fn past_8192_commands_in_flight_the_next_fails_at_once_and_costs_no_other() {
    let redis = Redis::start().await;
    let connection = up(RedisSettings { timeout: PATIENCE, ..settings(redis.url()) }).await;
    let session = connection.session();
    redis.command("SET a 1").await;
    redis.freeze();
    let mut reads: Vec<_> = (0..8192).map(|_| Box::pin(get(&connection, "a"))).collect();
    assert!(reads.iter_mut().all(|read| read.now_or_never().is_none()));
    assert!(matches!(get(&connection, "a").now_or_never(), Some(Err(RedisError::Busy))));
    redis.thaw();
    assert!(join_all(reads).await.into_iter().all(|read| read.unwrap().as_deref() == Some("1")));
    assert!(get(&connection, "a").await.is_ok() && connection.session() == session);
}

#[tokio::test]
async fn dropping_a_connection_or_a_subscription_closes_its_sockets() {
    let redis = Redis::start().await;
    let connection = up(settings(redis.url())).await;
    let messages = subscribe(&settings(redis.url()), metrics(), vec!["news".into()]).unwrap();
    eventually("both are there, and we", async || redis.info("connected_clients").await == "3").await;
    drop((connection, messages));
    eventually("only we are there", async || redis.info("connected_clients").await == "1").await;
}

#[tokio::test]
async fn a_subscription_outlives_a_restart() {
    let mut redis = Redis::start().await;
    let mut messages = subscribe(&settings(redis.url()), metrics(), vec!["news".into()]).unwrap();
    for text in ["before", "after"] {
        eventually("it listens", async || redis.run::<i64>(&format!("PUBLISH news {text}")).await == 1).await;
        assert_eq!(in_time("the message", messages.recv()).await, Some(("news".into(), text.into())));
        redis.restart().await;
    }
}

#[tokio::test]
async fn a_name_that_moves_to_a_new_master_is_followed() {
    let (old, new) = (Redis::start().await, Redis::start().await);
    let name = Relay::to(old.port).await;
    let connection = up(settings(name.url())).await;
    name.point_at(new.port);
    old.command(&format!("REPLICAOF 127.0.0.1 {}", new.port)).await;
    eventually("a write lands", async || count(&connection, "n").await.is_ok()).await;
    assert_eq!(new.run::<i64>("GET n").await, 1);
}

#[tokio::test]
async fn a_sentinel_failover_is_followed_while_the_old_master_lives_and_the_named_sentinel_is_dead() {
    let mut redis = Sentinels::start().await;
    let connection = up(settings(redis.url())).await;
    redis.sentinels[0].kill();
    redis.fail_over().await;
    // Nothing is written, so no error from the old master can be what moves the connection.
    redis.servers[1].command("SET promoted yes").await;
    redis.sentinels[1].freeze();
    eventually("it reads the new master", async || matches!(get(&connection, "promoted").await, Ok(Some(_)))).await;
    assert_eq!(redis.servers[0].info("role").await, "master");
}

#[tokio::test]
async fn each_command_gets_its_own_reply_while_a_slot_moves_to_a_new_server() {
    let mut cluster = Cluster::start().await;
    let connection = up(settings(cluster.url())).await;
    let (slot, to) = (slot_of("{a}"), cluster.grow().await);
    let from = first_owner(slot);
    let keys: Vec<_> = (0..60).map(|i| if i % 2 == 0 { format!("{{a}}{i}") } else { format!("other{i}") }).collect();
    let count_all = async |round| {
        let echo = Script::from_lua("return {KEYS[1], redis.call('INCR', KEYS[1])}");
        let replies = keys.iter().map(|key| connection.eval::<(String, i64)>(&echo, vec![key.into()], vec![]));
        for (key, reply) in keys.iter().zip(join_all(replies).await) {
            assert_eq!(reply.unwrap(), (key.clone(), round));
        }
    };
    count_all(1).await;
    cluster.begin_move(slot, from, to).await;
    cluster.move_keys(slot, from, to, 15).await;
    count_all(2).await;
    cluster.finish_move(slot, from, to).await;
    count_all(3).await;
    assert_eq!(cluster.servers[to].keys("*").await.len(), 30);
}

#[tokio::test]
async fn a_script_whose_keys_are_half_moved_is_tried_again() {
    let cluster = Cluster::start().await;
    let connection = up(settings(cluster.url())).await;
    let slot = slot_of("{a}");
    let (from, to) = (first_owner(slot), (first_owner(slot) + 1) % 3);
    cluster.servers[from].command("MSET {a}1 x {a}2 y").await;
    cluster.begin_move(slot, from, to).await;
    cluster.move_keys(slot, from, to, 1).await;
    let both = Script::from_lua("return redis.call('MGET', KEYS[1], KEYS[2])");
    let read = async || connection.eval::<Vec<String>>(&both, vec!["{a}1".into(), "{a}2".into()], vec![]).await;
    assert!(read().await.unwrap_err().starts_with("TRYAGAIN"));
    let refusals = join_all([from, to].map(|server| cluster.servers[server].info("errorstat_TRYAGAIN"))).await;
    assert!(refusals.iter().any(|count| !["", "count=1"].contains(&count.as_str())), "{refusals:?}");
    cluster.finish_move(slot, from, to).await;
    assert_eq!(read().await.unwrap(), ["x", "y"]);
}

#[tokio::test]
async fn one_shard_down_costs_only_its_own_keys() {
    let mut cluster = Cluster::start().await;
    let connection = up(settings(cluster.url())).await;
    let key_on = |server| (0..).map(|i| format!("k{i}")).find(|key| first_owner(slot_of(key)) == server).unwrap();
    for key in [0, 1, 2].map(key_on) {
        eventually("each shard is connected", async || get(&connection, &key).await.is_ok()).await;
    }
    cluster.servers[0].kill();
    eventually("it is missed", async || matches!(count(&connection, &key_on(0)).await, Err(RedisError::Down))).await;
    for server in [1, 2] {
        assert_eq!(count(&connection, &key_on(server)).await.unwrap(), 1);
    }
    cluster.servers[0].restart().await;
    eventually("it is used again", async || count(&connection, &key_on(0)).await.is_ok()).await;
}

#[tokio::test]
async fn a_cluster_replica_serves_reads_and_then_takes_over() {
    let mut cluster = Cluster::start().await;
    let master = first_owner(slot_of("k"));
    let replica = cluster.replicate(master).await;
    let connection = up(RedisSettings { read_from_replicas: true, ..settings(cluster.url()) }).await;
    let mut messages = subscribe(&settings(cluster.url()), metrics(), vec!["news".into()]).unwrap();
    count(&connection, "k").await.unwrap();
    eventually("a replica has it", async || is_on_a_replica(&connection, "k").await).await;
    cluster.servers[master].kill();
    eventually("the replica is master", async || count(&connection, "k").await.is_ok()).await;
    assert_eq!(cluster.servers[replica].run::<i64>("GET k").await, 2);
    eventually("messages cross the cluster", async || {
        connection.run_on(b"k", PATIENCE, |c| async move { c.publish::<i64, _, _>("news", "x").await }).await.ok();
        messages.try_recv().is_ok()
    })
    .await;
}

#[tokio::test]
async fn replicas_are_read_only_when_asked_for() {
    let redis = Sentinels::start().await;
    redis.servers[0].command("SET k v").await;
    for url in [redis.url(), redis.servers[0].url()] {
        let connection = up(RedisSettings { read_from_replicas: true, ..settings(url.clone()) }).await;
        eventually("a replica has it", async || is_on_a_replica(&connection, "k").await).await;
        assert!(!is_on_a_replica(&up(settings(url)).await, "k").await);
    }
    assert_eq!(redis.servers[0].info("cmdstat_getrange").await, "");
}

pub async fn is_on_a_replica(connection: &Connection, key: &str) -> bool {
    pieces::read(connection, Server::Replica, &key.into(), 0).await.is_ok_and(|value| !value.is_empty())
}

/// With a time-out that a busy machine does not reach.
pub fn settings(url: String) -> RedisSettings {
    RedisSettings { url: Secret(url), timeout: Duration::from_secs(2), ..RedisSettings::default() }
}

pub fn metrics() -> Arc<Metrics> {
    Arc::new(Metrics::new(1).unwrap())
}

pub async fn up(settings: RedisSettings) -> Connection {
    let connection = Connection::open(&settings, metrics()).unwrap();
    in_time("the connection", connection.up()).await;
    connection
}

pub async fn count(connection: &Connection, key: &str) -> Result<i64, RedisError> {
    connection.eval(&Script::from_lua("return redis.call('INCR', KEYS[1])"), vec![key.into()], vec![]).await
}

pub async fn get(connection: &Connection, key: &str) -> Result<Option<String>, RedisError> {
    connection.run_on(key.as_bytes(), connection.timeout(), |client| async move { client.get(key).await }).await
}
