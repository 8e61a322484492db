//! Each fault: what it harms, how it is brought about, and how it is healed.

use std::time::Duration;

use fred::types::Value;

use super::history::Harm;
use super::shop::Ailment;
use super::{NODES, Store, Trial};
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    NodeKilled,
    NodePaused,
    NodeReloaded,
    NodeCutOff,
    /// Its packets are held back, and its sockets stay open.
    NodeSilenced,
    /// It dies with records in its outbox.
    NodeCutOffThenKilled,
    RedisRestarted,
    /// It comes back with the data of a moment ago.
    RedisRolledBack,
    RedisFrozen,
    RedisSlow,
    RedisFlushed,
    RedisEvicting,
    RedisRefusing,
    /// Entries are damaged, swapped, of a later version or of another type.
    RedisCorrupted,
    MasterKilled,
    /// The replica is promoted while the old master still takes writes.
    MasterReplaced,
    /// The purge log's slot moves to another server.
    SlotMoved,
    ShardFrozen,
    Origin(Ailment),
}

impl Fault {
    pub fn harm(self, node: usize) -> Harm {
        let one = Harm { cut_off: vec![node], ..Harm::default() };
        let all = Harm { cut_off: (0..NODES).collect(), ..Harm::default() };
        match self {
            Self::NodeReloaded | Self::RedisCorrupted | Self::Origin(Ailment::Slow) => Harm::default(),
            Self::Origin(_) => Harm { origin_fails: true, ..Harm::default() },
            Self::NodeKilled => Harm { killed: Some(node), ..one },
            Self::NodePaused => Harm { paused: Some(node), ..one },
            Self::NodeCutOff | Self::NodeSilenced => one,
            Self::NodeCutOffThenKilled => Harm { killed: Some(node), loses_outbox: true, ..one },
            Self::RedisFrozen | Self::RedisSlow | Self::RedisRefusing | Self::SlotMoved | Self::ShardFrozen => all,
            Self::RedisRestarted | Self::RedisRolledBack | Self::RedisFlushed => Harm { loses_log: true, ..all },
            Self::RedisEvicting | Self::MasterKilled => Harm { loses_log: true, ..all },
            Self::MasterReplaced => Harm { loses_log: true, two_masters: true, ..all },
        }
    }
}

impl Trial {
    /// Returns once the cause is gone. Recovering is up to the nodes.
    pub(super) async fn inflict(&mut self, fault: Fault, node: usize, length: Duration) {
        let lasts = || tokio::time::sleep(length);
        match (fault, &mut self.store) {
            (Fault::NodeKilled, _) => {
                self.nodes[node].kill();
                lasts().await;
                self.restart(node).await;
            }
            (Fault::NodePaused, _) => {
                self.nodes[node].pause();
                lasts().await;
                self.nodes[node].resume();
            }
            (Fault::NodeReloaded, _) => {
                self.nodes[node].rewrite(&super::config(self.dice.u8(..10)));
                self.nodes[node].signal(Signal::SIGHUP);
                lasts().await;
            }
            (Fault::Origin(ailment), _) => {
                self.load.shop.suffer(ailment);
                lasts().await;
                self.load.shop.recover().await;
            }
            (Fault::NodeCutOffThenKilled, Store::Single(_, relays)) => {
                relays[node].cut();
                lasts().await;
                self.nodes[node].kill();
                relays[node].mend();
                self.restart(node).await;
            }
            (Fault::NodeCutOff | Fault::NodeSilenced | Fault::RedisSlow, Store::Single(_, relays)) => {
                match fault {
                    Fault::NodeCutOff => relays[node].cut(),
                    Fault::NodeSilenced => relays[node].silence(),
                    _ => relays.iter().for_each(|relay| relay.slow(Duration::from_millis(self.dice.u64(20..400)))),
                }
                lasts().await;
                relays.iter().for_each(Relay::mend);
            }
            (_, Store::Single(redis, _)) => upset(redis, fault, length, &mut self.dice).await,
            (Fault::MasterKilled, Store::Sentinels(redis)) => {
                let old = redis.master().await;
                redis.servers[old].kill();
                eventually("the replica is promoted", async || redis.master().await != old).await;
                redis.agree().await;
            }
            (Fault::MasterReplaced, Store::Sentinels(redis)) => {
                redis.fail_over().await;
                redis.agree().await;
            }
            (Fault::SlotMoved, Store::Cluster(cluster, owner)) => {
                let (slot, from, to) = (slot_of("{log}"), *owner, (*owner + 1) % 3);
                cluster.begin_move(slot, from, to).await;
                cluster.move_keys(slot, from, to, 1).await;
                lasts().await;
                cluster.finish_move(slot, from, to).await;
                *owner = to;
            }
            (Fault::ShardFrozen, Store::Cluster(cluster, _)) => {
                upset(&mut cluster.servers[node], Fault::RedisFrozen, length, &mut self.dice).await;
            }
            _ => panic!("{fault:?} does not fit this deployment"),
        }
    }

    /// Makes a Sentinel deployment ready for another failover.
    pub(super) async fn restore_replica(&mut self) {
        let Store::Sentinels(redis) = &mut self.store else { return };
        let master = redis.master().await;
        let (port, replica) = (redis.servers[master].port, &mut redis.servers[1 - master]);
        if replica.attempt(vec!["PING".into()]).await.is_err() {
            replica.restart().await;
        }
        replica.command(&format!("REPLICAOF 127.0.0.1 {port}")).await;
        eventually("the replica is in step", async || replica.info("master_link_status").await == "up").await;
    }
}

async fn upset(redis: &mut Redis, fault: Fault, length: Duration, dice: &mut fastrand::Rng) {
    let lasts = || tokio::time::sleep(length);
    match fault {
        Fault::RedisRestarted => {
            redis.kill();
            lasts().await;
            redis.forget_snapshot();
            redis.restart().await;
        }
        Fault::RedisRolledBack => {
            redis.command("SAVE").await;
            lasts().await;
            redis.restart().await;
        }
        Fault::RedisFrozen => {
            redis.freeze();
            lasts().await;
            redis.thaw();
        }
        Fault::RedisFlushed => redis.command("FLUSHALL").await,
        Fault::RedisEvicting | Fault::RedisRefusing => {
            let used: u64 = redis.info("used_memory").await.parse().unwrap();
            let evicts = fault == Fault::RedisEvicting;
            let (policy, limit) =
                if evicts { ("allkeys-random", used * dice.u64(50..100) / 100) } else { ("noeviction", 1) };
            redis.command(&format!("CONFIG SET maxmemory-policy {policy}")).await;
            redis.command(&format!("CONFIG SET maxmemory {limit}")).await;
            lasts().await;
            redis.command("CONFIG SET maxmemory 0").await;
        }
        Fault::RedisCorrupted => {
            let started = tokio::time::Instant::now();
            while started.elapsed() < length {
                let spoil = ["EVAL", include_str!("spoil.lua"), "0", &dice.u16(..).to_string()].map(Value::from);
                let spoiled = redis.attempt(spoil.to_vec()).await.unwrap();
                assert!(spoiled.as_u64().unwrap() > 0, "there is no entry to spoil");
                sleep_ms(20).await;
            }
        }
        _ => panic!("{fault:?} does not fit one server"),
    }
}
