//! `seawall demo` and `seawall drill`: what the two need from the process.

use std::process::ExitCode;

use anyhow::Context;

use super::run::Stop;
use crate::config::{Config, LogLevel, LogSettings};
use crate::telemetry::start_logs;

pub async fn demo(options: crate::demo::Options) -> anyhow::Result<ExitCode> {
    until_stopped(crate::demo::run(options)).await?;
    Ok(ExitCode::SUCCESS)
}

pub async fn drill(options: crate::drill::Options, theirs: Option<Config>) -> anyhow::Result<ExitCode> {
    until_stopped(crate::drill::run(options, theirs)).await?.context("the drill was interrupted")?;
    Ok(ExitCode::SUCCESS)
}

/// None where a signal came first.
async fn until_stopped(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<Option<()>> {
    let mut stop = Stop::new()?;
    // Both cause trouble on purpose, and warnings about it would bury their tables.
    let _flush_on_exit = start_logs(&LogSettings { level: LogLevel::Error, ..LogSettings::default() })?;
    rlimit::increase_nofile_limit(u64::MAX).context("cannot raise the limit on open files")?;
    tokio::select! {
        result = work => result.map(Some),
        () = stop.asked() => Ok(None),
    }
}
