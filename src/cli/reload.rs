//! Gives a running node the file's new settings, or keeps the old ones and says why.

use std::time::Duration;

use super::summary::summary;
use crate::app::Node;
use crate::config::{ConfigError, Sources};

/// Compares the file's text rather than its time or inode: that sees edits, renames and swapped symlinks alike.
pub struct Reloader {
    sources: Sources,
    tried: Reading,
    previous: Reading,
    /// A pipe can be read only once.
    piped: bool,
}

type Reading = Result<String, ConfigError>;

impl Reloader {
    pub fn new(sources: Sources, text: String) -> Self {
        let piped = sources.file.as_ref().is_some_and(|file| file.metadata().is_ok_and(|file| !file.is_file()));
        Self { sources, tried: Ok(text.clone()), previous: Ok(text), piped }
    }

    /// Waits for two readings to agree, so that a file in the middle of being saved is left alone.
    pub async fn reload_if_changed(&mut self, node: &Node) {
        let reading = self.read().await;
        if reading != self.tried && reading == self.previous {
            self.apply(reading.clone(), node);
        }
        self.previous = reading;
    }

    pub async fn reload(&mut self, node: &Node) {
        let reading = self.read().await;
        self.apply(reading, node);
    }

    async fn read(&self) -> Reading {
        if self.piped || self.sources.file.is_none() {
            return self.tried.clone();
        }
        let sources = Sources { file: self.sources.file.clone(), ..Sources::default() };
        tokio::task::spawn_blocking(move || sources.text()).await.unwrap_or_else(|_| self.tried.clone())
    }

    fn apply(&mut self, reading: Reading, node: &Node) {
        self.tried = reading.clone();
        let config = reading.and_then(|text| self.sources.load_text(&text)).map_err(anyhow::Error::from);
        let result = config.and_then(|config| Ok((summary(&config), node.reload(config)?)));
        node.metrics().reload_failed.set(result.is_err().into());
        match result {
            Ok((summary, unchanged)) if unchanged.is_empty() => tracing::info!(%summary, "reloaded"),
            Ok((_, unchanged)) => {
                tracing::warn!(settings = %unchanged.join(", "), "some changed settings need a restart");
                tracing::info!("reloaded");
            }
            Err(error) => tracing::error!(error = %format_args!("{error:#}"), "reload refused; the old settings stay"),
        }
    }
}

pub const CHECK_EVERY: Duration = Duration::from_millis(500);
