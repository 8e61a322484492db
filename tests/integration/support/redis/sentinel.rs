//! A master and its replica, watched by three Sentinels.

use std::collections::HashMap;

use futures_util::future::join_all;

use super::Redis;
use crate::support::eventually;

pub struct Sentinels {
    /// The first is the master until a failover.
    pub servers: [Redis; 2],
    pub sentinels: Vec<Redis>,
}

impl Sentinels {
    pub async fn start() -> Self {
        let master = Redis::start().await;
        let replica = Redis::replica_of(&master).await;
        let sentinels = join_all((0..3).map(|_| Redis::sentinel_of(&master, ""))).await;
        for sentinel in &sentinels {
            eventually("the Sentinels know each other and the replica", async || {
                let known: HashMap<String, String> = sentinel.run("SENTINEL MASTER main").await;
                known["num-other-sentinels"] == "2" && known["num-slaves"] == "1"
            })
            .await;
        }
        Self { servers: [master, replica], sentinels }
    }

    /// It names only the first Sentinel.
    pub fn url(&self) -> String {
        self.sentinels[0].sentinel_url()
    }

    /// The index in `servers` of the one that the last Sentinel names.
    pub async fn master(&self) -> usize {
        let port = named_master(&self.sentinels[2]).await;
        self.servers.iter().position(|server| server.port == port).unwrap()
    }

    /// How many nodes have registered with the present master, in an epoch that began there.
    pub async fn followers(&self) -> usize {
        let master = &self.servers[self.master().await];
        let state: HashMap<String, String> = master.run("HGETALL seawall:{log}:state").await;
        let began_here = state.get("server") == Some(&master.info("master_replid").await);
        state.keys().filter(|field| began_here && field.starts_with("n:")).count()
    }

    /// Waits until every Sentinel has heard of the last failover.
    pub async fn agree(&self) {
        let port = self.servers[self.master().await].port;
        for sentinel in &self.sentinels {
            eventually("the Sentinels name one master", async || named_master(sentinel).await == port).await;
        }
    }

    /// Promotes the replica and leaves the old master running. It goes on taking writes for some seconds.
    pub async fn fail_over(&self) {
        let old = self.servers[self.master().await].port.to_string();
        eventually("the Sentinels have promoted the replica", async || {
            // Both from one reply: to ask again just as a failover ends would start a second, back to the old master.
            let known: HashMap<String, String> = self.sentinels[2].run("SENTINEL MASTER main").await;
            if known["port"] == old && !known["flags"].contains("failover_in_progress") {
                self.sentinels[2].attempt(["SENTINEL", "FAILOVER", "main"].map(Into::into).to_vec()).await.ok();
            }
            known["port"] != old
        })
        .await;
    }
}

impl Redis {
    /// A Sentinel that needs another to agree to a failover. `config` is more lines of its file.
    pub async fn sentinel_of(master: &Redis, config: &str) -> Self {
        Self::sentinel_at(master.port, config).await
    }

    pub(super) async fn sentinel_at(master_port: u16, config: &str) -> Self {
        let config = format!(
            "sentinel monitor main 127.0.0.1 {master_port} 2\n\
             sentinel down-after-milliseconds main 1500\n\
             sentinel failover-timeout main 3000\n{config}"
        );
        Self::launch(&config, &["--sentinel"]).await
    }

    pub fn sentinel_url(&self) -> String {
        format!("redis-sentinel://127.0.0.1:{}?sentinelServiceName=main", self.port)
    }
}

async fn named_master(sentinel: &Redis) -> u16 {
    sentinel.run::<(String, u16)>("SENTINEL GET-MASTER-ADDR-BY-NAME main").await.1
}
