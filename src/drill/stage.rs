//! A fresh shop with a cache in front of it, for one rehearsal.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::ensure;

use super::own_redis::OwnRedis;
use super::plain::PlainCache;
use super::plan::{Plan, ROUTE};
use crate::app::Node;
use crate::config::Config;
use crate::demo::hosted::{ANY_LOCAL_PORT, Hosted};
use crate::demo::load::Load;
use crate::demo::shop::Shop;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Unprotected,
    Protected,
}

pub struct Stage {
    pub shop: Hosted<Shop>,
    cache: Cache,
}

enum Cache {
    Plain(Hosted<PlainCache>),
    Seawall(Box<(Node, Config)>),
}

impl Stage {
    /// The shop can take twice the cap, so only a cache that lets far more through overloads it.
    pub async fn start(plan: &Plan, side: Side, ttl: Duration, redis: Option<&OwnRedis>) -> anyhow::Result<Self> {
        let shop = Hosted::start(Shop::new(Duration::ZERO, plan.cap.saturating_mul(2)), ANY_LOCAL_PORT)?;
        let cache = match side {
            Side::Unprotected => Cache::Plain(Hosted::start(PlainCache::new(shop.address, ttl), ANY_LOCAL_PORT)?),
            Side::Protected => {
                let redis = redis.map(|redis| redis.settings.clone());
                Cache::seawall(Config { redis, ..plan.config(shop.address, ttl)? }).await?
            }
        };
        Ok(Self { shop, cache })
    }

    pub fn load(&self, clients: usize) -> Load {
        // The host is part of the key, so it must not change with the port at a restart.
        Load { address: self.cache.address(), host: "shop.test".into(), clients, pace: Duration::ZERO }
    }

    /// Empties Seawall's memory, so that all it knows is in Redis. The plain cache has only its store.
    pub async fn restarted(self) -> anyhow::Result<Self> {
        let Cache::Seawall(seawall) = self.cache else { return Ok(self) };
        let (node, config) = *seawall;
        node.shutdown().await;
        Ok(Self { shop: self.shop, cache: Cache::seawall(config).await? })
    }

    pub fn plain_cache(&self) -> Option<PlainCache> {
        match &self.cache {
            Cache::Plain(plain) => Some(PlainCache::clone(&plain.handler)),
            Cache::Seawall(_) => None,
        }
    }

    pub async fn end(self) {
        if let Cache::Seawall(seawall) = self.cache {
            seawall.0.shutdown().await;
        }
    }
}

impl Cache {
    async fn seawall(config: Config) -> anyhow::Result<Self> {
        let node = Node::start(config.clone()).await?;
        let metrics = node.metrics();
        if config.routes.iter().any(|route| route.bloom.is_some()) {
            let ids = metrics.bloom_ids.with_label_values(&[ROUTE]);
            wait_until("the Bloom filter to load", async || ids.get() > 0).await?;
        }
        if config.redis.is_some() {
            wait_until("the node to join Redis", async || metrics.redis_up.get() == 1).await?;
        }
        Ok(Self::Seawall(Box::new((node, config))))
    }

    fn address(&self) -> SocketAddr {
        match self {
            Self::Plain(plain) => plain.address,
            Self::Seawall(seawall) => seawall.0.address(),
        }
    }
}

pub async fn wait_until(what: &str, is_so: impl AsyncFn() -> bool) -> anyhow::Result<()> {
    let started = Instant::now();
    while !is_so().await {
        ensure!(started.elapsed() < PATIENCE, "waited {} s for {what}", PATIENCE.as_secs());
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}

const PATIENCE: Duration = Duration::from_secs(20);
