//! A node: a real process of the binary, with its log and its metrics.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, ExitStatus, Stdio};
use std::time::{Duration, Instant};

pub use nix::sys::signal::Signal;
use nix::unistd::Pid;
use serde_json::Value;

use super::{Ask, Got, Origin, Setup, eventually};

pub struct Node {
    pub address: SocketAddr,
    pub admin_address: SocketAddr,
    setup: Setup,
    child: Child,
}

impl Node {
    /// One node in memory. `toml` is any part of a `proxy.toml`.
    pub async fn start(origin: &Origin, toml: &str) -> Self {
        Setup::new(toml).origin(origin).start().await
    }

    pub async fn joined(origin: &Origin, redis_url: impl AsRef<str>, toml: &str) -> Self {
        Setup::new(toml).origin(origin).redis(redis_url).start().await
    }

    /// Nodes on one Redis, which all follow its log and acknowledge each other's purges.
    pub async fn fleet<const N: usize>(origin: &Origin, redis_url: impl AsRef<str>, toml: &str) -> [Self; N] {
        let starts = (0..N).map(|_| Self::joined(origin, redis_url.as_ref(), toml));
        let nodes = futures_util::future::join_all(starts).await;
        for node in &nodes {
            node.until("seawall_redis_up", 1).await;
        }
        let nothing = serde_json::json!({ "tags": ["fleet-is-ready"] });
        eventually("the fleet has settled", async || nodes[0].purge(&nothing).await.status == 200).await;
        nodes.try_into().ok().unwrap()
    }

    pub(super) async fn launch(setup: Setup) -> Self {
        let log = File::create(setup.path("log")).unwrap();
        let mut command = setup.command();
        let child = command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let unknown = ([127, 0, 0, 1], 0).into();
        let mut node = Self { address: unknown, admin_address: unknown, setup, child };
        eventually("the node listens", async || {
            assert_eq!(node.child.try_wait().unwrap(), None, "the node ended before it listened");
            !node.events("listening").is_empty()
        })
        .await;
        let event = node.events("listening").remove(0);
        [node.address, node.admin_address] =
            ["listen", "admin"].map(|port| event[port].as_str().unwrap().parse().unwrap());
        node
    }

    pub fn get(&self, target: &str) -> Ask {
        self.ask("GET", target)
    }

    pub fn ask(&self, method: &str, target: &str) -> Ask {
        Ask::new(self.address, method, target)
    }

    /// A request to the admin port, without a token.
    pub fn admin(&self, method: &str, target: &str) -> Ask {
        Ask::new(self.admin_address, method, target).header("host", self.admin_address.to_string())
    }

    /// `POST /purge`, with the token if the node has one.
    pub async fn purge(&self, purge: &Value) -> Got {
        let ask = self.admin("POST", "/purge").json(purge);
        match self.setup.token() {
            Some(token) => ask.header("authorization", format!("Bearer {token}")).await,
            None => ask.await,
        }
    }

    /// The sum of the series that match, as in `seawall_requests_total{outcome="hit",tier="redis"}`.
    pub async fn metric(&self, selector: &str) -> f64 {
        let (name, labels) = split_series(selector);
        let page = self.admin("GET", "/metrics").await;
        let samples = page.text().lines().filter_map(|line| line.rsplit_once(' '));
        let matching = samples.filter(|(series, _)| {
            let (its_name, its_labels) = split_series(series);
            its_name == name && labels.split(',').all(|label| its_labels.contains(label))
        });
        matching.map(|(_, value)| value.parse::<f64>().unwrap()).sum()
    }

    /// Waits until a metric is exactly `value`. With `seawall_waiters`, it is the barrier for "all have arrived".
    pub async fn until(&self, selector: &str, value: usize) {
        eventually(&format!("{selector} is {value}"), async || self.metric(selector).await == value as f64).await;
    }

    /// All that it has written to standard output and standard error.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("log")).unwrap()).into_owned()
    }

    /// The fields of each JSON log event with this message.
    pub fn events(&self, message: &str) -> Vec<Value> {
        let log = self.log();
        let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        events.map(|event| event.get("fields").cloned().unwrap_or(event)).filter(|e| e["message"] == message).collect()
    }

    pub async fn logged(&self, text: &str) {
        eventually(&format!("the log has {text:?}"), async || self.log().contains(text)).await;
    }

    /// A file beside its `proxy.toml`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.setup.path(name)
    }

    /// Replaces the test's part of `proxy.toml`. It sends no signal.
    pub fn rewrite(&mut self, toml: &str) {
        self.setup.rewrite(toml);
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// In bytes. Only Linux tells.
    pub fn resident_memory(&self) -> usize {
        self.memory("VmRSS:")
    }

    pub fn peak_memory(&self) -> usize {
        self.memory("VmHWM:")
    }

    pub fn signal(&self, signal: Signal) {
        nix::sys::signal::kill(Pid::from_raw(self.id().try_into().unwrap()), signal).unwrap();
    }

    pub fn pause(&self) {
        self.signal(Signal::SIGSTOP);
    }

    pub fn resume(&self) {
        self.signal(Signal::SIGCONT);
    }

    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    pub async fn exited(&mut self) -> ExitStatus {
        eventually("the node has ended", async || self.is_over()).await;
        self.child.wait().unwrap()
    }

    /// Stops it in good order, unless it has ended.
    pub async fn stop(&mut self) {
        if !self.is_over() {
            self.signal(Signal::SIGTERM);
            self.exited().await;
        }
    }

    /// Stops it, and starts a new process on new ports.
    pub async fn restart(&mut self) {
        self.stop().await;
        *self = Self::launch(self.setup.clone()).await;
    }

    fn memory(&self, field: &str) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        line.trim_end_matches("kB").trim().parse::<usize>().unwrap() * 1024
    }

    fn is_over(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        // A process that ends in good order writes its coverage profile.
        if !self.is_over() {
            self.signal(Signal::SIGTERM);
            self.resume();
        }
        let patience = if std::env::var_os("LLVM_PROFILE_FILE").is_some() { 3000 } else { 100 };
        let deadline = Instant::now() + Duration::from_millis(patience);
        while !self.is_over() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- log of the node at {}\n{}",
                self.address,
                lines[lines.len().saturating_sub(40)..].join("\n")
            );
        } else {
            assert!(!self.log().contains("panicked at"), "the node panicked:\n{}", self.log());
        }
    }
}

fn split_series(series: &str) -> (&str, &str) {
    series.split_once('{').map_or((series, ""), |(name, labels)| (name, labels.strip_suffix('}').unwrap_or(labels)))
}
