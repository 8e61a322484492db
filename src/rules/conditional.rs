//! A client's conditionals and byte ranges, answered from a reply that we hold.

use std::ops::Range;

use http::header::{DATE, ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, IF_RANGE, LAST_MODIFIED, RANGE};
use http::{HeaderMap, HeaderValue};
use http_range_header::RangeUnsatisfiableError;

use super::verdict::date;
use crate::key::list_items;

#[derive(Debug, PartialEq, Eq)]
pub enum Portion {
    Whole,
    Part(Range<usize>),
    Unsatisfiable,
}

/// Whether the client's own copy is as good as this 2xx reply.
pub fn is_not_modified(request: &HeaderMap, reply: &HeaderMap) -> bool {
    if request.contains_key(IF_NONE_MATCH) {
        let ours = reply.get(ETAG).map(|etag| opaque(etag.as_bytes()));
        // A tag may hold a comma, so each line is also tried whole.
        let lines = request.get_all(IF_NONE_MATCH).iter().map(HeaderValue::as_bytes);
        return list_items(request, &IF_NONE_MATCH).chain(lines).any(|tag| tag == b"*" || Some(opaque(tag)) == ours);
    }
    // `Date` does not stand in for `Last-Modified`: the replies before and after a write may share a second.
    date(request, &IF_MODIFIED_SINCE)
        .is_some_and(|since| date(reply, &LAST_MODIFIED).is_some_and(|modified| modified <= since))
}

/// What to send of a 200's body. Several ranges get the whole of it, as RFC 9110 allows.
pub fn portion(request: &HeaderMap, reply: &HeaderMap, length: usize) -> Portion {
    let Some(range) = request.get(RANGE).and_then(|range| range.to_str().ok()) else { return Portion::Whole };
    if request.get(IF_RANGE).is_some_and(|validator| !is_strong_match(validator, reply)) {
        return Portion::Whole;
    }
    let Ok(ranges) = http_range_header::parse_range_header(&range.to_ascii_lowercase()) else { return Portion::Whole };
    match ranges.validate(length as u64).as_deref() {
        Ok([only]) if ranges.len() == 1 => Portion::Part(*only.start() as usize..*only.end() as usize + 1),
        Err(RangeUnsatisfiableError::Unsatisfiable) => Portion::Unsatisfiable,
        _ => Portion::Whole,
    }
}

fn is_strong_match(validator: &HeaderValue, reply: &HeaderMap) -> bool {
    if validator.as_bytes().starts_with(b"\"") {
        return reply.get(ETAG) == Some(validator);
    }
    // Two versions may share a second, so a date counts only if the reply is from a later one (RFC 9110, 8.8.2.2).
    reply.get(LAST_MODIFIED) == Some(validator)
        && date(reply, &LAST_MODIFIED).zip(date(reply, &DATE)).is_some_and(|(modified, sent)| modified < sent)
}

/// An entity tag as weak comparison sees it.
pub(super) fn opaque(tag: &[u8]) -> &[u8] {
    tag.strip_prefix(b"W/").unwrap_or(tag)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MONDAY: &str = "Mon, 04 Jan 2021 00:00:00 GMT";
    const TUESDAY: &str = "Tue, 05 Jan 2021 00:00:00 GMT";

    fn headers(lines: &[(&'static str, &str)]) -> HeaderMap {
        lines.iter().map(|(name, value)| (http::HeaderName::from_static(name), value.parse().unwrap())).collect()
    }

    #[test]
    fn an_entity_tag_outranks_a_date() {
        let reply = headers(&[("etag", "\"a\""), ("last-modified", TUESDAY)]);
        assert!(is_not_modified(
            &headers(&[("if-none-match", "\"x\", W/\"a\""), ("if-modified-since", MONDAY)]),
            &reply
        ));
        assert!(!is_not_modified(&headers(&[("if-none-match", "\"x\""), ("if-modified-since", TUESDAY)]), &reply));
        assert!(is_not_modified(&headers(&[("if-modified-since", TUESDAY)]), &reply));
        assert!(!is_not_modified(&headers(&[("if-modified-since", MONDAY)]), &reply));
    }

    #[test]
    fn a_date_from_the_replys_own_second_resumes_nothing() {
        let request = headers(&[("range", "bytes=2-4"), ("if-range", MONDAY)]);
        for (sent, expected) in [(MONDAY, Portion::Whole), (TUESDAY, Portion::Part(2..5))] {
            assert_eq!(portion(&request, &headers(&[("last-modified", MONDAY), ("date", sent)]), 10), expected);
        }
    }

    #[test]
    fn ranges_are_cut_to_the_body() {
        let reply = headers(&[("etag", "\"a\"")]);
        for (range, validator, expected) in [
            ("bytes=2-4", "\"a\"", Portion::Part(2..5)),
            ("bytes=8-99", "\"a\"", Portion::Part(8..10)),
            ("bytes=-99", "\"a\"", Portion::Part(0..10)),
            ("bytes=10-", "\"a\"", Portion::Unsatisfiable),
            ("bytes=0-1,4-5", "\"a\"", Portion::Whole),
            ("bytes=x", "\"a\"", Portion::Whole),
            ("bytes=2-4", "W/\"a\"", Portion::Whole),
            ("bytes=2-4", "\"b\"", Portion::Whole),
        ] {
            let request = headers(&[("range", range), ("if-range", validator)]);
            assert_eq!(portion(&request, &reply, 10), expected, "{range} {validator}");
        }
    }
}
