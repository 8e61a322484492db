//! The rehearsals. Each runs the same load and the same checks on either side.

use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use parking_lot::Mutex;

use super::own_redis::OwnRedis;
use super::plan::Plan;
use super::report::{Check, Rehearsal};
use super::stage::{Side, Stage};
use crate::demo::figures::{Figures, grouped};
use crate::demo::load::{Load, Tally, percentile, unknown_id};
use crate::demo::shop::{SHOPS, Visits};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Scenario {
    /// A flood of ids that do not exist
    Penetration,
    /// Many keys that expire together
    Avalanche,
    /// One hot key that keeps expiring
    Breakdown,
    /// An empty cache under load
    ColdStart,
    /// Redis is killed under load
    DeadRedis,
}

impl Scenario {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    pub fn story(self, plan: &Plan) -> String {
        let [unknown, keys, cold, crowd] =
            [plan.count(UNKNOWN_IDS), plan.count(SHOPS), cold_keys(plan), plan.crowd()].map(grouped);
        match self {
            Self::Penetration => format!("{unknown} requests for random unknown ids, among {keys} for real ones"),
            Self::Avalanche => {
                format!("{keys} keys filled together, then read as their {:.0?} run out", mass_ttl(plan))
            }
            Self::Breakdown => format!("one key under full load for {LIFETIMES} lifetimes of {:.0?}", hot_ttl(plan)),
            Self::ColdStart => format!("{crowd} clients ask an empty cache for {cold} keys"),
            Self::DeadRedis => format!("{crowd} clients read {cold} keys that are in Redis, which is killed meanwhile"),
        }
    }

    pub async fn rehearse(self, plan: &Plan, side: Side) -> anyhow::Result<Rehearsal> {
        match self {
            Self::Penetration => penetration(plan, side).await,
            Self::Avalanche => avalanche(plan, side).await,
            Self::Breakdown => breakdown(plan, side).await,
            Self::ColdStart => cold_start(plan, side).await,
            Self::DeadRedis => dead_redis(plan, side).await,
        }
    }
}

async fn penetration(plan: &Plan, side: Side) -> anyhow::Result<Rehearsal> {
    let stage = Stage::start(plan, side, LONG_TTL, None).await?;
    let requests = plan.count(SHOPS) * 11;
    let one_in_eleven_is_real = |number| if number % 11 == 0 { number / 11 + 1 } else { unknown_id() };
    let ids = move |number| (number < requests).then(|| one_in_eleven_is_real(number));
    let load = stage.load(plan.cap.min(64));
    let (tally, visits) = measure(stage, Duration::from_millis(5), load, ids).await?;

    let unknown = tally.requests() - tally.real_ids;
    let share = 100.0 * visits.unknown_ids as f64 / unknown as f64;
    let checks = vec![
        Check::new(
            "under 0.5% of unknown ids reach the origin",
            share < 0.5,
            format!("{} of {}, {share:.2}%", grouped(visits.unknown_ids), grouped(unknown)),
        ),
        Check::new(
            "every real id gets its 200",
            tally.real_id_errors == 0,
            format!("{} of {}", grouped(tally.real_ids - tally.real_id_errors), grouped(tally.real_ids)),
        ),
    ];
    Ok(Rehearsal { figures: Figures::of(&tally, &visits), checks })
}

async fn avalanche(plan: &Plan, side: Side) -> anyhow::Result<Rehearsal> {
    let (keys, ttl) = (plan.count(SHOPS), mass_ttl(plan));
    let window = ttl.mul_f64(plan.route.cache.jitter);
    let stage = Stage::start(plan, side, ttl, None).await?;
    let started = Instant::now();
    let filled = fill(&stage, plan, keys).await?;
    let fill_time = started.elapsed();

    // Each key is read once a round. Rounds are short beside the window, or they would do the spreading themselves.
    let round = (window / 4).max(Duration::from_millis(250));
    tokio::time::sleep_until((started + ttl.saturating_sub(window + round)).into()).await;
    let end = started + fill_time + ttl + round * 3;
    let load = Load { pace: round.div_f64(keys as f64), ..stage.load(plan.crowd()) };
    let ids = move |number| (Instant::now() < end).then_some(number % keys + 1);
    let (tally, visits) = measure(stage, Duration::from_millis(10), load, ids).await?;

    // By each key's own age, so that a slow fill cannot pass for jitter.
    let refreshed = visits.by_shop.iter().filter_map(|(id, again)| Some(again.first - filled.by_shop.get(id)?.first));
    let ages: Vec<_> = refreshed.collect();
    let (early, late) = (percentile(&ages, 10), percentile(&ages, 90));
    let spread = Check::new(
        format!("refreshes spread over the jitter window of {window:.1?}"),
        !window.is_zero() && early < ttl && late - early >= window / 2,
        format!(
            "filled in {fill_time:.1?}; the middle 80% of {} came at ages {early:.1?} to {late:.1?}",
            grouped(ages.len())
        ),
    );
    let seen = format!("{} waited, {} failed", grouped(tally.waited), grouped(tally.errors));
    let unnoticed = Check::new("no client waits or fails", tally.waited + tally.errors == 0, seen);
    Ok(Rehearsal { figures: Figures::of(&tally, &visits), checks: vec![spread, unnoticed] })
}

