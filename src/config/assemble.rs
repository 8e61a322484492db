//! Makes a `Config` of the tree: routes inherit, and a later fault finds its line.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::error::{UNKNOWN_KEY, unknown_key};
use super::read::keys;
use super::tree::{Node, Table, Value};
use super::*;

impl Config {
    /// From the text of a file alone, with no environment, and with paths relative to the working directory.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let mut root = Node::parse(text, Path::new("proxy.toml"))?;
        root.substitute(&BTreeMap::new())?;
        Self::from_tree(root)
    }

    /// An error at the line (or flag, or variable) that gives a dotted key, or else at the nearest table around it.
    pub fn locate(&self, key: &str, message: impl fmt::Display) -> ConfigError {
        self.places.error(self.places.0.as_deref(), key, message)
    }

    /// As `locate`, for a key of the route at `index`. Past the last route comes the default one, which is `[cache]`.
    pub fn locate_route(&self, index: usize, key: &str, message: impl fmt::Display) -> ConfigError {
        let root = self.places.0.as_deref();
        let route = root.and_then(|root| root.get("route")?.get(&index.to_string()));
        let inherited = root.and_then(|root| root.get("cache")?.get(key)).is_some();
        match route {
            Some(route) if route.get(key).is_some() || !inherited => {
                self.places.error(Some(route), key, message).under("route")
            }
            _ => self.locate(&format!("cache.{key}"), message),
        }
    }

    /// Every dotted key outside routes.
    pub fn keys() -> Vec<String> {
        let sections = [
            ("server", keys::<ServerSettings>()),
            ("server.tls", keys::<TlsSettings>()),
            ("origin", keys::<OriginSettings>()),
            ("redis", keys::<RedisSettings>()),
            ("memory", keys::<MemorySettings>()),
            ("admin", keys::<AdminSettings>()),
            ("log", keys::<LogSettings>()),
            ("trace", keys::<TraceSettings>()),
            ("cache", keys::<CacheSettings>()),
            ("hot", keys::<HotSettings>()),
            ("warm", keys::<WarmSettings>()),
        ];
        sections.iter().flat_map(|(section, keys)| keys.iter().map(move |key| format!("{section}.{key}"))).collect()
    }

    /// The keys that a route takes besides those of `[cache]`.
    pub fn route_keys() -> &'static [&'static str] {
        keys::<RouteSettings>()
    }

    pub(super) fn from_tree(root: Node) -> Result<Self, ConfigError> {
        let mut sections = entries(Some(&root));
        let routes = sections.remove("route");
        let mut config: Self = Node::table(sections, &root.place).read().map_err(point_to_section)?;
        config.routes = match &routes {
            None => Vec::new(),
            Some(Node { value: Value::List(routes), .. }) => {
                let routes = routes.iter().map(|own| route(own, &root).map_err(|e| point_to_section(e.under("route"))));
                routes.collect::<Result<_, _>>()?
            }
            Some(other) => {
                let error = ConfigError::new("begin each route with [[route]], in double brackets");
                return Err(error.at(&other.place).under("route"));
            }
        };
        config.places = Places(Some(Arc::new(root)));
        Ok(config)
    }
}

/// Where each setting was given. Configurations that differ only in this are equal.
#[derive(Clone, Default)]
pub struct Places(Option<Arc<Node>>);

impl Places {
    fn error(&self, from: Option<&Node>, key: &str, message: impl fmt::Display) -> ConfigError {
        let nearest = from.map(|from| key.split('.').try_fold(from, |node, step| node.get(step).ok_or(node)));
        let place = nearest.map(|(Ok(node) | Err(node))| node.place.clone());
        // A message that begins with the key itself would say it twice.
        let message = message.to_string();
        let message = message.strip_prefix(&format!("{key}: ")).unwrap_or(&message).into();
        ConfigError { place, key: key.into(), message }
    }
}

impl PartialEq for Places {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for Places {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

fn route(node: &Node, root: &Node) -> Result<RouteSettings, ConfigError> {
    let (cache_keys, route_keys) = (keys::<CacheSettings>(), Config::route_keys());
    let (mut own, mut cache) = (Table::new(), entries(root.get("cache")));
    for (key, value) in entries(Some(node)) {
        match key.as_str() {
            "origin" => own.insert(key, origin(value, root)),
            name if route_keys.contains(&name) => own.insert(key, value),
            name if cache_keys.contains(&name) => cache.insert(key, value),
            name => return Err(unknown_key(name, &[route_keys, cache_keys].concat()).at(&value.place).under(name)),
        };
    }
    if !own.contains_key("path") && !own.contains_key("host") {
        return Err(ConfigError::new("needs a `path`, such as \"/shops/{id}\", or a `host`").at(&node.place));
    }
    let mut route: RouteSettings = Node::table(own, &node.place).read()?;
    route.cache = Node::table(cache, &node.place).read()?;
    Ok(route)
}

/// `[origin]` with a route's URL, list of URLs or table laid over it.
fn origin(own: Node, root: &Node) -> Node {
    let mut merged = entries(root.get("origin"));
    let place = own.place.clone();
    match own.value {
        Value::Table(table) => merged.extend(table),
        _ => drop(merged.insert("url".into(), own)),
    }
    Node::table(merged, &place)
}

fn entries(node: Option<&Node>) -> Table {
    match node {
        Some(Node { value: Value::Table(table), .. }) => table.clone(),
        _ => Table::new(),
    }
}

/// A key that is unknown here but known elsewhere is most likely under the wrong heading.
fn point_to_section(mut error: ConfigError) -> ConfigError {
    if error.message.starts_with(UNKNOWN_KEY) && error.key.matches('.').count() < 2 {
        let name = error.key.rsplit('.').next().unwrap_or_default();
        let suffix = format!(".{name}");
        let mut homes: Vec<_> =
            Config::keys().iter().filter_map(|key| Some(format!("[{}]", key.strip_suffix(&suffix)?))).collect();
        homes.extend(Config::route_keys().contains(&name).then(|| "[[route]]".into()));
        if !homes.is_empty() {
            error.message = format!("{UNKNOWN_KEY} here; move it under {}", homes.join(" or "));
        }
    }
    error
}
