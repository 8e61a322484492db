//! Conditionals and ranges: a part lies inside the body and is the one asked for, and a 304 has a reason.

use seawall::rules::{Portion, is_not_modified, portion};

use crate::input::{headers, texts};

pub fn check(input: &[u8]) {
    // The request's headers and the reply's have different names, so one map serves as both.
    let both = headers(input);
    let text = |name| both.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
    let bounds = text("range").and_then(|range| {
        let (first, last) = range.strip_prefix("bytes=")?.split_once('-')?;
        first.parse::<usize>().ok().zip(last.parse::<usize>().ok())
    });
    for length in [0, 1, 10, 1 << 40] {
        let Portion::Part(part) = portion(&both, &both, length) else { continue };
        assert!(part.start < part.end && part.end <= length, "{part:?} of {length}");
        assert!(bounds.is_none_or(|(first, last)| part == (first..last.min(length - 1) + 1)), "{part:?}");
        assert!([None, text("etag"), text("last-modified")].contains(&text("if-range")));
    }
    if is_not_modified(&both, &both) {
        let tags = both.get_all("if-none-match").iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        let tags: String = tags.collect();
        let is_named = text("etag").is_some_and(|etag| tags.contains(etag.trim_start_matches("W/")));
        let by_date = !both.contains_key("if-none-match") && both.contains_key("if-modified-since");
        assert!(is_named || tags.contains('*') || by_date);
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    texts(&[
        "range: bytes=2-4\nif-range: \"a\"\netag: \"a\"",
        "range: bytes=-5",
        "range: Bytes=0-, 4-18446744073709551615",
        "if-none-match: \"x\", W/\"a,b\", *\netag: W/\"a,b\"",
        "if-modified-since: Tue, 05 Jan 2021 00:00:00 GMT\nlast-modified: Monday, 04-Jan-21 00:00:00 GMT",
        "range: bytes=0-0\nif-range: Mon Jan  4 00:00:00 2021\nlast-modified: Mon Jan  4 00:00:00 2021",
    ])
}
