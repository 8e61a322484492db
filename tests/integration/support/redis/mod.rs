//! Real Redis servers, each a process of its own. `SEAWALL_TEST_REDIS_SERVER` names another program to run.

mod cluster;
mod port;
mod relay;
mod secure;
mod sentinel;

use std::fs::{self, File};
use std::process::{Child, Command, Stdio};

use fred::error::ErrorKind;
use fred::interfaces::ClientLike;
use fred::types::config::{Config, ServerConfig};
use fred::types::{ClusterHash, CustomCommand, FromValue, Value};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;
use tokio_util::task::AbortOnDropHandle;

pub use self::cluster::*;
pub use self::port::*;
pub use self::relay::*;
pub use self::secure::*;
pub use self::sentinel::*;
use super::{eventually, in_time};

pub struct Redis {
    pub port: u16,
    directory: TempDir,
    flags: &'static [&'static str],
    child: Child,
    _reserved: Port,
}

impl Redis {
    pub async fn start() -> Self {
        Self::with("").await
    }

    /// `config` is more lines of `redis.conf`.
    pub async fn with(config: &str) -> Self {
        let defaults = "save \"\"\nrepl-diskless-sync-delay 0";
        Self::launch(&format!("{defaults}\n{config}"), &[]).await
    }

    /// Returns once the replica has its master's data, and the master names it.
    pub async fn replica_of(master: &Redis) -> Self {
        let replica = Self::with(&format!("replicaof 127.0.0.1 {}", master.port)).await;
        eventually("the replica is in step", async || replica.info("master_link_status").await == "up").await;
        eventually("the master names it", async || master.info("slave0").await.contains("state=online")).await;
        replica
    }

    async fn launch(config: &str, flags: &'static [&'static str]) -> Self {
        let (reserved, directory) = (Port::reserve(), TempDir::new().unwrap());
        let port = reserved.number;
        fs::write(directory.path().join("redis.conf"), format!("bind 127.0.0.1\nport {port}\n{config}\n")).unwrap();
        let mut redis = Self { port, child: spawn(&directory, flags), directory, flags, _reserved: reserved };
        redis.ready().await;
        redis
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Runs a command whose words are apart by spaces, as in `redis.run::<i64>("PTTL k")`.
    pub async fn run<T: FromValue>(&self, line: &str) -> T {
        let attempt = || self.attempt(line.split(' ').map(Value::from).collect());
        // A Sentinel closes every connection to a server whose role it changes.
        let reply = match attempt().await {
            Err(error) if matches!(error.kind(), ErrorKind::IO | ErrorKind::Canceled) => attempt().await,
            reply => reply,
        };
        reply.and_then(Value::convert).unwrap_or_else(|error| panic!("{line}: {error}"))
    }

    /// Runs a command for its effect.
    pub async fn command(&self, line: &str) {
        self.run::<Value>(line).await;
    }

    /// Runs a command with any bytes in it. An error reply is an error, and not a panic.
    pub async fn attempt(&self, mut words: Vec<Value>) -> Result<Value, fred::error::Error> {
        let config = Config { server: ServerConfig::new_centralized("127.0.0.1", self.port), ..Config::default() };
        let client = fred::clients::Client::new(config, None, None, None);
        let _task = AbortOnDropHandle::new(client.init().await?);
        let name = words.remove(0).as_string().unwrap();
        in_time("Redis to answer", client.custom(CustomCommand::new(name, ClusterHash::Random, false), words)).await
    }

    pub async fn keys(&self, pattern: &str) -> Vec<String> {
        self.run(&format!("KEYS {pattern}")).await
    }

    /// One field of `INFO`; empty when it is absent.
    pub async fn info(&self, field: &str) -> String {
        let info: String = self.run("INFO everything").await;
        info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap_or_default().into()
    }

    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    /// Kills it, unless it is dead, and starts it on the same port: empty, or as of its last `SAVE`.
    pub async fn restart(&mut self) {
        self.kill();
        self.child = spawn(&self.directory, self.flags);
        self.ready().await;
    }

    pub fn forget_snapshot(&self) {
        fs::remove_file(self.directory.path().join("dump.rdb")).ok();
    }

    /// Stops the process and leaves its sockets open.
    pub fn freeze(&self) {
        self.signal(Signal::SIGSTOP);
    }

    pub fn thaw(&self) {
        self.signal(Signal::SIGCONT);
    }

    fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().try_into().unwrap()), signal).unwrap();
    }

    async fn ready(&mut self) {
        eventually("Redis answers", async || {
            let ended = self.child.try_wait().unwrap().is_some();
            assert!(!ended, "Redis ended:\n{}", fs::read_to_string(self.directory.path().join("log")).unwrap());
            self.attempt(vec!["PING".into()]).await.map_or_else(|error| error.details().starts_with("NOAUTH"), |_| true)
        })
        .await;
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.kill();
    }
}

fn spawn(directory: &TempDir, flags: &[&str]) -> Child {
    let program = std::env::var("SEAWALL_TEST_REDIS_SERVER").unwrap_or("redis-server".into());
    let log = File::create(directory.path().join("log")).unwrap();
    let mut command = Command::new(&program);
    command.arg(directory.path().join("redis.conf")).args(flags).current_dir(directory.path());
    command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
    command.spawn().unwrap_or_else(|error| panic!("cannot run {program}: {error}; tests/run installs it"))
}
