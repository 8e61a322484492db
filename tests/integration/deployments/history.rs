//! No read that starts after a finished write returns an older version, but for the stated limits.

use super::trial::{Ailment, Fault, Store, Trial};

#[tokio::test]
async fn a_calm_fleet_never_serves_what_a_finished_write_replaced() {
    Trial::run(Store::single().await, &[]).await;
}

#[tokio::test]
async fn the_promises_hold_while_nodes_are_killed_paused_and_reloaded() {
    Trial::run(Store::single().await, &[Fault::NodeKilled, Fault::NodePaused, Fault::NodeReloaded]).await;
}

#[tokio::test]
async fn the_promises_hold_while_nodes_are_cut_off() {
    Trial::run(Store::single().await, &[Fault::NodeCutOff, Fault::NodeSilenced, Fault::NodeCutOffThenKilled]).await;
}

#[tokio::test]
async fn the_promises_hold_while_redis_loses_its_data() {
    Trial::run(Store::single().await, &[Fault::RedisRestarted, Fault::RedisRolledBack, Fault::RedisFlushed]).await;
}

#[tokio::test]
async fn the_promises_hold_while_redis_is_frozen_or_slow() {
    Trial::run(Store::single().await, &[Fault::RedisFrozen, Fault::RedisSlow]).await;
}

#[tokio::test]
async fn the_promises_hold_while_redis_is_full_or_holds_bad_entries() {
    Trial::run(Store::single().await, &[Fault::RedisEvicting, Fault::RedisRefusing, Fault::RedisCorrupted]).await;
}

#[tokio::test]
async fn the_promises_hold_through_sentinel_failovers() {
    Trial::run(Store::sentinels().await, &[Fault::MasterKilled, Fault::MasterReplaced]).await;
}

#[tokio::test]
async fn the_promises_hold_while_a_cluster_moves_the_log_and_a_shard_freezes() {
    Trial::run(Store::cluster().await, &[Fault::SlotMoved, Fault::ShardFrozen]).await;
}

#[tokio::test]
async fn the_promises_hold_while_the_origin_misbehaves() {
    let ailments = [Ailment::Slow, Ailment::Resetting, Ailment::Garbage, Ailment::StoppingMidBody];
    Trial::run(Store::single().await, &ailments.map(Fault::Origin)).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_promises_hold_with_clocks_a_minute_apart() {
    let library = format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH);
    assert!(std::path::Path::new(&library).exists(), "{library} is missing: install libfaketime, as tests/run does");
    let offsets = [-60, 0, 60];
    let trial = Trial::start(Store::single().await, &[Fault::NodeKilled, Fault::NodeCutOff], |node, setup| {
        let offset = format!("{:+}", offsets[node]);
        setup.env("LD_PRELOAD", &library).env("FAKETIME", &offset).env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
    })
    .await;
    for (node, offset) in trial.nodes.iter().zip(offsets) {
        let date = httpdate::parse_http_date(&node.admin("GET", "/healthz").await.header("date")).unwrap();
        let ahead = chrono::DateTime::<chrono::Utc>::from(date) - chrono::Utc::now();
        assert!((ahead.num_seconds() - offset).abs() < 25, "the clock is {ahead} ahead, and not {offset} s");
    }
    trial.see_through().await;
}
