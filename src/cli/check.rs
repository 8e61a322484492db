//! `seawall check`: refuses what starting would refuse, without opening a port.

use std::io::{self, Write};
use std::process::ExitCode;

use serde_json::json;

use super::summary::summary;
use super::{exit_code, print};
use crate::config::{Config, ConfigError, Place, Sources};

pub fn run(sources: &Sources, json: bool) -> anyhow::Result<ExitCode> {
    let result = checked(sources);
    if !json {
        let config = result?;
        let name = sources.file.as_ref().map_or("the configuration".into(), |file| file.to_string_lossy());
        print(format_args!("{name} is valid: {}", summary(&config)))?;
        return Ok(ExitCode::SUCCESS);
    }
    print(match &result {
        Ok(config) => json!({ "valid": true, "summary": summary(config) }),
        Err(error) => {
            let located = error.downcast_ref::<ConfigError>();
            let (file, line) = match located.and_then(|error| error.place.as_ref()) {
                Some(Place::Line(file, line)) => (Some(file.to_string_lossy()), Some(line)),
                Some(Place::File(file)) => (Some(file.to_string_lossy()), None),
                _ => (None, None),
            };
            let key = located.map(|error| &error.key).filter(|key| !key.is_empty());
            json!({ "valid": false, "file": file, "line": line, "key": key, "error": format!("{error:#}") })
        }
    })?;
    Ok(exit_code(result.is_ok()))
}

fn checked(sources: &Sources) -> anyhow::Result<Config> {
    let config = sources.load()?;
    crate::app::check(&config)?;
    crate::app::warnings(&config).try_for_each(|warning| writeln!(io::stderr(), "warning: {warning}"))?;
    Ok(config)
}
