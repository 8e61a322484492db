//! Asks a deployment which servers hold which keys.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use fred::types::Value;

use super::dial::{Dialer, Socket, ask};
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

#[derive(Debug, PartialEq)]
pub struct Shard<Server> {
    pub slots: RangeInclusive<u16>,
    pub master: Server,
    pub replicas: Vec<Server>,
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
                let role = ask(client, patience, "ROLE", &[]).await?.into_array();
                let replicas = role.get(2).map(items).unwrap_or_default();
                Ok(vec![Shard::whole(asked.clone(), replicas.iter().filter_map(|r| address(r, asked)).collect())])
            }
            Deployment::Sentinel { service, .. } => {
                let master = ask(client, patience, "SENTINEL", &["GET-MASTER-ADDR-BY-NAME", service]).await?;
                let master = address(&master, asked).ok_or_else(|| format!("it knows no master named {service:?}"))?;
                if is_new && let Ok(peers) = ask(client, patience, "SENTINEL", &["SENTINELS", service]).await {
                    self.learned = healthy(&peers).chain([asked.clone()]).collect();
                    self.learned.sort_by(|a, b| (&a.host, a.port).cmp(&(&b.host, b.port)));
                }
                let mut replicas = Vec::new();
                if self.wants_replicas {
                    replicas.extend(healthy(&ask(client, patience, "SENTINEL", &["REPLICAS", service]).await?));
                }
                Ok(vec![Shard::whole(master, replicas)])
            }
            Deployment::Cluster => {
                let slots = ask(client, patience, "CLUSTER", &["SLOTS"]).await?;
                let mut shards: Vec<_> = items(&slots).iter().filter_map(|range| shard(range, asked)).collect();
                if shards.is_empty() {
                    return Err("the cluster has no slots assigned".into());
                }
                shards.sort_by_key(|shard| *shard.slots.start());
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

impl<Server> Shard<Server> {
    pub fn whole(master: Server, replicas: Vec<Server>) -> Self {
        Self { slots: 0..=u16::MAX, master, replicas }
    }
}

/// A server that does not know its own address leaves the host out.
pub fn announced(host: &str, port: u16, asked: &RedisAddress) -> RedisAddress {
    RedisAddress::new(if host.is_empty() { &asked.host } else { host }, port)
}

/// Reads `[first slot, last slot, master, replica...]`.
fn shard(range: &Value, asked: &RedisAddress) -> Option<Shard<RedisAddress>> {
    let [first, last, master, replicas @ ..] = items(range) else { return None };
    let replicas = replicas.iter().filter_map(|replica| address(replica, asked)).collect();
    Some(Shard { slots: number(first)?..=number(last)?, master: address(master, asked)?, replicas })
}

/// Reads `[host, port, ...]`.
fn address(server: &Value, asked: &RedisAddress) -> Option<RedisAddress> {
    let [host, port, ..] = items(server) else { return None };
    Some(announced(&host.as_str().unwrap_or_default(), number(port)?, asked))
}

/// Reads a Sentinel's list of servers, less those that it finds down.
fn healthy(servers: &Value) -> impl Iterator<Item = RedisAddress> {
    items(servers).iter().filter_map(|server| {
        let fields: HashMap<String, Value> = server.clone().convert().ok()?;
        let address = RedisAddress::new(&fields.get("ip")?.as_str()?, number(fields.get("port")?)?);
        (!fields.get("flags")?.as_str()?.contains("down")).then_some(address)
    })
}

fn items(list: &Value) -> &[Value] {
    match list {
        Value::Array(items) => items,
        _ => &[],
    }
}

fn number(value: &Value) -> Option<u16> {
    value.as_u64()?.try_into().ok()
}
