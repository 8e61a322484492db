//! Asks a deployment which servers hold which keys.

use super::dial::{Dialer, Socket, ask};
use super::layout::{self, Shard};
use crate::config::{Deployment, RedisAddress, RedisUrl};

/// Asks one server for as long as it answers, and then the next that it knows of.
pub struct Scout {
    deployment: Deployment,
    dialer: Dialer,
    wants_replicas: bool,
    seeds: Vec<RedisAddress>,
    learned: Vec<RedisAddress>,
    turn: usize,
    current: Option<(RedisAddress, Socket)>,
}

impl Scout {
    pub fn new(url: &RedisUrl, dialer: &Dialer, wants_replicas: bool) -> Self {
        let dialer = match &url.deployment {
            Deployment::Sentinel { login, .. } => dialer.for_sentinels(login),
            _ => dialer.clone(),
        };
        let (deployment, seeds) = (url.deployment.clone(), url.seeds.clone());
        Self { deployment, dialer, wants_replicas, seeds, learned: Vec::new(), turn: 0, current: None }
    }

    /// The shards, in the order of their slots. An error is fit to log.
    pub async fn look(&mut self) -> Result<Vec<Shard<RedisAddress>>, String> {
        let is_new = self.current.is_none();
        let (address, socket) = match self.current.take() {
            Some(current) => current,
            None => self.dial_next().await?,
        };
        let shards = self.survey(&address, &socket, is_new).await.map_err(|cause| format!("{address}: {cause}"))?;
        self.current = Some((address, socket));
        Ok(shards)
    }

    /// A server that is cut off from its peers goes on naming a master that they have replaced.
    pub fn ask_another(&mut self) {
        self.current = None;
    }

    async fn dial_next(&mut self) -> Result<(RedisAddress, Socket), String> {
        let others = self.learned.iter().filter(|address| !self.seeds.contains(address));
        let known: Vec<_> = self.seeds.iter().chain(others).collect();
        let address = known.get(self.turn % known.len().max(1)).copied().ok_or("no server is known")?.clone();
        self.turn += 1;
        let socket = self.dialer.dial(&address).await.map_err(|cause| format!("{address}: {cause}"))?;
        Ok((address, socket))
    }

    async fn survey(
        &mut self,
        asked: &RedisAddress,
        socket: &Socket,
        is_new: bool,
    ) -> Result<Vec<Shard<RedisAddress>>, String> {
        let (client, patience) = (&socket.client, self.dialer.patience);
        match &self.deployment {
            Deployment::Standalone => {
                let role = ask(client, patience, "ROLE", &[]).await?;
                Ok(vec![Shard::whole(asked.clone(), layout::replicas_in_role(&role, asked))])
            }
            Deployment::Sentinel { service, .. } => {
                let master = ask(client, patience, "SENTINEL", &["GET-MASTER-ADDR-BY-NAME", service]).await?;
                let master =
                    layout::address(&master, asked).ok_or_else(|| format!("it knows no master named {service:?}"))?;
                if is_new && let Ok(peers) = ask(client, patience, "SENTINEL", &["SENTINELS", service]).await {
                    self.learned = layout::sentinels(&peers, asked);
                }
                let mut replicas = Vec::new();
                if self.wants_replicas {
                    let listed = ask(client, patience, "SENTINEL", &["REPLICAS", service]).await?;
                    replicas = layout::healthy(&listed, asked);
                }
                Ok(vec![Shard::whole(master, replicas)])
            }
            Deployment::Cluster => {
                let shards = layout::shards(&ask(client, patience, "CLUSTER", &["SLOTS"]).await?, asked);
                if shards.is_empty() {
                    return Err("the cluster has no slots assigned".into());
                }
                self.learned.clear();
                for server in shards.iter().flat_map(|shard| shard.replicas.iter().chain([&shard.master])) {
                    if !self.learned.contains(server) {
                        self.learned.push(server.clone());
                    }
                }
                Ok(shards)
            }
        }
    }
}
