//! The policy for a host and path.

mod paths;
mod sharing;
mod template;

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use matchit::Params;

use self::paths::Paths;
pub use self::sharing::Sharing;
pub use self::template::{Template, has_param};
use crate::config::{CacheSettings, Config, ConfigError, Consistency, OriginSettings, RouteSettings};
use crate::key::host_name;
use crate::telemetry::{Metrics, RouteMetrics};

pub struct Routes {
    all: Vec<Arc<Route>>,
    default: Arc<Route>,
    any_host: Paths<Arc<Route>>,
    by_host: HashMap<String, Paths<Arc<Route>>>,
}

pub struct Route {
    /// The place in [`Routes::all`].
    pub index: usize,
    pub name: Arc<str>,
    pub settings: RouteSettings,
    pub origin: OriginSettings,
    pub timeout: Duration,
    pub sharing: Sharing,
    pub tags: Vec<Template>,
    pub invalidates: Vec<Template>,
    pub negative_bodies: Vec<serde_json::Value>,
    pub metrics: Arc<RouteMetrics>,
}

pub struct Matched<'a> {
    pub route: &'a Arc<Route>,
    params: Params<'a, 'a>,
}

impl Routes {
    pub fn new(config: &Config, metrics: &Metrics) -> Result<Self, ConfigError> {
        let unmatched = RouteSettings { cache: config.cache.clone(), ..RouteSettings::default() };
        let default = Arc::new(Route::new(config.routes.len(), &unmatched, config, metrics)?);
        let mut routes = Self { all: Vec::new(), default, any_host: Paths::default(), by_host: HashMap::default() };
        for (index, settings) in config.routes.iter().enumerate() {
            let route = Arc::new(Route::new(index, settings, config, metrics)?);
            let paths = match &settings.host {
                Some(host) => routes.by_host.entry(host.trim_start_matches('*').into()).or_default(),
                None => &mut routes.any_host,
            };
            let pattern = if settings.path.is_empty() && settings.host.is_some() { "/{*rest}" } else { &settings.path };
            paths.insert(pattern, route.clone()).map_err(|message| config.locate_route(index, "path", message))?;
            routes.all.push(route);
        }
        routes.all.push(routes.default.clone());
        Ok(routes)
    }

    /// The configured routes in order, then the default route.
    pub fn all(&self) -> &[Arc<Route>] {
        &self.all
    }

    /// The most specific route: by host and port, host, wildcard host, then any host. `host` is lower case.
    pub fn find<'a>(&'a self, host: &str, path: &'a str) -> Matched<'a> {
        let within = |paths: &'a Paths<Arc<Route>>| {
            paths.find(path).map(|found| Matched { route: found.value, params: found.params })
        };
        let by_host = || {
            let name = host_name(host);
            let parents = name.match_indices('.').map(|(dot, _)| &name[dot..]);
            [host, name].into_iter().chain(parents).filter_map(|host| self.by_host.get(host)).find_map(within)
        };
        let found = if self.by_host.is_empty() { None } else { by_host() };
        found.or_else(|| within(&self.any_host)).unwrap_or(Matched { route: &self.default, params: Params::new() })
    }
}

impl Route {
    fn new(index: usize, settings: &RouteSettings, config: &Config, metrics: &Metrics) -> Result<Self, ConfigError> {
        let refuse = |key| move |message: String| config.locate_route(index, key, message);
        let name = match index == config.routes.len() {
            true => "default".into(),
            false => format!("{}{}", settings.host.as_deref().unwrap_or_default(), settings.path),
        };
        let templates = |texts: &[String]| -> Result<Vec<_>, String> {
            texts.iter().map(|text| Template::parse(text, &settings.path)).collect()
        };
        let negative_bodies = settings.cache.negative_bodies.iter().map(|text| {
            serde_json::from_str(text).map_err(|error| format!("{text:?} is not JSON ({error}); write 'null' or '[]'"))
        });
        let origin = settings.origin.as_ref().unwrap_or(&config.origin).clone();
        Ok(Self {
            index,
            timeout: settings.timeout.unwrap_or(origin.timeout),
            sharing: Sharing::new(settings, &origin),
            tags: templates(&settings.tags).map_err(refuse("tags"))?,
            invalidates: templates(&settings.invalidates).map_err(refuse("invalidates"))?,
            negative_bodies: negative_bodies.collect::<Result<_, _>>().map_err(refuse("negative_bodies"))?,
            metrics: metrics.route(&name),
            name: name.into(),
            settings: settings.clone(),
            origin,
        })
    }

