//! Makes headers, texts, routes and Redis replies of a fuzzer's bytes.

use fred::types::Value;
use http::{HeaderMap, HeaderName, HeaderValue};
use seawall::config::Config;
use seawall::route::Routes;
use seawall::telemetry::Metrics;

/// One `name: value` a line. Lines that HTTP would not carry are left out.
pub fn headers(input: &[u8]) -> HeaderMap {
    let header = |line: &[u8]| {
        let (name, value) = split(line, b':');
        HeaderName::from_bytes(name).ok().zip(HeaderValue::from_bytes(value.trim_ascii()).ok())
    };
    input.split(|&byte| byte == b'\n').filter_map(header).collect()
}

pub fn with(headers: &HeaderMap, name: &'static str, value: &'static str) -> HeaderMap {
    let mut more = headers.clone();
    more.append(name, HeaderValue::from_static(value));
    more
}

/// Before and after the first `separator`.
pub fn split(input: &[u8], separator: u8) -> (&[u8], &[u8]) {
    let mut sides = input.splitn(2, |&byte| byte == separator);
    (sides.next().unwrap_or_default(), sides.next().unwrap_or_default())
}

pub fn routes(toml: &str) -> Routes {
    Routes::new(&Config::parse(toml).unwrap(), &Metrics::new(1).unwrap()).unwrap()
}

/// Written as JSON, which survives mutation better than Redis's own lengths. `true` stands for bytes that are no text.
pub fn redis_reply(input: &[u8]) -> Option<Value> {
    fn convert(json: serde_json::Value) -> Value {
        match json {
            serde_json::Value::Array(items) => Value::Array(items.into_iter().map(convert).collect()),
            serde_json::Value::String(text) => text.into(),
            serde_json::Value::Number(number) => number.as_i64().map_or(Value::Null, Value::Integer),
            serde_json::Value::Bool(true) => Value::from_static(b"\xff"),
            _ => Value::Null,
        }
    }
    serde_json::from_slice(input).ok().map(convert)
}

pub fn texts(seeds: &[&str]) -> Vec<Vec<u8>> {
    seeds.iter().map(|seed| seed.as_bytes().to_vec()).collect()
}
