//! `rate_limit` and `degrade`: how many requests may reach the origin.

use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RateLimitSettings {
    /// Origin calls allowed, on each node.
    pub rate: Rate,
    /// Who has an allowance of their own.
    #[serde(default)]
    pub per: Per,
    /// Calls that may come at once. By default, the rate's count.
    pub burst: Option<NonZeroU32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Per {
    #[default]
    Client,
    Url,
    Credential,
    Route,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DegradeSettings {
    /// The share of reads that may miss before the route degrades.
    #[serde(deserialize_with = "share")]
    pub miss_rate: f64,
    /// Below this many reads the route never degrades.
    #[serde(default = "Rate::per_second::<100>")]
    pub min_load: Rate,
    /// Misses that still reach the origin while degraded. By default, `miss_rate` of `min_load`.
    pub allow: Option<Rate>,
}

/// So many in so long: `100/s`, `600/m`, `5/10s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Rate {
    pub count: NonZeroU32,
    pub period: Duration,
}

impl Rate {
    pub fn per_second<const COUNT: u32>() -> Self {
        Self { count: const { NonZeroU32::new(COUNT).unwrap() }, period: Duration::from_secs(1) }
    }

    /// The time between two, when they are evenly spread. Never zero.
    pub fn interval(self) -> Duration {
        (self.period / self.count.get()).max(Duration::from_nanos(1))
    }

    pub fn each_second(self) -> f64 {
        f64::from(self.count.get()) / self.period.as_secs_f64()
    }
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = text.split_once('/').and_then(|(count, period)| {
            let period = period.trim();
            let one = if period.starts_with(|first: char| first.is_ascii_digit()) { "" } else { "1" };
            let period = humantime::parse_duration(&format!("{one}{period}").to_lowercase()).ok()?;
            Some(Self { count: count.trim().parse().ok()?, period })
        });
        match parsed {
            Some(rate) if (SHORTEST_PERIOD..=LONGEST_PERIOD).contains(&rate.period) => Ok(rate),
            Some(_) => Err(format!("the period of {text:?} must be between a millisecond and a day")),
            None => {
                Err(format!("{text:?} is not a rate: write a count above 0 and a period, as in \"100/s\" or \"5/10m\""))
            }
        }
    }
}

impl TryFrom<String> for Rate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

pub(super) fn share<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    match f64::deserialize(from)? {
        share if share > 0.0 && share < 1.0 => Ok(share),
        other => Err(D::Error::custom(format!("{other} is not between 0 and 1: write 0.4 for 40%"))),
    }
}

const SHORTEST_PERIOD: Duration = Duration::from_millis(1);
const LONGEST_PERIOD: Duration = Duration::from_secs(24 * 3600);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_take_a_unit_or_a_whole_period() {
        for (text, interval) in [("100/s", 10), ("600 / min", 100), ("5/10s", 2000), ("3600/hour", 1000)] {
            assert_eq!(text.parse::<Rate>().unwrap().interval(), Duration::from_millis(interval), "{text}");
        }
        for text in ["100", "0/s", "-1/s", "1/", "1/0s", "1/year", "1.5/s"] {
            assert!(text.parse::<Rate>().unwrap_err().contains(text), "{text}");
        }
    }
}
