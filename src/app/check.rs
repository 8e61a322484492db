//! Finds what starting would refuse, without binding or connecting.

use std::sync::Arc;

use crate::config::Config;
use crate::origin::Origin;
use crate::route::Routes;
use crate::telemetry::Metrics;
use crate::{redis, server};

pub fn check(config: &Config) -> anyhow::Result<()> {
    let at = |key| move |error: anyhow::Error| config.locate(key, format!("{error:#}"));
    let metrics = Arc::new(Metrics::new(1)?);
    Routes::new(config, &metrics).map_err(|error| config.locate_route(error.index, error.key, error.message))?;
    server::check(&config.server).map_err(at("server.tls"))?;
    config.redis.iter().try_for_each(redis::connection::check).map_err(at("redis"))?;

    let open = |settings| Origin::new(settings, 1, "seawall", metrics.clone());
    if !config.origin.urls.is_empty() {
        open(&config.origin).map_err(at("origin"))?;
    }
    for (index, settings) in
        config.routes.iter().enumerate().filter_map(|(index, route)| Some((index, route.origin.as_ref()?)))
    {
        open(settings).map_err(|error| config.locate_route(index, "origin", format!("{error:#}")))?;
    }
    Ok(())
}