async fn breakdown(plan: &Plan, side: Side) -> anyhow::Result<Rehearsal> {
    let stage = Stage::start(plan, side, hot_ttl(plan), None).await?;
    fill(&stage, plan, 1).await?;
    let end = Instant::now() + hot_ttl(plan) * LIFETIMES;
    let load = stage.load(plan.crowd().min(256));
    let (tally, visits) =
        measure(stage, hot_ttl(plan) / 40, load, move |_| (Instant::now() < end).then_some(1)).await?;

    // Jitter, and refreshing ahead of time, both shorten a lifetime.
    let about_once_each = visits.calls <= LIFETIMES as usize * 3 / 2;
    let [stale, waited, errors] = [tally.stale, tally.waited, tally.errors].map(grouped);
    let checks = vec![
        Check::new("about one origin call a lifetime", about_once_each, format!("{} calls", grouped(visits.calls))),
        Check::new(
            "no reply is stale or waits for the origin",
            tally.stale + tally.waited + tally.errors == 0,
            format!("{stale} stale, {waited} waited, {errors} failed"),
        ),
    ];
    Ok(Rehearsal { figures: Figures::of(&tally, &visits), checks })
}

async fn cold_start(plan: &Plan, side: Side) -> anyhow::Result<Rehearsal> {
    let stage = Stage::start(plan, side, LONG_TTL, None).await?;
    let load = stage.load(plan.crowd());
    let (tally, visits) = measure(stage, COLD_QUERY_TIME, load, each_once(cold_keys(plan))).await?;
    Ok(Rehearsal { figures: Figures::of(&tally, &visits), checks: within_the_cap(plan, &tally, &visits) })
}

async fn dead_redis(plan: &Plan, side: Side) -> anyhow::Result<Rehearsal> {
    let redis = if side == Side::Protected { Some(OwnRedis::start().await?) } else { None };
    let keys = cold_keys(plan);
    let stage = Stage::start(plan, side, LONG_TTL, redis.as_ref()).await?;
    fill(&stage, plan, keys).await?;
    let stage = stage.restarted().await?;

    // The load's thread only borrows Redis, so that an interrupted drill kills it at once.
    let redis = Arc::new(Mutex::new(redis));
    let (victim, plain, load) = (Arc::downgrade(&redis), stage.plain_cache(), stage.load(plan.crowd()));
    let ids = move |number| {
        if number == keys / 2 {
            drop(victim.upgrade().and_then(|redis| redis.lock().take()));
            plain.iter().for_each(|plain| plain.lose_store());
        }
        each_once(keys)(number)
    };
    let (tally, visits) = measure(stage, COLD_QUERY_TIME, load, ids).await?;

    let mut checks = within_the_cap(plan, &tally, &visits);
    let seen = format!("{} hits, then {} misses", grouped(tally.hits), grouped(tally.waited));
    checks.push(Check::new("Redis served until it died", tally.hits > 0 && tally.waited > 0, seen));
    Ok(Rehearsal { figures: Figures::of(&tally, &visits), checks })
}

fn within_the_cap(plan: &Plan, tally: &Tally, visits: &Visits) -> Vec<Check> {
    let (cap, peak) = (plan.cap, visits.peak_concurrency);
    vec![
        Check::new(format!("origin concurrency stays within the cap of {cap}"), peak <= cap, format!("{peak} at most")),
        Check::new("no request fails", tally.errors == 0, format!("{} failed", grouped(tally.errors))),
    ]
}

/// Stores the first `keys` shops as fast as it can. These calls are left out of the figures.
async fn fill(stage: &Stage, plan: &Plan, keys: usize) -> anyhow::Result<Visits> {
    stage.load(plan.cap.min(64)).run(each_once(keys)).await?;
    Ok(stage.shop.handler.take_visits())
}

async fn measure(
    stage: Stage,
    query_time: Duration,
    load: Load,
    ids: impl Fn(usize) -> Option<usize> + Send + Sync + 'static,
) -> anyhow::Result<(Tally, Visits)> {
    stage.shop.handler.set_query_time(query_time);
    let tally = load.run(ids).await?;
    let visits = stage.shop.handler.take_visits();
    stage.end().await;
    Ok((tally, visits))
}

fn each_once(keys: usize) -> impl Fn(usize) -> Option<usize> {
    move |number| (number < keys).then_some(number + 1)
}

/// Enough keys to keep the whole crowd busy, at any scale.
fn cold_keys(plan: &Plan) -> usize {
    plan.count(SHOPS).max(plan.crowd() * 4).min(SHOPS)
}

/// A lifetime that gives a jitter window of about four seconds, at full scale.
fn mass_ttl(plan: &Plan) -> Duration {
    let jitter = plan.route.cache.jitter;
    let seconds = if jitter > 0.0 { (4.0 / jitter).clamp(10.0, 60.0) } else { 10.0 };
    Duration::from_secs_f64((seconds * plan.scale.max(0.25)).round())
}

fn hot_ttl(plan: &Plan) -> Duration {
    Duration::from_secs(if plan.scale < 1.0 { 1 } else { 2 })
}

const UNKNOWN_IDS: usize = SHOPS * 10;
const LIFETIMES: u32 = 10;
const LONG_TTL: Duration = Duration::from_secs(600);
const COLD_QUERY_TIME: Duration = Duration::from_millis(50);
