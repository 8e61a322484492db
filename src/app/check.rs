//! Finds what is wrong with a configuration, without binding or connecting.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;

use crate::config::{Config, ConfigError, OriginSettings, RouteSettings, Source, pem};
use crate::guard::{bloom, list};
use crate::origin::Origin;
use crate::route::{Routes, has_param};
use crate::telemetry::Metrics;
use crate::{redis, server, warm};

/// What `check_startable` finds, and also a list that cannot be read, which a running node would try again.
pub fn check(config: &Config) -> anyhow::Result<()> {
    check_startable(config)?;
    for (index, route) in config.routes.iter().enumerate() {
        if let Some(settings) = &route.bloom
            && let Source::File(file) = &settings.source
        {
            read_with(file, |ids| bloom::from_list(ids, &settings.field, settings.false_positive_rate))
                .map_err(|error| config.locate_route(index, "bloom.source", error))?;
        }
    }
    if let Some(file) = &config.warm.file {
        read_with(file, warm::read_urls).map_err(|error| config.locate("warm.file", error))?;
    }
    if let Some(Source::File(file)) = &config.warm.sitemap {
        read_with(file, |_| Ok(())).map_err(|error| config.locate("warm.sitemap", error))?;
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

pub(super) fn check_startable(config: &Config) -> anyhow::Result<()> {
    let at = |key| move |error: anyhow::Error| config.locate(key, format!("{error:#}"));
    let metrics = Arc::new(Metrics::new(1)?);
    Routes::new(config, &metrics).map_err(|error| config.locate_route(error.index, error.key, error.message))?;
    server::check(&config.server).map_err(at("server.tls"))?;
    config.redis.iter().try_for_each(redis::connection::check).map_err(at("redis"))?;
    if let Some(folder) = config.log.access_file.as_deref().and_then(Path::parent)
        && !Path::new(".").join(folder).is_dir()
    {
        return Err(config.locate("log.access_file", format_args!("create the folder {}", folder.display())).into());
    }

    check_origin(&config.origin, &metrics).map_err(|(key, message)| config.locate(key, message))?;
    let mut checked = vec![&config.origin];
    for (index, route) in config.routes.iter().enumerate() {
        let in_route = |(key, message): Fault| config.locate_route(index, key, message);
        check_guards(route, config).map_err(in_route)?;
        match &route.origin {
            Some(origin) if origin.urls.is_empty() => Err(in_route(("origin", "needs a `url`".into())))?,
            Some(origin) if !checked.contains(&origin) => {
                check_origin(origin, &metrics).map_err(in_route)?;
                checked.push(origin);
            }
            Some(_) => {}
            None if config.origin.urls.is_empty() => {
                Err(in_route(("origin", "is missing; set it here, or set `url` under [origin]".into())))?;
            }
            None => {}
        }
    }
    Ok(())
}

/// The key at fault, and what is wrong with it.
type Fault = (&'static str, String);

fn check_origin(origin: &OriginSettings, metrics: &Arc<Metrics>) -> Result<(), Fault> {
    if let Some(file) = &origin.ca {
        pem::authorities("origin.ca", Some(file)).map_err(|error| ("origin.ca", format!("{error:#}")))?;
    }
    if !origin.urls.is_empty() {
        Origin::new(origin, 1, "seawall", metrics.clone()).map_err(|error| ("origin", format!("{error:#}")))?;
    }
    Ok(())
}

fn check_guards(route: &RouteSettings, config: &Config) -> Result<(), Fault> {
    let bloom = route.bloom.as_ref();
    if config.redis.is_none() && bloom.is_some_and(|bloom| matches!(bloom.source, Source::RedisSet(_))) {
        return Err(("bloom.source", "a Redis set needs a [redis] section; add one, or use a file or a URL".into()));
    }
    let replies =
        [("fallback.file", route.fallback.as_ref()), ("bloom.reply.file", bloom.and_then(|b| b.reply.as_ref()))];
    for (key, file) in replies.into_iter().filter_map(|(key, reply)| Some((key, reply?.file.as_ref()?))) {
        read_with(file, |_| Ok(())).map_err(|message| (key, message))?;
    }
    Ok(())
}

fn read_with<T>(file: &Path, parse: impl FnOnce(&[u8]) -> anyhow::Result<T>) -> Result<T, String> {
    let parsed = list::read_file(file, LARGEST_FILE).and_then(|bytes| parse(&bytes));
    parsed.with_context(|| format!("cannot use {}", file.display())).map_err(|error| format!("{error:#}"))
}

const LARGEST_FILE: usize = 1 << 30;
