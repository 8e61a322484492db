//! Finds what is wrong with a configuration, without binding or connecting.

use std::path::Path;
use std::sync::Arc;

use http::StatusCode;

use crate::config::{Config, ConfigError, Source};
use crate::guard::{Canned, bloom};
use crate::origin::Origin;
use crate::route::{Routes, has_param};
use crate::telemetry::Metrics;
use crate::warm::{Sitemap, read_url_file};
use crate::{proxy, redis, server};

/// What `check_startable` finds, and also a list that cannot be read, which a running node would try again.
pub fn check(config: &Config) -> anyhow::Result<()> {
    check_startable(config)?;
    let unusable = |file: &Path, error: anyhow::Error| format!("cannot use {}: {error:#}", file.display());
    for (index, route) in config.routes.iter().enumerate() {
        if let Some(settings) = &route.bloom
            && let Source::File(file) = &settings.source
        {
            bloom::from_file(file, &settings.field, settings.false_positive_rate)
                .map_err(|error| config.locate_route(index, "bloom.source", unusable(file, error)))?;
        }
    }
    if let Some(file) = &config.warm.file {
        read_url_file(file).map_err(|error| config.locate("warm.file", unusable(file, error)))?;
    }
    if let Some(Source::File(file)) = &config.warm.sitemap {
        Sitemap::read(file).map_err(|error| config.locate("warm.sitemap", unusable(file, error)))?;
    }
    Ok(())
}

/// Settings that are valid, but are more likely a slip.
pub fn warnings(config: &Config) -> impl Iterator<Item = ConfigError> {
    config.routes.iter().enumerate().filter_map(|(index, route)| {
        let (path, param) = (&route.path, &route.bloom.as_ref()?.param);
        let has_params = path.replace("{*", "").contains('{');
        let message = format!("{path:?} has no {{{param}}}, so the filter checks only requests with `?{param}=`");
        (has_params && !has_param(path, param)).then(|| config.locate_route(index, "bloom.param", message))
    })
}

/// A trial of all that a start builds, so that a node never joins its fleet only to fail.
pub(super) fn check_startable(config: &Config) -> anyhow::Result<()> {
    let metrics = Arc::new(Metrics::new(1)?);
    let routes = Routes::new(config, &metrics)?;
    proxy::origins(config, &routes, Vec::new(), |settings| Origin::new(settings, 1, "seawall", metrics.clone()))?;
    Ok(check_surroundings(config)?)
}

/// The files and servers that the settings name. A reload needs no more, as it builds its routes before it uses them.
pub(super) fn check_surroundings(config: &Config) -> Result<(), ConfigError> {
    let at = |key| move |error: anyhow::Error| config.locate(key, format!("{error:#}"));
    server::check(&config.server).map_err(at("server.tls"))?;
    config.redis.iter().try_for_each(redis::connection::check).map_err(at("redis"))?;
    if let Some(folder) = config.log.access_file.as_deref().and_then(Path::parent)
        && !Path::new(".").join(folder).is_dir()
    {
        return Err(config.locate("log.access_file", format_args!("create the folder {}", folder.display())));
    }
    (0..).zip(&config.routes).try_for_each(|(index, route)| {
        let bloom = route.bloom.as_ref();
        if config.redis.is_none() && bloom.is_some_and(|bloom| matches!(bloom.source, Source::RedisSet(_))) {
            let fix = "a Redis set needs a [redis] section; add one, or use a file or a URL";
            return Err(config.locate_route(index, "bloom.source", fix));
        }
        let unknown_id = bloom.and_then(|bloom| bloom.reply.as_ref());
        for (key, reply) in [("fallback.file", route.fallback.as_ref()), ("bloom.reply.file", unknown_id)] {
            let loaded = reply.map(|reply| Canned::load(reply, StatusCode::OK)).transpose();
            loaded.map_err(|error| config.locate_route(index, key, format!("{error:#}")))?;
        }
        Ok(())
    })
}
