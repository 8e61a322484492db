//! Lists of ids and URLs: they read the same however they were saved, or are refused with a cause.

use seawall::fill::compress;
use seawall::guard::bloom::from_list;
use seawall::key::Coding;
use seawall::warm::read_urls;

use crate::input::texts;

pub fn check(input: &[u8]) {
    let (ids, urls) = read(input);
    assert!(ids != Some(0) && urls.as_ref().is_none_or(|urls| !urls.is_empty()));
    let Ok(text) = str::from_utf8(input) else { return };
    if text.contains(['\r', '\u{feff}']) {
        return;
    }
    let saved = match input.len() % 16 {
        0 => compress(input, Coding::Gzip).unwrap(),
        // A line break inside quotes belongs to its cell.
        _ if text.contains('"') => format!("\u{feff}{text}").into(),
        _ => format!("\u{feff}{text}").replace('\n', "\r\n").into(),
    };
    assert_eq!(read(&saved), (ids, urls));
}

pub fn seeds() -> Vec<Vec<u8>> {
    texts(&[
        "# exported\n7\n007\n1,234.00\n{67E55044-10B1-426F-9247-BB680E5FE0C8}\n1.2E+11",
        "Our shops\n\nname;Shop ID;url\n\"Tea;\ncake\";=\"7\";/a\n",
        "id\turl\n7\thttp://shop.test/a?b=1,2\n",
        "Top pages\n/a # first\nhttps://shop.test/b\n",
        "```json\n[7, 4.2e1, \"/a\", null, {\"id\": 1, \"url\": \"/b\"}]\n```",
        "{\"data\": {\"ids\": [1], \"urls\": [\"/a\"]}}\n{\"id\": 2}",
    ])
}

/// How many ids it holds, and which URLs.
fn read(list: &[u8]) -> (Option<usize>, Option<Vec<String>>) {
    let explained = |error: String| assert!(!error.is_empty());
    let ids = from_list(list, "id", 0.5).map_err(|error| explained(error.to_string()));
    (ids.ok().map(|bits| bits.ids()), read_urls(list).map_err(|error| explained(error.to_string())).ok())
}
