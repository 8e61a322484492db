//! The manual, the sample files and the deployment files say what the program does.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use regex::Regex;
use seawall::config::{Config, Sources};
use seawall::telemetry::Metrics;

fn read(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).unwrap()
}

fn found(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].into()).collect()
}

/// The dotted key and the default cell of each row in the settings' tables.
fn documented() -> Vec<(String, String)> {
    let page = read("docs/configuration.md");
    let row = Regex::new(r"(?m)^\| `([\w.]+)` \| (.+?) \|").unwrap();
    let sections =
        page.split("\n## `").skip(1).map(|part| (part.split('`').next().unwrap().trim_matches(['[', ']']), part));
    let rows = sections.flat_map(|(name, part)| row.captures_iter(part).map(move |row| (name, row)));
    rows.map(|(section, row)| (format!("{section}.{}", &row[1]), row[2].into())).collect()
}

/// A configuration with one dotted key set, and whatever else its table requires.
fn with(key: &str, value: Option<&str>) -> Result<Config, String> {
    let required = [
        ("redis.", "redis.url = 'redis://cache.test'"),
        ("trace.", "trace.url = 'http://collector.test'"),
        ("route.", "route.path = '/'"),
        ("route.params.", "route.params.NAME.min = 1"),
        ("route.bloom.", "route.bloom.param = 'id'\nroute.bloom.source = 'ids.txt'"),
        ("route.rate_limit.", "route.rate_limit.rate = '1/s'"),
        ("route.degrade.", "route.degrade.miss_rate = 0.5"),
        ("route.fallback.", "route.fallback.status = 200"),
    ];
    let lines = required.iter().filter(|(table, _)| key.starts_with(table)).map(|(_, lines)| lines.to_string());
    let text = lines.chain(value.map(|value| format!("{key} = {value}"))).collect::<Vec<_>>().join("\n");
    let text = if key.starts_with("route.") { format!("[[route]]\n{}", text.replace("route.", "")) } else { text };
    Config::parse(&text).map_err(|error| error.message)
}

/// Every key below a table, as the error for an unknown one lists them.
fn keys_below(table: &str) -> Vec<String> {
    let error = with(&format!("{table}00"), Some("0")).err().unwrap_or_default();
    let names = error.strip_prefix("unknown key; use one of: ").into_iter().flat_map(|names| names.split(", "));
    let keys = names.map(|name| format!("{table}{name}")).flat_map(|key| {
        let below = match key.as_str() {
            "route.origin" | "route.bloom.reply" => Vec::new(),
            "route.params" => keys_below("route.params.NAME."),
            _ => keys_below(&format!("{key}.")),
        };
        if below.is_empty() { vec![key] } else { below }
    });
    keys.collect()
}

#[test]
fn every_setting_is_documented_and_has_its_variable() {
    let inherited =
        |key: &String| Config::keys().contains(&key.replace("route.", "cache.")) && key.starts_with("route.");
    let real: BTreeSet<_> = keys_below("").into_iter().filter(|key| !inherited(key)).collect();
    let documented: BTreeSet<_> = documented().into_iter().map(|(key, _)| key).collect();
    assert_eq!(real.symmetric_difference(&documented).collect::<Vec<_>>(), [""; 0]);

    let outside_routes = real.iter().filter(|key| !key.starts_with("route."));
    assert_eq!(outside_routes.filter(|key| !Config::keys().contains(key)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn every_documented_default_is_the_real_one() {
    for (key, default) in documented().into_iter().filter(|(_, cell)| cell != "none" && cell != "required") {
        assert_eq!(with(&key, Some(default.trim_matches('`'))), Ok(with(&key, None).unwrap()), "{key}");
    }
}

#[test]
fn the_migration_table_names_real_settings() {
    let named = found(r"`((?:server|origin|memory|admin|log|cache|route)\.\w+)", &read("docs/migrating.md"));
    let real = keys_below("");
    assert!(named.len() > 20);
    for key in named {
        assert!(real.iter().any(|real| *real == key || real.starts_with(&format!("{key}."))), "{key}");
    }
}

#[test]
fn every_sample_configuration_passes_the_check() {
    let sample = read("proxy.toml");
    let uncommented = Regex::new(r"(?m)^# (\[|[\w.]+ = )").unwrap().replace_all(&sample, "$1").into_owned();
    let mut samples = vec![sample, uncommented, read("deploy/compose/seawall/proxy.toml")];
    samples.extend(found(r"(?s)proxy\.toml: \|\n(.*?)\n---", &read("deploy/kubernetes/seawall.yaml")));
    samples.extend(found(r"(?s)```toml\n(.*?)```", &(read("docs/recipes.md") + &read("docs/operations.md"))));
    assert!(samples.len() >= 10);

    let variables = [("SEAWALL_TOKEN", "a-token-that-is-long-enough"), ("SEAWALL_ORIGIN", "http://shop.test")];
    let variables = variables.map(|(name, value)| (name.into(), value.into())).into();
    let sources = Sources { file: Some("sample".into()), variables, flags: Vec::new() };
    for sample in samples {
        let config = sources.load_text(&sample).unwrap_or_else(|error| panic!("{error} in\n{sample}"));
        seawall::app::check(&config).unwrap_or_else(|error| panic!("{error} in\n{sample}"));
    }
}

fn metrics_in(file: &str) -> BTreeSet<String> {
    found(r"\b(seawall_\w+?)(?:_bucket)?\b", &read(file))
}

#[test]
fn every_metric_is_documented_and_dashboards_and_alerts_use_real_ones() {
    let real: BTreeSet<_> = Metrics::new(1).unwrap().names().iter().cloned().collect();
    assert_eq!(real.symmetric_difference(&metrics_in("docs/operations.md")).collect::<Vec<_>>(), [""; 0]);
    for file in ["deploy/grafana/seawall.json", "deploy/prometheus/alerts.yml"] {
        let used = metrics_in(file);
        assert!(used.len() > 5);
        assert_eq!(used.difference(&real).collect::<Vec<_>>(), [""; 0], "{file}");
    }
}
