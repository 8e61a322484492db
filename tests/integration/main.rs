//! Seawall through real sockets, against real Redis servers.

mod admin;
mod caching;
mod deployments;
mod guards;
mod layers;
mod limits;
mod operations;
mod support;
mod transport;
