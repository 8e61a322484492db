//! The only user of fred: each file is one thing that we keep in Redis.

mod batch;
pub mod connection;
pub mod entries;
pub mod filters;
pub mod log;
pub mod once;
pub mod pieces;
