//! `seawall`: runs a node until a signal stops it.

use std::process::ExitCode;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{MissedTickBehavior, interval};

use super::reload::{CHECK_EVERY, Reloader};
use super::summary::summary;
use crate::app::Node;
use crate::config::Sources;
use crate::telemetry::start_logs;

pub async fn run(sources: Sources) -> anyhow::Result<ExitCode> {
    // Before anything slow, since the default action of each is to end the process.
    let mut hangup = signal(SignalKind::hangup())?;
    let mut stop = Stop::new()?;

    let text = sources.text()?;
    let config = sources.load_text(&text)?;
    let _flush_on_exit = start_logs(&config.log)?;
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }

    let summary = summary(&config);
    let node = Node::start(config).await?;
    tracing::info!(config = sources.file.as_ref().map(|file| tracing::field::display(file.display())), "{summary}");
    tracing::info!(listen = %node.address(), admin = %node.admin_address(), version = %VERSION, "listening");

    let mut reloader = Reloader::new(sources, text);
    let mut checks = interval(CHECK_EVERY);
    checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let reloading = async {
        loop {
            tokio::select! {
                _ = hangup.recv() => reloader.reload(&node).await,
                _ = checks.tick() => reloader.reload_if_changed(&node).await,
            }
        }
    };
    tokio::select! {
        () = reloading => {}
        () = stop.asked() => {}
    }

    tracing::info!("stopping once open requests finish; a second signal stops at once");
    tokio::select! {
        () = node.shutdown() => {
            tracing::info!("stopped");
            Ok(ExitCode::SUCCESS)
        }
        () = stop.asked() => {
            tracing::warn!("stopped without finishing open requests");
            Ok(ExitCode::FAILURE)
        }
    }
}

pub struct Stop {
    terminate: Signal,
    interrupt: Signal,
}

impl Stop {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? })
    }

    pub async fn asked(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

const VERSION: &str = env!("CARGO_PKG_VERSION");
