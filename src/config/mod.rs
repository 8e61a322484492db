//! `proxy.toml`, flags and the environment, as one checked value.

mod admin;
mod assemble;
mod cache;
mod error;
mod guards;
mod log;
mod origin;
mod read;
mod redis;
mod route;
mod server;
mod sources;
mod tree;
pub mod values;
mod warm;

pub use self::admin::*;
pub use self::assemble::Places;
pub use self::cache::*;
pub use self::error::{ConfigError, Place};
pub use self::guards::*;
pub use self::log::*;
pub use self::origin::*;
pub use self::redis::*;
pub use self::route::*;
pub use self::server::*;
pub use self::sources::Sources;
pub use self::values::Secret;
pub use self::warm::*;

#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub server: ServerSettings,
    pub origin: OriginSettings,
    pub redis: Option<RedisSettings>,
    pub memory: MemorySettings,
    pub admin: AdminSettings,
    pub log: LogSettings,
    pub trace: Option<TraceSettings>,
    pub cache: CacheSettings,
    pub hot: HotSettings,
    pub warm: WarmSettings,
    #[serde(rename = "route")]
    pub routes: Vec<RouteSettings>,
    #[serde(skip)]
    pub places: Places,
}
