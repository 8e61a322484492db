//! The admin port, the advice, the demo and the drill.

mod access;
mod advice;
mod calls;
mod demo;
mod drill;
mod inspect;
mod purge;

use std::process::Output;

use serde_json::Value;

use crate::support::*;

async fn state(node: &Node) -> Value {
    node.admin("GET", "/state").await.json()
}

async fn output_of(command: &mut std::process::Command) -> Output {
    let command = std::mem::replace(command, seawall());
    tokio::process::Command::from(command).kill_on_drop(true).output().await.unwrap()
}
