//! The settings of a route's guards, and `[hot]`.

mod bloom;
mod limits;
mod params;
mod reply;

use std::num::NonZeroU64;

use serde::Deserialize;

pub use self::bloom::*;
pub use self::limits::*;
pub use self::params::*;
pub use self::reply::*;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HotSettings {
    /// Reads a second, on this node.
    pub threshold: NonZeroU64,
}

impl Default for HotSettings {
    fn default() -> Self {
        Self { threshold: const { NonZeroU64::new(1000).unwrap() } }
    }
}
