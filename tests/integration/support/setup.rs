//! The files, flags and environment that a node starts with.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use tempfile::TempDir;
use toml::{Table, Value};

use super::{Node, Origin};

#[derive(Clone)]
pub struct Setup {
    directory: Arc<TempDir>,
    given: Table,
    defaults: Vec<(&'static str, &'static str, Value)>,
    arguments: Vec<String>,
    variables: Vec<(String, String)>,
}

impl Setup {
    /// `toml` is any part of a `proxy.toml`. Unless it says otherwise: free ports, two workers and a JSON log.
    pub fn new(toml: &str) -> Self {
        let defaults = vec![
            ("server", "listen", "127.0.0.1:0".into()),
            ("server", "workers", 2.into()),
            ("admin", "listen", "127.0.0.1:0".into()),
            ("log", "format", "json".into()),
        ];
        let directory = Arc::new(TempDir::new().unwrap());
        Self { directory, given: toml.parse().unwrap(), defaults, arguments: Vec::new(), variables: Vec::new() }
    }

    pub fn origin(self, origin: &Origin) -> Self {
        self.origin_url(origin.url())
    }

    pub fn origin_url(mut self, url: impl AsRef<str>) -> Self {
        self.defaults.push(("origin", "url", url.as_ref().into()));
        self
    }

    pub fn redis(mut self, url: impl AsRef<str>) -> Self {
        self.defaults.push(("redis", "url", url.as_ref().into()));
        self
    }

    /// Writes a file beside `proxy.toml`.
    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn arg(mut self, argument: &str) -> Self {
        self.arguments.push(argument.into());
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub async fn start(self) -> Node {
        self.write();
        Node::launch(self).await
    }

    pub(super) fn command(&self) -> Command {
        let mut command = seawall();
        command.arg("--config").arg(self.path("proxy.toml")).args(&self.arguments).envs(self.variables.clone());
        command
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub(super) fn token(&self) -> Option<&str> {
        self.given.get("admin")?.get("token")?.as_str()
    }

    pub(super) fn rewrite(&mut self, toml: &str) {
        self.given = toml.parse().unwrap();
        self.write();
    }

    fn write(&self) {
        let mut config = self.given.clone();
        fill_in(&mut config, &self.defaults);
        // Renamed into place, so that a node that watches the file never reads half of it.
        fs::write(self.path("next.toml"), config.to_string()).unwrap();
        fs::rename(self.path("next.toml"), self.path("proxy.toml")).unwrap();
    }
}

/// These settings, for a node that does not take a busy machine for a Redis, or a peer, that has failed.
pub fn patient(toml: &str) -> String {
    let mut config: Table = toml.parse().unwrap();
    fill_in(&mut config, &[("redis", "timeout", "10s".into()), ("cache", "purge_wait", "10s".into())]);
    config.to_string()
}

fn fill_in(config: &mut Table, defaults: &[(&str, &str, Value)]) {
    for (section, key, value) in defaults {
        let section = config.entry(*section).or_insert(Table::new().into());
        section.as_table_mut().unwrap().entry(*key).or_insert(value.clone());
    }
}

/// The binary, with nothing of this shell's environment but where to write coverage.
pub fn seawall() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_seawall"));
    command.env_clear().envs(std::env::var_os("LLVM_PROFILE_FILE").map(|file| ("LLVM_PROFILE_FILE", file)));
    command
}
