//! Configuration, the command line, logs, reload and shutdown.

mod commands;
mod configuration;
mod logs;
mod manual;
mod reload;
mod restart;
mod traces;

use std::process::Command;

/// What a command printed, and how it ended.
#[derive(Debug)]
struct Ran {
    code: Option<i32>,
    out: String,
    err: String,
}

impl Ran {
    fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}

/// Runs it away from the checkout's `proxy.toml`, unless it has a directory of its own.
async fn run(mut command: Command) -> Ran {
    let empty = tempfile::tempdir().unwrap();
    if command.get_current_dir().is_none() {
        command.current_dir(&empty);
    }
    let output = tokio::process::Command::from(command).kill_on_drop(true).output();
    let output = crate::support::in_time("the command", output).await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
}

async fn run_with(arguments: &[&str]) -> Ran {
    let mut command = crate::support::seawall();
    command.args(arguments);
    run(command).await
}
