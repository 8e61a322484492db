//! A fleet on every kind of Redis, calm and under faults.

mod batches;
mod common;
mod connection;
mod demotion;
mod epochs;
mod history;
mod layouts;
mod leases;
mod log;
mod outages;
mod pieces;
mod secure;
#[cfg(target_os = "linux")]
mod soak;
mod strict;
mod trial;

pub use self::leases::lease_is_awaited;
