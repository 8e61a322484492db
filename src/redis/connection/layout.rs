//! Reads what servers say of where keys are: slot tables, lists of servers, and redirections.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use fred::types::Value;

use crate::config::RedisAddress;

#[derive(Debug, PartialEq)]
pub struct Shard<Server> {
    pub slots: RangeInclusive<u16>,
    pub master: Server,
    pub replicas: Vec<Server>,
}

/// Where a cluster wants a command sent instead.
#[derive(Debug, PartialEq)]
pub enum Redirect {
    Moved(RedisAddress),
    Ask(RedisAddress),
    TryAgain,
}

impl<Server> Shard<Server> {
    pub fn whole(master: Server, replicas: Vec<Server>) -> Self {
        Self { slots: 0..=u16::MAX, master, replicas }
    }

    /// For a slot that nobody owned at the last look, a neighbour will redirect us or say that it is not served.
    pub fn holding(shards: &[Self], slot: u16) -> Option<&Self> {
        shards.get(shards.partition_point(|shard| *shard.slots.end() < slot)).or(shards.last())
    }
}

impl Redirect {
    pub fn parse(error: &str, asked: &RedisAddress) -> Option<Self> {
        let mut words = error.split(' ');
        let redirect = match words.next()? {
            "MOVED" => Self::Moved,
            "ASK" => Self::Ask,
            "TRYAGAIN" => return Some(Self::TryAgain),
            _ => return None,
        };
        let address = RedisAddress::parse(words.nth(1)?)?;
        Some(redirect(announced(&address.host, address.port, asked)))
    }
}

/// Reads `CLUSTER SLOTS`, into the order of the slots.
pub fn shards(slots: &Value, asked: &RedisAddress) -> Vec<Shard<RedisAddress>> {
    let mut shards: Vec<_> = items(slots).iter().filter_map(|range| shard(range, asked)).collect();
    shards.sort_by_key(|shard| *shard.slots.start());
    shards
}

/// Reads a master's `ROLE`.
pub fn replicas_in_role(role: &Value, asked: &RedisAddress) -> Vec<RedisAddress> {
    items(role).get(2).map(items).unwrap_or_default().iter().filter_map(|replica| address(replica, asked)).collect()
}

/// Reads a Sentinel's list of its peers, and gives those worth asking, itself included.
pub fn sentinels(peers: &Value, asked: &RedisAddress) -> Vec<RedisAddress> {
    let (mut worth_asking, all) = (healthy(peers, asked), items(peers));
    // Without a majority, it may be the one that is cut off, and those that it finds down may know better.
    if 2 * worth_asking.len() < all.len() {
        worth_asking = all.iter().filter_map(|peer| Some(watched(peer, asked)?.0)).collect();
    }
    worth_asking.push(asked.clone());
    worth_asking.sort_by(|a, b| (&a.host, a.port).cmp(&(&b.host, b.port)));
    worth_asking
}

/// Reads a Sentinel's list of servers, less those that it finds down.
pub fn healthy(servers: &Value, asked: &RedisAddress) -> Vec<RedisAddress> {
    let servers = items(servers).iter().filter_map(|server| watched(server, asked));
    servers.filter_map(|(address, is_up)| is_up.then_some(address)).collect()
}

/// Reads `[host, port, ...]`.
pub fn address(server: &Value, asked: &RedisAddress) -> Option<RedisAddress> {
    let [host, port, ..] = items(server) else { return None };
    Some(announced(&host.as_str().unwrap_or_default(), number(port)?, asked))
}

/// Reads `[first slot, last slot, master, replica...]`.
fn shard(range: &Value, asked: &RedisAddress) -> Option<Shard<RedisAddress>> {
    let [first, last, master, replicas @ ..] = items(range) else { return None };
    let replicas = replicas.iter().filter_map(|replica| address(replica, asked)).collect();
    Some(Shard { slots: number(first)?..=number(last)?, master: address(master, asked)?, replicas })
}

/// A server in a Sentinel's list, and whether the Sentinel finds it up.
fn watched(server: &Value, asked: &RedisAddress) -> Option<(RedisAddress, bool)> {
    let fields: HashMap<String, Value> = server.clone().convert().ok()?;
    let address = announced(&fields.get("ip")?.as_str()?, number(fields.get("port")?)?, asked);
    Some((address, !fields.get("flags")?.as_str()?.contains("down")))
}

/// A server that does not know its own address leaves the host out.
fn announced(host: &str, port: u16, asked: &RedisAddress) -> RedisAddress {
    let address = RedisAddress::new(host, port);
    if address.host.is_empty() { RedisAddress { port, ..asked.clone() } } else { address }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_without_a_host_is_on_that_of_the_one_who_names_it() {
        let (asked, meant) = (RedisAddress::new("a.test", 1), RedisAddress::new("a.test", 2));
        let list = |words: &[&str]| Value::Array(words.iter().copied().map(Value::from).collect());
        for host in ["", "[]"] {
            assert_eq!(Redirect::parse(&format!("ASK 7 {host}:2"), &asked), Some(Redirect::Ask(meant.clone())));
            assert_eq!(address(&list(&[host, "2"]), &asked).as_ref(), Some(&meant));
            let replicas = Value::Array(vec![list(&["ip", host, "port", "2", "flags", "slave"])]);
            assert_eq!(healthy(&replicas, &asked).first(), Some(&meant));
        }
    }
}
