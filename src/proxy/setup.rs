//! All that is built from one configuration, and what carries on from one to the next.

use std::sync::Arc;

use crossbeam_utils::CachePadded;
use parking_lot::{Mutex, MutexGuard};

use super::front::Front;
use super::origins;
use super::rendition::Renditions;
use crate::advice::Advice;
use crate::config::Config;
use crate::fill::Cache;
use crate::guard::{self, Guards};
use crate::hot::HotKeys;
use crate::key::Digest;
use crate::origin::Origin;
use crate::redis::once::Once;
use crate::refresh::Refresher;
use crate::route::Routes;

pub struct Setup {
    pub config: Config,
    pub routes: Routes,
    pub guards: Guards,
    pub advice: Advice,
    pub services: Arc<Services>,
    /// By `Route::index`. `None` where a route has no origin.
    pub(super) origins: Vec<Option<Arc<Origin>>>,
}

/// What outlives reloads.
pub struct Services {
    pub cache: Arc<Cache>,
    pub refresher: Arc<Refresher>,
    pub hot: Arc<HotKeys>,
    fleet: Option<Once>,
    pub(super) renditions: Arc<Renditions>,
    /// Our name in `Via`.
    pub(super) pseudonym: String,
    fronts: Box<[CachePadded<Mutex<Front>>]>,
}

impl Services {
    pub fn new(config: &Config, cache: Arc<Cache>, fleet: Option<Once>, workers: usize) -> Self {
        // A fleet shares its name: a node that reaches another through a loop would wait on its own lease.
        let name = match &config.redis {
            Some(redis) => {
                let mut origins =
                    [&config.origin].into_iter().chain(config.routes.iter().flat_map(|route| &route.origin));
                let urls = origins.find(|origin| !origin.urls.is_empty()).into_iter().flat_map(|origin| &origin.urls);
                format!("{} {:?}", redis.namespace, urls.map(ToString::to_string).collect::<Vec<_>>())
            }
            None => cache.invalidator.name.to_string(),
        };
        Self {
            refresher: Refresher::new(cache.clone()),
            hot: HotKeys::start(&config.hot, cache.metrics.clone()),
            fleet,
            renditions: Renditions::new(cache.clone(), workers),
            pseudonym: format!("seawall-{:08x}", Digest::of(name.as_bytes()).number() as u32),
            fronts: (0..workers).map(|_| CachePadded::default()).collect(),
            cache,
        }
    }

    pub fn sweep_fronts(&self) {
        self.fronts.iter().for_each(|front| front.lock().sweep(self.cache.clock.now()));
    }

    /// Only `sweep_fronts` ever takes the lock from its worker.
    pub(super) fn front(&self, worker: usize) -> MutexGuard<'_, Front> {
        self.fronts[worker].lock()
    }
}

impl Setup {
    pub(super) fn new(config: Config, services: Arc<Services>, previous: Option<&Self>) -> anyhow::Result<Self> {
        let Cache { metrics, invalidator, .. } = &*services.cache;
        let routes = Routes::new(&config, metrics)?;
        let known = previous.iter().flat_map(|setup| setup.distinct_origins()).cloned().collect();
        let origins = origins(&config, &routes, known, |settings| {
            Origin::new(settings, services.fronts.len(), &services.pseudonym, metrics.clone())
        })?;
        let for_guards = guard::Services {
            fleet: services.fleet.clone(),
            invalidator: invalidator.clone(),
            metrics: metrics.clone(),
        };
        let guards = Guards::new(&routes, previous.map(|setup| &setup.guards), for_guards)?;
        services.hot.reload(&config.hot);
        Ok(Self { config, routes, guards, advice: Advice::new(), services, origins })
    }

    /// Each circuit with recent failures, and whether it is open.
    pub fn breakers(&self) -> Vec<(String, bool)> {
        self.distinct_origins().into_iter().flat_map(|origin| origin.breakers()).collect()
    }

    pub fn cache(&self) -> &Arc<Cache> {
        &self.services.cache
    }

    fn distinct_origins(&self) -> Vec<&Arc<Origin>> {
        let mut origins: Vec<_> = self.origins.iter().flatten().collect();
        origins.sort_by_key(|origin| Arc::as_ptr(origin));
        origins.dedup_by_key(|origin| Arc::as_ptr(origin));
        origins
    }
}
