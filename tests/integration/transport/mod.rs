//! Protocols, streaming, several origins, and the limits on both sides.

mod drain;
mod failures;
mod grpc;
mod heads;
mod hits;
mod http2;
mod limits;
mod malformed;
mod overload;
pub mod peers;
mod property;
mod services;
mod streaming;
mod tls;
mod uploads;
pub mod wire;

/// For tests of what passes through, whatever the cache would make of it.
const UNCACHED: &str = "cache.enabled = false";
