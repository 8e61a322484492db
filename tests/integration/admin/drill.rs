//! `seawall drill`, at a small scale. Checks that a busy machine could upset are not asserted here.

use serde_json::{Value, json};

use super::output_of;
use crate::support::*;

async fn drill(arguments: &[&str]) -> (bool, Value) {
    let mut command = seawall();
    command.env("PATH", std::env::var_os("PATH").unwrap()).args(["drill", "--json", "--scale", "0.02"]);
    let output = output_of(command.args(arguments)).await;
    let report = serde_json::from_slice(&output.stdout);
    (output.status.success(), report.unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr))))
}

fn held(scenario: &Value, side: &str) -> Vec<bool> {
    scenario[side]["checks"].as_array().unwrap().iter().map(|check| check["held"] == true).collect()
}

#[tokio::test]
async fn unknown_ids_a_cold_start_and_a_dead_redis_hurt_only_the_unprotected_shop() {
    let (passed, report) = drill(&["penetration", "cold-start", "--kill-redis"]).await;
    assert!(passed && report["failed"] == json!([]), "{report:#}");
    let [penetration, cold, dead] = &report["scenarios"].as_array().unwrap()[..] else { panic!("{report:#}") };
    assert_eq!(held(penetration, "unprotected"), [false, true]);
    assert_eq!([&penetration["unprotected"]["origin_calls"], &penetration["protected"]["requests"]], [2200, 2200]);
    assert_eq!(cold["protected"]["origin_calls"], 1024);
    assert_eq!(held(dead, "protected"), [true; 3]);
}

#[tokio::test]
async fn no_client_waits_at_expiry_but_behind_the_plain_cache() {
    let (avalanche, breakdown) = tokio::join!(drill(&["avalanche"]), drill(&["breakdown"]));
    let (avalanche, breakdown) = (&avalanche.1["scenarios"][0], &breakdown.1["scenarios"][0]);
    assert_eq!(held(avalanche, "unprotected"), [false, false], "{avalanche:#}");
    assert!(held(avalanche, "protected")[1], "{avalanche:#}");
    assert!(!held(breakdown, "unprotected")[1], "{breakdown:#}");
    assert!((1..=25).contains(&breakdown["protected"]["origin_calls"].as_u64().unwrap()), "{breakdown:#}");
    assert_eq!(breakdown["protected"]["errors"], 0);
}

#[tokio::test]
async fn the_users_settings_are_tried_but_their_origin_and_redis_are_left_alone() {
    let (origin, redis, folder) = (Origin::counting().await, Redis::start().await, tempfile::tempdir().unwrap());
    let (url, file) = (origin.url(), folder.path().join("proxy.toml"));
    let toml = format!(
        "server.listen = '{taken}'\nadmin.listen = '{taken}'\nredis.url = '{redis}'\nwarm.urls = ['{url}/a']\n\
         origin = {{ url = '{url}', max_concurrency = 7 }}\n\
         [[route]]\npath = '/items/{{n}}'\norigin.url = '{url}'\nbloom = {{ param = 'n', source = '{url}/ids' }}\n\
         [[route]]\npath = '/bare'",
        taken = origin.address,
        redis = redis.url(),
    );
    std::fs::write(&file, toml).unwrap();
    let (file, scripts) = (file.to_str().unwrap(), redis.info("number_of_cached_scripts").await);

    let (passed, report) = drill(&["penetration", "dead-redis", "--config", file, "--route", "/items/{n}"]).await;
    assert!(passed, "{report:#}");
    assert!(report["scenarios"][1]["protected"]["peak_origin_concurrency"].as_u64().unwrap() <= 7, "{report:#}");

    let (passed, report) = drill(&["penetration", "--config", file, "--route", "/bare"]).await;
    assert_eq!((passed, &report["failed"]), (false, &json!(["penetration"])), "a route without a filter is exposed");

    assert_eq!((origin.total(), redis.keys("*").await.len()), (0, 0));
    assert_eq!(redis.info("number_of_cached_scripts").await, scripts);
}

#[tokio::test]
async fn the_table_has_both_sides_and_a_bad_option_is_refused() {
    let table = output_of(seawall().args(["drill", "cold-start", "--scale", "0.01"])).await;
    let table = String::from_utf8(table.stdout).unwrap();
    for part in ["plain cache", "Seawall", "origin calls", "peak origin concurrency", "errors", "p99", "ok "] {
        assert!(table.contains(part), "{table}");
    }
    for (arguments, cause) in
        [(["--scale", "0"], "--scale"), (["avalanche", "--kill-redis"], "PATH"), (["--route", "/a"], "--config")]
    {
        let refusal = output_of(seawall().arg("drill").args(arguments)).await;
        assert!(!refusal.status.success() && String::from_utf8_lossy(&refusal.stderr).contains(cause));
    }
}
