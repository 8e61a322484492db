//! Memory, descriptors, tasks and Redis keys level off under long mixed load with purges, reloads and faults.

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

use super::trial::{Ailment, Fault, Store, Trial, long_run};
use crate::support::*;

#[tokio::test]
#[ignore = "takes 20 minutes, or SEAWALL_TEST_SECONDS"]
async fn a_fleet_levels_off_under_load_and_faults() {
    let mut trial = Trial::start(Store::single().await, &FAULTS, |_, setup| setup).await;
    let (started, length) = (Instant::now(), long_run().unwrap_or(Duration::from_secs(20 * 60)));
    let mut series: BTreeMap<String, Vec<f64>> = BTreeMap::new();
    while started.elapsed() < length {
        trial.next_fault().await;
        for (name, value) in sample(&trial).await {
            series.entry(name).or_default().push(value);
        }
    }
    let mut growing = Vec::new();
    for (name, values) in &series {
        println!("{name}: by quarter, median {:.0?}, highest {:.0?}", quarters(values, 0.5), quarters(values, 1.0));
        if grows(values) {
            growing.push(name);
        }
    }
    trial.judge().await;
    assert!(growing.is_empty(), "still growing: {growing:?}");
}

#[test]
fn a_steady_leak_is_told_from_a_level_a_warm_up_or_a_spike() {
    let judged = |value: fn(f64) -> f64| grows(&(0..100).map(|at| value(at.into())).collect::<Vec<_>>());
    assert!(judged(|at| 100.0 + at));
    assert!(!judged(|at| 100.0 + at % 7.0));
    assert!(!judged(|at| (at * 10.0).min(300.0)));
    assert!(!judged(|at| if at == 90.0 { 300.0 } else { 100.0 }));
    assert!(judged(|at| if at == 10.0 { 300.0 } else { 100.0 + at }));
}

async fn sample(trial: &Trial) -> Vec<(String, f64)> {
    let Store::Single(redis, _) = &trial.store else { unreachable!() };
    let mut values = vec![("Redis keys".to_owned(), redis.run("DBSIZE").await)];
    for (index, node) in trial.nodes.iter().enumerate() {
        let tasks = node.metric("seawall_tasks").await;
        assert!(tasks > 0.0, "the node reports no tasks");
        values.push((format!("node {index} tasks"), tasks));
        values.push((format!("node {index} descriptors"), descriptors(node)));
        values.push((format!("node {index} resident MiB"), (node.resident_memory() >> 20) as f64));
    }
    values
}

fn descriptors(node: &Node) -> f64 {
    fs::read_dir(format!("/proc/{}/fd", node.id())).unwrap().count() as f64
}

/// The value of this rank, from 0 to 1, in each quarter of the run.
fn quarters(values: &[f64], rank: f64) -> [f64; 4] {
    assert!(values.len() >= 4, "too short a run to judge");
    [0, 1, 2, 3].map(|nth| {
        let mut quarter = values[nth * values.len() / 4..(nth + 1) * values.len() / 4].to_vec();
        quarter.sort_by(f64::total_cmp);
        quarter[((quarter.len() - 1) as f64 * rank) as usize]
    })
}

/// Whether the last quarter stands clear of the whole first half, and has not stopped rising.
///
/// It goes by medians: requests pile up for a second after Redis thaws, and such a peak would fake a leak or hide one.
fn grows(values: &[f64]) -> bool {
    let [first, second, third, last] = quarters(values, 0.5);
    last > first.max(second) * 1.2 + 5.0 && last > third
}

const FAULTS: [Fault; 17] = [
    Fault::NodeKilled,
    Fault::NodePaused,
    Fault::NodeReloaded,
    Fault::NodeCutOff,
    Fault::NodeSilenced,
    Fault::RedisRestarted,
    Fault::RedisRolledBack,
    Fault::RedisFrozen,
    Fault::RedisSlow,
    Fault::RedisFlushed,
    Fault::RedisEvicting,
    Fault::RedisRefusing,
    Fault::RedisCorrupted,
    Fault::Origin(Ailment::Slow),
    Fault::Origin(Ailment::Resetting),
    Fault::Origin(Ailment::Garbage),
    Fault::Origin(Ailment::StoppingMidBody),
];
