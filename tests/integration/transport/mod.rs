//! Protocols, streaming, several origins, and the limits on both sides.

mod drain;
mod failures;
mod grpc;
mod heads;
mod http2;
mod limits;
mod malformed;
mod overload;
mod peers;
mod property;
mod services;
mod streaming;
mod tls;
mod uploads;
pub mod wire;

/// In bytes. Only Linux tells.
pub fn peak_memory(node: &crate::support::Node) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", node.id())).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() * 1024
}

/// For tests of what passes through, whatever the cache would make of it.
const UNCACHED: &str = "cache.enabled = false";
