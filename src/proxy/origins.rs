//! The origin of each route. Routes with equal settings share one pool, one cap and its circuits, across reloads too.

use std::sync::Arc;

use crate::config::{Config, ConfigError, OriginSettings, pem};
use crate::origin::Origin;
use crate::route::{Route, Routes};

/// By `Route::index`; `None` where unrouted requests have no origin. `open` makes those that are not `known`.
pub fn origins(
    config: &Config,
    routes: &Routes,
    mut known: Vec<Arc<Origin>>,
    open: impl Fn(&OriginSettings) -> anyhow::Result<Origin>,
) -> Result<Vec<Option<Arc<Origin>>>, ConfigError> {
    let find = |known: &[Arc<Origin>], route: &Route| known.iter().find(|it| *it.settings() == route.origin).cloned();
    // The default route first, so that a fault in `[origin]` is not blamed on a route that inherits it.
    for route in routes.all().last().into_iter().chain(routes.all()) {
        let is_default = route.index == config.routes.len();
        let locate = |key, message: String| match is_default {
            true => config.locate(key, message),
            false => config.locate_route(route.index, key, message),
        };
        let at = |key| move |error| locate(key, format!("{error:#}"));
        if route.origin.urls.is_empty() && !is_default {
            return Err(locate("origin", "is missing; give its `url` here, or under [origin]".into()));
        }
        if let Some(file) = &route.origin.ca {
            pem::authorities("origin.ca", Some(file)).map_err(at("origin.ca"))?;
        }
        if !route.origin.urls.is_empty() && find(&known, route).is_none() {
            known.push(Arc::new(open(&route.origin).map_err(at("origin"))?));
        }
    }
    Ok(routes.all().iter().map(|route| find(&known, route)).collect())
}
