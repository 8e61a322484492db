//! `seawall health`: a probe for images that have no curl.

use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use super::remote::{Remote, Target};
use super::{exit_code, print};
use crate::config::Sources;

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// Ask whether it is ready for traffic, not only alive
    #[arg(long)]
    ready: bool,
    #[command(flatten)]
    target: Target,
}

pub async fn run(options: Options, sources: &Sources) -> anyhow::Result<ExitCode> {
    let (path, state) = if options.ready { ("readyz", "ready") } else { ("healthz", "healthy") };
    let good = Remote::new(&options.target, sources)?.status(path).await?.is_success();
    match (options.target.json, good) {
        (true, _) => print(json!({ state: good }))?,
        (false, true) => print(state)?,
        (false, false) => print(format_args!("not {state}"))?,
    }
    Ok(exit_code(good))
}
