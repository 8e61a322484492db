//! A Redis Cluster of three masters, whose slots a test can move.

use fred::types::Value;
use futures_util::future::join_all;

use super::Redis;
use crate::support::eventually;

pub struct Cluster {
    pub servers: Vec<Redis>,
}

impl Cluster {
    pub async fn start() -> Self {
        Self::of(join_all((0..3).map(|_| Redis::with(CLUSTER_CONFIG))).await).await
    }

    pub(super) async fn of(servers: Vec<Redis>) -> Self {
        let cluster = Self { servers };
        for (index, server) in cluster.servers.iter().enumerate() {
            let slots: Vec<_> = (0..SLOTS).filter(|slot| first_owner(*slot) == index).map(|s| s.to_string()).collect();
            server.command(&format!("CLUSTER ADDSLOTS {}", slots.join(" "))).await;
            server.command(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1)).await;
        }
        cluster.introduce().await;
        cluster
    }

    /// It names only the first server.
    pub fn url(&self) -> String {
        format!("redis-cluster://127.0.0.1:{}", self.servers[0].port)
    }

    /// Adds a master that owns no slot, and gives its index.
    pub async fn grow(&mut self) -> usize {
        self.servers.push(Redis::with(CLUSTER_CONFIG).await);
        self.introduce().await;
        self.servers.len() - 1
    }

    /// Adds a replica of this master, and gives its index.
    pub async fn replicate(&mut self, master: usize) -> usize {
        let index = self.grow().await;
        let replica = &self.servers[index];
        replica.command(&format!("CLUSTER REPLICATE {}", self.id(master).await)).await;
        eventually("the replica is in step", async || replica.info("master_link_status").await == "up").await;
        index
    }

    /// From now on, `from` answers `ASK` for the keys of the slot that it does not hold.
    pub async fn begin_move(&self, slot: u16, from: usize, to: usize) {
        self.servers[to].command(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", self.id(from).await)).await;
        self.servers[from].command(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", self.id(to).await)).await;
    }

    /// Moves at most `limit` keys of the slot, and says how many there were.
    pub async fn move_keys(&self, slot: u16, from: usize, to: usize, limit: usize) -> usize {
        let keys: Vec<String> = self.servers[from].run(&format!("CLUSTER GETKEYSINSLOT {slot} {limit}")).await;
        for key in &keys {
            self.servers[from]
                .command(&format!("MIGRATE 127.0.0.1 {} {key} 0 20000 REPLACE", self.servers[to].port))
                .await;
        }
        keys.len()
    }

    /// From now on, `from` answers `MOVED`.
    pub async fn finish_move(&self, slot: u16, from: usize, to: usize) {
        while self.move_keys(slot, from, to, 100).await > 0 {}
        let assign = format!("CLUSTER SETSLOT {slot} NODE {}", self.id(to).await);
        self.servers[to].command(&assign).await;
        self.servers[from].command(&assign).await;
    }

    async fn id(&self, index: usize) -> String {
        self.servers[index].run("CLUSTER MYID").await
    }

    async fn introduce(&self) {
        for (index, server) in self.servers.iter().enumerate() {
            for other in &self.servers[..index] {
                server.command(&format!("CLUSTER MEET 127.0.0.1 {}", announced_port(other).await)).await;
            }
        }
        for server in &self.servers {
            eventually("the cluster has formed", async || {
                let info = server.run::<Value>("CLUSTER INFO").await.as_string().unwrap();
                let nodes: String = server.run("CLUSTER NODES").await;
                let is_whole = info.contains("cluster_state:ok") && info.contains("cluster_slots_assigned:16384");
                is_whole && nodes.lines().filter(|node| !node.contains("handshake")).count() == self.servers.len()
            })
            .await;
        }
    }
}

/// Its TLS port, if it has one.
async fn announced_port(server: &Redis) -> u16 {
    let (_, tls_port): (String, u16) = server.run("CONFIG GET tls-port").await;
    if tls_port == 0 { server.port } else { tls_port }
}

pub fn slot_of(key: &str) -> u16 {
    fred::util::redis_keyslot(key.as_bytes())
}

/// The index of the server that holds this slot until it is moved.
pub fn first_owner(slot: u16) -> usize {
    usize::from(slot) * 3 / usize::from(SLOTS)
}

const SLOTS: u16 = 16384;
pub(super) const CLUSTER_CONFIG: &str =
    "cluster-enabled yes\ncluster-node-timeout 3000\ncluster-require-full-coverage no";
