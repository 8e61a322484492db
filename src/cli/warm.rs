//! `seawall warm`: starts a warm-up on a node and follows it to its end.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Deserialize;

use super::remote::{Remote, Target, header};
use super::{exit_code, print};
use crate::config::Sources;
use crate::guard::list::read_at_most;
use crate::warm::{LONGEST_LIST, Order, Progress, read_url_file, read_urls};

#[derive(Args)]
#[command(after_help = EXAMPLES)]
#[group(skip)]
pub struct Options {
    /// URLs to fill; with none, and no file or sitemap, those that the node's [warm] names
    #[arg(value_name = "URL")]
    urls: Vec<String>,
    /// A list of URLs: one a line, CSV or JSON; - is standard input
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// A sitemap, which the node fetches from the origin
    #[arg(long, value_name = "URL")]
    sitemap: Option<String>,
    /// A request header of the variant to fill; may be repeated
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE")]
    headers: Vec<String>,
    #[command(flatten)]
    target: Target,
}

pub async fn run(options: Options, sources: &Sources) -> anyhow::Result<ExitCode> {
    let remote = Remote::new(&options.target, sources)?;
    let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template(BAR)?);
    let mut all = Progress { finished: true, ..Progress::default() };
    let orders = orders(&options)?;
    let mut later: usize = orders.iter().map(|order| order.urls.len()).sum();
    for order in orders {
        later -= order.urls.len();
        let mut progress = Progress::deserialize(remote.post("warm", &order).await?)?;
        while !progress.finished {
            bar.set_length((all.total + progress.total + later) as u64);
            bar.set_position((all.done + progress.done) as u64);
            tokio::time::sleep(POLL_EVERY).await;
            progress = Progress::deserialize(remote.get(&format!("warm?id={}", progress.id)).await?)?;
        }
        all.id = progress.id;
        all.total += progress.total;
        all.done += progress.done;
        all.failed += progress.failed;
        all.failures.extend(progress.failures);
    }
    bar.finish_and_clear();

    if options.target.json {
        print(serde_json::to_string(&all)?)?;
    } else {
        all.failures.iter().try_for_each(|failure| print(format_args!("{}: {}", failure.url, failure.error)))?;
        print(format_args!("warmed {} of {}", all.done.saturating_sub(all.failed), all.total))?;
    }
    Ok(exit_code(all.failed == 0))
}

/// A long list goes in parts that the admin port accepts.
fn orders(options: &Options) -> anyhow::Result<Vec<Order>> {
    let mut urls = options.urls.clone();
    if let Some(file) = &options.file {
        urls.extend(listed(file).with_context(|| file.display().to_string())?);
    }
    let mut variant = BTreeMap::<String, String>::new();
    for line in &options.headers {
        let (name, value) = header(line)?;
        let joined = variant.entry(name.to_lowercase());
        joined.and_modify(|earlier| earlier.extend([", ", value])).or_insert_with(|| value.into());
    }
    let headers = if variant.is_empty() { Vec::new() } else { vec![variant] };
    let order = |urls: &[String], sitemap| Order { urls: urls.to_vec(), sitemap, headers: headers.clone() };
    let longest = urls.iter().map(String::len).max().unwrap_or_default();
    let parts = urls.chunks((BYTES_PER_ORDER / (longest + 1)).clamp(1, URLS_PER_ORDER));
    let mut orders: Vec<_> = parts.map(|urls| order(urls, None)).collect();
    if options.sitemap.is_some() || orders.is_empty() {
        orders.push(order(&[], options.sitemap.clone()));
    }
    Ok(orders)
}

fn listed(file: &Path) -> anyhow::Result<Vec<String>> {
    if file == Path::new("-") { read_urls(&read_at_most(std::io::stdin(), LONGEST_LIST)?) } else { read_url_file(file) }
}

const BAR: &str = "{wide_bar} {pos}/{len}, {eta} left";
const POLL_EVERY: Duration = Duration::from_millis(100);
const URLS_PER_ORDER: usize = 5000;
const BYTES_PER_ORDER: usize = 2 << 20;

const EXAMPLES: &str = "\
Examples:
  seawall warm http://shop.test/shops/1 http://shop.test/shops/2
  seawall warm --file urls.txt -H 'Accept: application/json'
  seawall warm --sitemap http://shop.test/sitemap.xml

Exits with 1 when any URL could not be warmed.";
