//! Seawall, a transparent caching reverse proxy.
//!
//! A module imports only from those listed above it. `docs/architecture.md` is the map.

pub mod body;
pub mod clock;
pub mod config;
pub mod telemetry;
pub mod turns;

pub mod key;
pub mod route;

pub mod advice;
pub mod ledger;
pub mod rules;

pub mod entry;
pub mod memory;
pub mod redis;

pub mod origin;
pub mod server;

pub mod flight;
pub mod invalidate;
pub mod lease;

pub mod guard;
pub mod hot;

pub mod fill;

pub mod proxy;
pub mod refresh;
pub mod warm;

pub mod admin;
pub mod app;

pub mod cli;
pub mod demo;
pub mod drill;