    pub fn policy(&self) -> &CacheSettings {
        &self.settings.cache
    }

    /// Whether a reload that made these routes has left this one as it was.
    pub fn is_among(&self, routes: &[Arc<Self>]) -> bool {
        routes.iter().any(|other| self.settings == other.settings && self.origin == other.origin)
    }

    pub fn is_strict(&self) -> bool {
        self.policy().consistency == Consistency::Strict
    }

    /// The circuit breaker that a path answers to: its route's, or its first segment's where no route matches.
    pub fn circuit<'a>(&'a self, path: &'a str) -> &'a str {
        if !self.settings.path.is_empty() || self.settings.host.is_some() {
            return &self.name;
        }
        let second_slash = path.bytes().skip(1).position(|byte| byte == b'/');
        second_slash.and_then(|at| path.get(..=at)).unwrap_or(path)
    }
}

impl<'a> Matched<'a> {
    /// A path parameter as it was sent, still percent-encoded.
    pub fn param(&self, name: &str) -> Option<&'a str> {
        self.params.get(name)
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub fn routes(routes: Vec<RouteSettings>) -> Result<Routes, ConfigError> {
        Routes::new(&Config { routes, ..Config::default() }, &Metrics::new(1).unwrap())
    }

    pub fn route_with(change: impl FnOnce(&mut CacheSettings)) -> Arc<Route> {
        let mut settings = at(None, "/{*rest}");
        change(&mut settings.cache);
        routes(vec![settings]).unwrap().all()[0].clone()
    }

    pub fn at(host: Option<&str>, path: &str) -> RouteSettings {
        RouteSettings { host: host.map(Into::into), path: path.into(), ..RouteSettings::default() }
    }

    #[test]
    fn the_most_specific_route_wins() {
        let routes = routes(vec![
            at(None, "/shops/{*rest}"),
            at(None, "/shops/{id}/menu"),
            at(Some("a.test"), "/shops/{id}"),
            at(Some("*.b.test"), ""),
            at(None, "/café"),
        ])
        .unwrap();
        for (host, path, name) in [
            ("x.test", "/shops/1/menu", "/shops/{id}/menu"),
            ("x.test", "/shops/1", "/shops/{*rest}"),
            ("x.test", "/shops/", "/shops/{*rest}"),
            ("a.test:8080", "/shops/1", "a.test/shops/{id}"),
            ("a.test.", "/shops/1", "a.test/shops/{id}"),
            ("a.test", "/shops/1/menu", "/shops/{id}/menu"),
            ("x.y.b.test", "/", "*.b.test"),
            ("b.test", "/", "default"),
            ("[::1]", "/caf%C3%A9", "/café"),
        ] {
            assert_eq!(&*routes.find(host, path).route.name, name, "{host}{path}");
        }
    }

    #[test]
    fn a_path_that_could_never_match_is_refused() {
        let refusal = |text: String| {
            let config = Config::parse(&format!(
                "[[route]]
path = '/a/{{x}}'
[[route]]
{text}"
            ))
            .unwrap();
            Routes::new(&config, &Metrics::new(1).unwrap()).err().unwrap().to_string()
        };
        for path in ["shops", "", "/shops/*", "/shops?x=1", "/shops/{", "/a/{y}"] {
            assert!(refusal(format!("path = '{path}'")).starts_with("proxy.toml:4: route.path: "), "{path}");
        }
    }

    #[test]
    fn unrouted_paths_share_a_circuit_by_first_segment() {
        let routes = routes(vec![at(None, "/shops/{id}")]).unwrap();
        for (path, circuit) in [("/shops/1", "/shops/{id}"), ("/users/1/x", "/users"), ("/users", "/users"), ("/", "/")]
        {
            assert_eq!(routes.find("a", path).route.circuit(path), circuit);
        }
    }
}
