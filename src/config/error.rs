//! What is wrong with the configuration, where, and how to put it right.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::de::{Expected, Unexpected};

/// Shown as `proxy.toml:12: cache.ttl: <problem and fix>`. It never quotes a value that could be a secret.
#[derive(Clone, Debug, PartialEq)]
pub struct ConfigError {
    pub place: Option<Place>,
    /// Dotted, and empty where no key is at fault.
    pub key: String,
    pub message: String,
}

/// Where a value was given.
#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    File(Arc<Path>),
    Line(Arc<Path>, usize),
    /// The name of a flag or an environment variable.
    Override(String),
}

impl ConfigError {
    pub(super) fn new(message: impl fmt::Display) -> Self {
        Self { place: None, key: String::new(), message: message.to_string() }
    }

    /// The innermost place wins, since it is the most exact.
    pub(super) fn at(mut self, place: &Place) -> Self {
        self.place.get_or_insert_with(|| place.clone());
        self
    }

    pub(super) fn under(mut self, parent: &str) -> Self {
        self.key = if self.key.is_empty() { parent.into() } else { format!("{parent}.{}", self.key) };
        self
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some(Place::File(file)) => write!(f, "{}: ", file.display())?,
            Some(Place::Line(file, line)) => write!(f, "{}:{line}: ", file.display())?,
            Some(Place::Override(name)) => write!(f, "{name}: ")?,
            None => {}
        }
        if !self.key.is_empty() {
            write!(f, "{}: ", self.key)?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for ConfigError {}

impl serde::de::Error for ConfigError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message)
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Str(_) => "text",
            Unexpected::Seq => "a list",
            Unexpected::Map => "a table",
            Unexpected::Bool(_) => "a boolean",
            Unexpected::Float(_) => "a fraction",
            _ => "a number",
        };
        Self::new(format_args!("found {found}; write {}", plainly(expected)))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::new(format_args!("{found} does not fit; write {}", plainly(expected)))
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        Self::new(format_args!("unknown value {variant:?}; {}", suggestion(variant, expected)))
    }

    fn unknown_field(field: &str, expected: &'static [&'static str]) -> Self {
        unknown_key(field, expected)
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new(format_args!("`{field}` is missing; add it"))
    }
}

pub(super) fn unknown_key(key: &str, known: &[&str]) -> ConfigError {
    ConfigError::new(format_args!("{UNKNOWN_KEY}; {}", suggestion(key, known)))
}

fn suggestion(given: &str, known: &[&str]) -> String {
    let given = given.trim().to_lowercase();
    // Likeness alone is too harsh on one slip in a short name.
    let one_slip = |name| f64::from(strsim::osa_distance(&given, name) <= 1);
    let scored = known.iter().map(|name| (strsim::jaro_winkler(&given, name) + one_slip(name), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((likeness, name)) if likeness > 0.8 => format!("did you mean `{name}`?"),
        _ => format!("use one of: {}", known.join(", ")),
    }
}

/// Serde names Rust's types; the reader of the message knows only TOML's.
fn plainly(expected: &dyn Expected) -> String {
    let expected = expected.to_string();
    match expected.as_str() {
        "u8" => "a whole number from 0 to 255",
        "u16" => "a whole number from 0 to 65535",
        "u32" => "a whole number from 0 to 4294967295",
        "u64" | "u128" | "usize" => "a whole number, 0 or more",
        "i32" | "i64" | "i128" => "a whole number",
        "f32" | "f64" => "a number, such as 0.5",
        "a boolean" => "true or false",
        "a string" | "path string" => "text in quotes",
        "socket address" => "an address and a port in quotes, such as \"127.0.0.1:8080\"",
        nonzero if nonzero.starts_with("a nonzero") => "a whole number, 1 or more",
        table if table == "a map" || table.starts_with("struct ") => "one table: a [section], or { key = value }",
        other => other,
    }
    .into()
}

pub(super) const UNKNOWN_KEY: &str = "unknown key";
