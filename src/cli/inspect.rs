//! `seawall inspect`: what a node holds for a URL, or why it holds nothing.

use std::fmt;
use std::process::ExitCode;

use bytesize::ByteSize;
use clap::Args;
use serde::{Deserialize, Serialize};

use super::print;
use super::remote::{Remote, Target, header};
use crate::config::Sources;

#[derive(Args, Serialize)]
#[command(after_help = EXAMPLES)]
#[group(skip)]
pub struct Options {
    /// The URL as clients ask for it, host included
    url: String,
    /// A request header, which may select a variant or forbid caching; may be repeated [default: Accept: */*]
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE")]
    headers: Vec<String>,
    #[command(flatten)]
    #[serde(skip)]
    target: Target,
}

pub async fn run(options: Options, sources: &Sources) -> anyhow::Result<ExitCode> {
    options.headers.iter().try_for_each(|line| header(line).map(drop))?;
    let reply = Remote::new(&options.target, sources)?.post("inspect", &options).await?;
    if options.target.json {
        print(reply)?
    } else {
        print(Report::deserialize(reply)?)?
    }
    Ok(ExitCode::SUCCESS)
}

#[derive(Deserialize)]
struct Report {
    url: String,
    route: String,
    key: Option<String>,
    verdict: String,
    summary: String,
    reason: Option<Reason>,
    selecting: Vec<String>,
    variants: Vec<Variant>,
}

#[derive(Deserialize)]
struct Reason {
    fix: Option<String>,
    caveat: Option<String>,
}

#[derive(Deserialize)]
struct Variant {
    tier: String,
    selected: bool,
    status: u16,
    age: i64,
    ttl: i64,
    lifetime: i64,
    bytes: u64,
    tags: Vec<String>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.verdict, self.summary)?;
        let selecting = Some(self.selecting.join(", ")).filter(|names| !names.is_empty());
        let facts = [
            ("fix", self.reason.as_ref().and_then(|reason| reason.fix.as_ref())),
            ("note", self.reason.as_ref().and_then(|reason| reason.caveat.as_ref())),
            ("url", Some(&self.url)),
            ("route", Some(&self.route)),
            ("key", self.key.as_ref()),
            ("varies by", selecting.as_ref()),
        ];
        for (name, value) in facts.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            write!(f, "\n  {name:10} {}", value.replace('\n', "\n             "))?;
        }
        self.variants.iter().try_for_each(|variant| write!(f, "\n  {variant}"))
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tier, status, age, lifetime, .. } = self;
        let name = if self.selected { "selected" } else { "variant" };
        write!(f, "{name:10} {status} in {tier}, {}, age {age}s of {lifetime}s, ", ByteSize(self.bytes))?;
        match self.ttl {
            0.. => write!(f, "fresh for {}s", self.ttl)?,
            past => write!(f, "stale for {}s", past.unsigned_abs())?,
        }
        if self.tags.is_empty() { Ok(()) } else { write!(f, ", tags: {}", self.tags.join(" ")) }
    }
}

const EXAMPLES: &str = "\
Examples:
  seawall inspect http://localhost:8080/shops/1
  seawall inspect http://localhost:8080/cart -H 'Cookie: theme=dark'";
