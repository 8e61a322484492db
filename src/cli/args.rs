//! The command line's flags, subcommands and help.

use std::path::{Path, PathBuf};

use clap::{Args, Parser, Subcommand, ValueHint};

use super::{health, inspect, purge, warm};
use crate::config::Sources;

/// A transparent caching reverse proxy that shields an API from stampedes, unknown ids and avalanches.
///
/// With no command, it runs the proxy. Flags beat SEAWALL_* variables, which beat the file.
#[derive(Parser)]
#[command(name = "seawall", version, after_help = EXAMPLES)]
pub struct Arguments {
    /// The configuration file [default: proxy.toml, if there is one]
    #[arg(short, long, global = true, env = "SEAWALL_CONFIG", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub config: Option<std::ffi::OsString>,
    #[command(flatten)]
    pub overrides: Overrides,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Args, Default, PartialEq)]
pub struct Overrides {
    /// The service to cache; several are separated by commas [env: SEAWALL_ORIGIN]
    #[arg(long, value_name = "URL")]
    origin: Option<String>,
    /// Where clients connect [default: 0.0.0.0:8080] [env: SEAWALL_LISTEN]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Where the dashboard, metrics and purges are served [default: 127.0.0.1:8081] [env: SEAWALL_ADMIN]
    #[arg(long, value_name = "ADDR")]
    admin: Option<String>,
    /// The Redis that a fleet shares; without it, one node caches in memory [env: SEAWALL_REDIS]
    #[arg(long, value_name = "URL")]
    redis: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the proxy in front of a built-in slow shop, with live traffic and the dashboard
    #[command(after_help = "Examples:\n  seawall demo\n  seawall demo --shop-only --shop 127.0.0.1:3000")]
    Demo(crate::demo::Options),
    /// Rehearse breakdown, penetration and avalanche on the built-in shop, with and without protection
    #[command(
        after_help = "Examples:\n  seawall drill --kill-redis\n  seawall drill avalanche --config proxy.toml --json"
    )]
    Drill(crate::drill::Options),
    /// Check the configuration; name the file, line, key and fix of a fault
    Check {
        #[command(flatten)]
        overrides: Overrides,
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove entries from every node
    Purge(purge::Options),
    /// Fill entries before anyone asks for them
    Warm(warm::Options),
    /// Show what is stored for a URL, or why nothing is
    Inspect(inspect::Options),
    /// Exit with 0 if a running node is healthy
    Health(health::Options),
    /// Print a completion script
    #[command(after_help = "Example:\n  seawall completions bash > /etc/bash_completion.d/seawall")]
    Completions { shell: clap_complete::Shell },
}

impl Arguments {
    /// The file that the user named, by flag or variable.
    pub fn named_file(&self) -> Option<PathBuf> {
        self.config.as_ref().filter(|file| !file.is_empty()).map(PathBuf::from)
    }

    pub fn sources(&self, overrides: &Overrides) -> Sources {
        let flags = [
            ("--origin", "origin.url", &overrides.origin),
            ("--listen", "server.listen", &overrides.listen),
            ("--admin", "admin.listen", &overrides.admin),
            ("--redis", "redis.url", &overrides.redis),
        ];
        let variables = std::env::vars_os().map(|(name, value)| (name.into_string(), value.into_string()));
        Sources {
            file: self.named_file().or_else(|| Path::new(DEFAULT_FILE).exists().then(|| DEFAULT_FILE.into())),
            variables: variables.filter_map(|(name, value)| name.ok().zip(value.ok())).collect(),
            flags: flags.into_iter().filter_map(|(name, key, value)| Some((name, key, value.clone()?))).collect(),
        }
    }
}

const DEFAULT_FILE: &str = "proxy.toml";

const EXAMPLES: &str = "\
Examples:
  seawall demo                                   see it work, with nothing else installed
  seawall --origin http://localhost:3000         cache that service on port 8080
  seawall --config /etc/seawall/proxy.toml       run from a file, and reload when it changes
  seawall inspect http://localhost:8080/shops/1  see why a URL is, or is not, cached
  seawall purge --tag shop-1                     remove what carries that tag

Exit status: 0 on success, 1 on failure, 2 for a wrong command line, 3 for a purge that a node has yet to confirm.";
