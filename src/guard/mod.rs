//! Stands between a miss and the origin.

pub mod list;
pub mod redact;
