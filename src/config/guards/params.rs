//! `params.NAME`: the values that a path or query parameter may have.

use std::fmt;

use regex::Regex;
use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "WrittenParam")]
pub struct ParamSettings {
    pub min: Option<Bound>,
    pub max: Option<Bound>,
    pub pattern: Option<Pattern>,
    /// Refuse a request that lacks the parameter.
    pub required: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenParam {
    min: Option<Bound>,
    max: Option<Bound>,
    pattern: Option<Pattern>,
    #[serde(default)]
    required: bool,
}

impl TryFrom<WrittenParam> for ParamSettings {
    type Error = String;

    fn try_from(WrittenParam { min, max, pattern, required }: WrittenParam) -> Result<Self, String> {
        if min.iter().chain(&max).any(|bound| !bound.as_f64().is_finite()) {
            return Err("`min` and `max` must be finite numbers".into());
        }
        match (min, max) {
            (Some(min), Some(max)) if min.as_f64() > max.as_f64() => {
                Err(format!("`min` ({min}) is above `max` ({max}), so no value would pass"))
            }
            (None, None) if pattern.is_none() && !required => Err("set `min`, `max`, `pattern` or `required`".into()),
            _ => Ok(Self { min, max, pattern, required }),
        }
    }
}

/// A bound written with a decimal point lets the value have one too.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = "expected a number, without quotes")]
pub enum Bound {
    Whole(i64),
    Decimal(f64),
}

impl Bound {
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Whole(bound) => bound as f64,
            Self::Decimal(bound) => bound,
        }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole(bound) => bound.fmt(f),
            Self::Decimal(bound) => bound.fmt(f),
        }
    }
}

/// A regular expression that must match a whole value.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(Regex);

impl Pattern {
    pub fn matches(&self, value: &str) -> bool {
        self.0.is_match(value)
    }
}

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(text: String) -> Result<Self, regex::Error> {
        // Compiled alone first, so that an error quotes what was written and `a)|(b` cannot escape the anchors.
        Regex::new(&text)?;
        Regex::new(&format!("^(?:{text})$")).map(Self)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}
