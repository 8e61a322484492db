//! A purge's query or body at the admin port: it is done, or it is refused with a cause and changes nothing.

use std::sync::Once;
use std::time::Duration;

use crate::input::texts;
use crate::stage::{STAGE, exchange};

pub fn check(input: &[u8]) {
    let (query, body) = match input {
        [b'?', ..] if input.iter().all(u8::is_ascii_graphic) => (input, &[][..]),
        _ => (&[][..], input),
    };
    let rest = format!(" HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
    CACHED.call_once(cache);
    let reply =
        exchange(STAGE.node.admin_address(), &[b"POST /purge", query, rest.as_bytes(), body].concat(), PATIENCE);
    let (head, answer) = reply.split_once("\r\n\r\n").expect("no reply");
    // hyper itself refuses a malformed target, without a body.
    if answer.is_empty() && !query.is_empty() && head.starts_with("HTTP/1.1 400") {
        return;
    }
    let answer: serde_json::Value = serde_json::from_str(answer).unwrap();
    if head.starts_with("HTTP/1.1 200") {
        assert_eq!(answer["complete"], true);
        let asked: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
        let is_named = asked["all"] == true || asked["tags"][0] == "watched" || asked["urls"][0] == "/watched";
        assert!(!is_named || !is_hit(), "it was not purged");
        cache();
    } else {
        assert!(head.starts_with("HTTP/1.1 400") && answer["error"].is_string(), "{reply}");
        assert!(is_hit(), "a refused purge took effect");
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    texts(&[
        r#"{"urls": ["/watched", "https://Shop.test:443/a?b#c"], "soft": false}"#,
        r#"{"tags": ["watched", " é "], "prefixes": ["/a*", "http://[::1]:1/.*"]}"#,
        r#"{"all": true}"#,
        "?url=/watched&tag=a+b&prefix=/%2A&all=0",
    ])
}

/// After a soft purge, the refresh takes a moment.
fn cache() {
    while !is_hit() {}
}

fn is_hit() -> bool {
    let request = b"GET /watched HTTP/1.1\r\nhost: shop.test\r\nconnection: close\r\n\r\n";
    exchange(STAGE.node.address(), request, PATIENCE).contains("x-cache: HIT")
}

static CACHED: Once = Once::new();
const PATIENCE: Duration = Duration::from_secs(5);
