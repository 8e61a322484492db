//! `seawall drill`: rehearses each way that a cache fails its origin, behind a plain cache and behind Seawall.

mod own_redis;
mod plain;
mod plan;
mod report;
mod scenarios;
mod stage;

use std::io::{Write, stdout};

use anyhow::ensure;
use clap::ValueEnum;

use self::plan::Plan;
use self::report::{Comparison, Report};
use self::scenarios::Scenario;
use self::stage::Side;
use crate::config::Config;

#[derive(Debug, clap::Args)]
pub struct Options {
    /// What to rehearse [default: all but dead-redis]
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<Scenario>,
    /// Also rehearse dead-redis, on a redis-server that the drill starts itself
    #[arg(long)]
    kill_redis: bool,
    /// Take the settings of the route with this path, not those of [cache]
    #[arg(long, value_name = "PATH")]
    route: Option<String>,
    /// A smaller, shorter drill: from 0.01 to 1
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Print JSON, not tables
    #[arg(long)]
    json: bool,
}

/// `theirs` lends its policy only: load goes to the built-in shop, and no Redis but the drill's own is used.
pub async fn run(options: Options, theirs: Option<Config>) -> anyhow::Result<()> {
    let plan = Plan::new(options.scale, theirs.as_ref(), options.route.as_deref())?;
    let scenarios = options.chosen();
    if scenarios.contains(&Scenario::DeadRedis) {
        own_redis::find_server()?;
    }
    let mut comparisons = Vec::new();
    for scenario in scenarios {
        let story = scenario.story(&plan);
        if !options.json {
            writeln!(stdout(), "{}: {story}", scenario.name())?;
        }
        let unprotected = scenario.rehearse(&plan, Side::Unprotected).await?;
        let protected = scenario.rehearse(&plan, Side::Protected).await?;
        let comparison = Comparison { name: scenario.name(), story, unprotected, protected };
        if !options.json {
            writeln!(stdout(), "{comparison}")?;
        }
        comparisons.push(comparison);
    }
    let report = Report::new(options.scale, comparisons);
    if options.json {
        writeln!(stdout(), "{}", serde_json::to_string_pretty(&report)?)?;
    }
    ensure!(report.failed.is_empty(), "the shop was not protected in: {}", report.failed.join(", "));
    Ok(())
}

impl Options {
    fn chosen(&self) -> Vec<Scenario> {
        let is_implied = |scenario| match scenario {
            Scenario::DeadRedis => self.kill_redis,
            _ => self.scenarios.is_empty(),
        };
        let all = Scenario::value_variants().iter().copied();
        all.filter(|scenario| self.scenarios.contains(scenario) || is_implied(*scenario)).collect()
    }
}
