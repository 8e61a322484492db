//! The commands of the `seawall` binary.

mod args;
mod check;
mod health;
mod inspect;
mod purge;
mod rehearse;
mod reload;
mod remote;
mod run;
mod summary;
mod warm;

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};

use self::args::{Arguments, Command, Overrides};
use crate::config::pem;

pub fn main() -> ExitCode {
    let mut arguments = Arguments::parse();
    if arguments.command.is_some() && arguments.overrides != Overrides::default() {
        Arguments::command().error(ErrorKind::ArgumentConflict, "put a command's flags after its name").exit();
    }
    // Libraries that make their own TLS client take this provider. An error means that one is set already.
    drop(Arc::unwrap_or_clone(pem::provider()).install_default());

    let command = arguments.command.take();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(execute(command, &arguments));
        // A name lookup or a file read that hangs must not hold up the exit.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        let reader_left = error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe);
        if !reader_left {
            drop(writeln!(io::stderr(), "error: {error:#}"));
        }
        ExitCode::FAILURE
    })
}

async fn execute(command: Option<Command>, arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let sources = arguments.sources(&arguments.overrides);
    match command {
        None => run::run(sources).await,
        Some(Command::Demo(options)) => rehearse::demo(options).await,
        Some(Command::Drill(options)) => {
            rehearse::drill(options, arguments.named_file().map(|_| sources.load()).transpose()?).await
        }
        Some(Command::Check { overrides, json }) => check::run(&arguments.sources(&overrides), json),
        Some(Command::Purge(options)) => purge::run(options, &sources).await,
        Some(Command::Warm(options)) => warm::run(options, &sources).await,
        Some(Command::Inspect(options)) => inspect::run(options, &sources).await,
        Some(Command::Health(options)) => health::run(options, &sources).await,
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "seawall", &mut script);
            io::stdout().write_all(&script)?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

/// Unlike `println!`, this does not panic when the reader has gone.
fn print(line: impl std::fmt::Display) -> io::Result<()> {
    writeln!(io::stdout(), "{line}")
}

fn exit_code(success: bool) -> ExitCode {
    if success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
