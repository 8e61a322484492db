//! A Redis that the drill starts, so that it has one to kill.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::Context;
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use super::stage::wait_until;
use crate::config::{RedisSettings, Secret};
use crate::demo::hosted::ANY_LOCAL_PORT;

/// Dropping it kills the server.
pub struct OwnRedis {
    pub settings: RedisSettings,
    _process: Child,
}

impl OwnRedis {
    pub async fn start() -> anyhow::Result<Self> {
        let address = TcpListener::bind(ANY_LOCAL_PORT)?.local_addr()?;
        // Should another Redis take the port first, it will not know this password.
        let password = uuid::Uuid::new_v4().simple().to_string();
        let process = Command::new(find_server()?)
            .args(["--bind", "127.0.0.1", "--port", &address.port().to_string(), "--requirepass", &password])
            .args(["--save", "", "--dbfilename", "seawall-drill-never-written.rdb"])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .context("cannot start the drill's Redis")?;
        wait_until("the drill's Redis to listen", async || TcpStream::connect(address).await.is_ok()).await?;
        let url = Secret(format!("redis://:{password}@{address}"));
        let settings = RedisSettings { url, namespace: "seawall-drill".into(), ..RedisSettings::default() };
        Ok(Self { settings, _process: process })
    }
}

pub fn find_server() -> anyhow::Result<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&folders)
        .flat_map(|folder| ["redis-server", "valkey-server"].map(|name| folder.join(name)))
        .find(|program| program.is_file())
        .context("dead-redis needs redis-server or valkey-server on the PATH: it starts one of its own to kill")
}
