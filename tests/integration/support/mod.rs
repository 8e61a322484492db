//! Builders for origins, nodes, clients and Redis servers.

mod client;
mod node;
mod origin;
mod redis;
mod reply;
mod setup;
mod wait;

pub use self::client::*;
pub use self::node::*;
pub use self::origin::*;
pub use self::redis::*;
pub use self::reply::*;
pub use self::setup::*;
pub use self::wait::*;
