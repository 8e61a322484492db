//! `seawall purge`: removes entries from every node, through one of them.

use std::process::ExitCode;

use clap::{ArgGroup, Args};
use serde::{Deserialize, Serialize};

use super::print;
use super::remote::{Remote, Target};
use crate::config::Sources;

#[derive(Args, Serialize)]
#[command(after_help = EXAMPLES, group = ArgGroup::new("what").required(true).multiple(true))]
#[group(skip)]
pub struct Options {
    /// URLs, with every variant of each; a path alone means on every host
    #[arg(value_name = "URL", group = "what")]
    urls: Vec<String>,
    /// Everything that carries this tag; may be repeated
    #[arg(long = "tag", value_name = "TAG", group = "what")]
    tags: Vec<String>,
    /// Every URL that begins so; may be repeated
    #[arg(long = "prefix", value_name = "PREFIX", group = "what")]
    prefixes: Vec<String>,
    /// Everything
    #[arg(long, group = "what")]
    all: bool,
    /// Mark as stale instead: old copies are served while they are refreshed
    #[arg(long)]
    soft: bool,
    #[command(flatten)]
    #[serde(skip)]
    target: Target,
}

#[derive(Deserialize)]
struct Delivery {
    complete: bool,
    applied: u64,
    nodes: u64,
    reason: Option<String>,
}

pub async fn run(options: Options, sources: &Sources) -> anyhow::Result<ExitCode> {
    let reply = Remote::new(&options.target, sources)?.post("purge", &options).await?;
    let Delivery { complete, applied, nodes, reason } = Delivery::deserialize(&reply)?;
    match (options.target.json, complete) {
        (true, _) => print(reply)?,
        (false, true) => print(format_args!("purged on {applied} of {nodes} nodes"))?,
        (false, false) => {
            print(format_args!("purged on {applied} of {nodes} nodes so far: {}", reason.unwrap_or_default()))?;
        }
    }
    Ok(if complete { ExitCode::SUCCESS } else { UNCONFIRMED.into() })
}

const UNCONFIRMED: u8 = 3;

const EXAMPLES: &str = "\
Examples:
  seawall purge /shops/1 http://shop.test/shops
  seawall purge --tag shop-1 --prefix /search
  seawall purge --all --soft

Exits with 3 when the purge is accepted but a node has yet to confirm it.";
