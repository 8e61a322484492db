//! Lays the environment and the flags over the file.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::tree::{Node, Table, Value};
use super::{AdminSettings, Config, ConfigError, Place};

/// Everything that a configuration is made from. Loading again reads the file again.
#[derive(Clone, Default)]
pub struct Sources {
    pub file: Option<PathBuf>,
    pub variables: BTreeMap<String, String>,
    /// The flag's name, the dotted key that it sets, and its value.
    pub flags: Vec<(&'static str, &'static str, String)>,
}

impl Sources {
    /// A configuration that a node can run on: unlike `Config::parse`, this insists on an origin.
    pub fn load(&self) -> Result<Config, ConfigError> {
        self.load_text(&self.text()?)
    }

    /// As `load`, with what `text` has returned.
    pub fn load_text(&self, text: &str) -> Result<Config, ConfigError> {
        let mut root = self.tree(text)?;
        root.substitute(&self.variables)?;
        let config = Config::from_tree(root)?;
        let origins = config.routes.iter().filter_map(|route| route.origin.as_ref());
        if origins.chain([&config.origin]).all(|origin| origin.urls.is_empty()) {
            let fix = "no origin is set; pass --origin http://localhost:3000, or set `url` under [origin]";
            return Err(config.locate("origin.url", fix));
        }
        Ok(config)
    }

    /// `[admin]` alone, so that a command reaches a node even where the rest of the file would not load.
    pub fn admin(&self) -> Result<AdminSettings, ConfigError> {
        let Some(mut admin) = self.tree(&self.text()?)?.get("admin").cloned() else { return Ok(Default::default()) };
        admin.substitute(&self.variables).and_then(|()| admin.read()).map_err(|error| error.under("admin"))
    }

    /// Whatever the file holds now.
    pub fn text(&self) -> Result<String, ConfigError> {
        let Some(file) = &self.file else { return Ok(String::new()) };
        read_text(file).map_err(|error| error.at(&Place::File(file.as_path().into())))
    }

    fn tree(&self, text: &str) -> Result<Node, ConfigError> {
        let mut root = match &self.file {
            Some(file) => Node::parse(text, file)?,
            None => Node::table(Table::new(), &Place::Override("configuration".into())),
        };
        let mut set = |name: &str, key: &str, value: &str| {
            root.set(key, Node { value: Value::Text(value.into()), place: Place::Override(name.into()) });
        };
        let long = Config::keys().into_iter().map(|key| (key.replace('.', "_").to_uppercase(), key));
        for (name, key) in long.chain(SHORT_VARIABLES.map(|(name, key)| (name.into(), key.into()))) {
            let name = format!("SEAWALL_{name}");
            if let Some(value) = self.variables.get(&name).filter(|value| !value.is_empty()) {
                set(&name, &key, value);
            }
        }
        for (name, key, value) in &self.flags {
            set(name, key, value);
        }
        Ok(root)
    }
}

fn read_text(file: &Path) -> Result<String, ConfigError> {
    let mut bytes = Vec::new();
    std::fs::File::open(file)
        .and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes))
        .map_err(|error| ConfigError::new(format_args!("cannot read the file: {error}")))?;
    if bytes.len() as u64 > MAX_FILE {
        return Err(ConfigError::new(format_args!("the file is larger than {} MiB", MAX_FILE >> 20)));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(ConfigError::new("the file is not UTF-8; save it with that encoding")),
    }
}

const MAX_FILE: u64 = 16 << 20;

const SHORT_VARIABLES: [(&str, &str); 5] = [
    ("ORIGIN", "origin.url"),
    ("LISTEN", "server.listen"),
    ("ADMIN", "admin.listen"),
    ("REDIS", "redis.url"),
    ("TOKEN", "admin.token"),
];
