//! The size of a drill, and the settings that it tries.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, ensure};

use crate::config::{BloomSettings, CacheSettings, Config, Per, RouteSettings};
use crate::demo::hosted::ANY_LOCAL_PORT;

pub const ROUTE: &str = "/shops/{id}";

pub struct Plan {
    pub scale: f64,
    /// `max_concurrency`.
    pub cap: usize,
    /// The policy for the shop's one route. It names no origin and no source of ids.
    pub route: RouteSettings,
    pub filter: Option<Filter>,
    memory: u64,
    workers: usize,
}

#[derive(Clone, Copy)]
pub struct Filter {
    probes: u32,
    false_positive_rate: f64,
}

impl Plan {
    pub fn new(scale: f64, theirs: Option<&Config>, route: Option<&str>) -> anyhow::Result<Self> {
        ensure!((0.01..=1.0).contains(&scale), "--scale must be from 0.01 to 1");
        ensure!(theirs.is_some() || route.is_none(), "--route needs --config");
        let built_in = Config::parse(BUILT_IN)?;
        let config = theirs.unwrap_or(&built_in);
        let chosen = route.map(|path| find_route(config, path)).transpose()?;
        let blooms = config.routes.iter().filter(|other| route.is_none_or(|path| other.path == path));
        let filter = blooms.filter_map(|route| route.bloom.as_ref()).next();
        Ok(Self {
            scale,
            cap: chosen.and_then(|route| route.origin.as_ref()).unwrap_or(&config.origin).max_concurrency,
            route: policy(&config.cache, chosen),
            filter: filter.map(|bloom| Filter { probes: bloom.probes, false_positive_rate: bloom.false_positive_rate }),
            memory: config.memory.size,
            workers: config.server.workers,
        })
    }

    /// Starts from the defaults and takes named settings only, so that no address of the user's can get in.
    pub fn config(&self, shop: SocketAddr, ttl: Duration) -> anyhow::Result<Config> {
        let mut config = Config::default();
        (config.server.listen, config.admin.listen) = (ANY_LOCAL_PORT, ANY_LOCAL_PORT);
        config.server.workers = self.workers;
        config.memory.size = self.memory;
        config.origin.urls = vec![format!("http://{shop}")];
        config.origin.max_concurrency = self.cap;
        let mut route = self.route.clone();
        // A zero lifetime turns caching off for the shop, which states none. The drill has to show that.
        if !route.cache.ttl.is_zero() {
            route.cache.ttl = ttl;
        }
        route.bloom = self.filter.map(|filter| filter.of_shop_ids(shop, self.scale)).transpose()?;
        config.routes.push(route);
        Ok(config)
    }

    pub fn count(&self, at_full_scale: usize) -> usize {
        (at_full_scale as f64 * self.scale).round() as usize
    }

    /// More clients than the cap lets through.
    pub fn crowd(&self) -> usize {
        self.cap.saturating_mul(4).min(MOST_CLIENTS)
    }
}

impl Filter {
    fn of_shop_ids(self, shop: SocketAddr, scale: f64) -> anyhow::Result<BloomSettings> {
        let bloom = toml::from_str(&format!("param = 'id'\nsource = 'http://{shop}/shop-ids'"))?;
        // The budget goes by time, not by requests, so its first second alone would swamp a small drill.
        let probes = (f64::from(self.probes) * scale) as u32;
        Ok(BloomSettings { probes, false_positive_rate: self.false_positive_rate, ..bloom })
    }
}

fn find_route<'a>(config: &'a Config, path: &str) -> anyhow::Result<&'a RouteSettings> {
    config.routes.iter().find(|route| route.path == path).with_context(|| {
        let paths: Vec<_> = config.routes.iter().map(|route| &route.path).collect();
        format!("no route has the path {path:?}; the file has {paths:?}")
    })
}

/// Leaves out what describes the user's own ids and clients: `params`, and limits per client or credential.
fn policy(cache: &CacheSettings, chosen: Option<&RouteSettings>) -> RouteSettings {
    let mut route = RouteSettings { path: ROUTE.into(), cache: cache.clone(), ..RouteSettings::default() };
    if let Some(chosen) = chosen {
        route.cache = chosen.cache.clone();
        route.rate_limit = chosen.rate_limit.clone().filter(|limit| matches!(limit.per, Per::Url | Per::Route));
        route.degrade = chosen.degrade.clone();
        route.fallback = chosen.fallback.clone();
    }
    route
}

const MOST_CLIENTS: usize = 2048;

const BUILT_IN: &str = r#"
origin = { url = "http://shop.invalid", max_concurrency = 64 }
route = [{ path = "/shops/{id}", bloom = { param = "id", source = "http://shop.invalid/shop-ids" } }]
"#;
