//! Which requests the cache may answer at all.

use http::Method;
use percent_encoding::percent_decode_str;

use super::{Directives, Reason};
use crate::config::{CacheSettings, Credentials};
use crate::key::Survey;

/// Why this request must go straight to the origin, if it must.
pub fn bypass(method: &Method, has_body: bool, path: &str, survey: &Survey, policy: &CacheSettings) -> Option<Reason> {
    let reason = if method != Method::GET && method != Method::HEAD {
        Reason::Method
    } else if !policy.enabled {
        Reason::Disabled
    } else if policy.long_poll {
        Reason::LongPoll
    } else if survey.is_upgrade {
        Reason::Upgrade
    } else if survey.wants_events {
        // Its head may come only with the first event, which those who waited for it would miss.
        Reason::Stream
    } else if method == Method::HEAD && survey.caller.headers.contains_key("tus-resumable") {
        // A resumable upload asks for its offset this way. A GET would be a download.
        Reason::Method
    } else if has_body {
        Reason::RequestBody
    } else if let (Some(credential), Credentials::Pass) = (&survey.credential, policy.credentials) {
        Reason::Credentials(credential.clone())
    } else if survey.has_precondition {
        Reason::Precondition
    } else if has_dot_segment(path) {
        Reason::AmbiguousPath
    } else if policy.honor_client_cache_control && Directives::of_request(survey.caller.headers).no_store {
        Reason::ClientNoStore
    } else {
        return None;
    };
    Some(reason)
}

/// Whether a method leaves the origin as it was. An unknown one does not (RFC 9111, section 4.4).
pub fn is_safe(method: &Method) -> bool {
    method.is_safe() || matches!(method.as_str(), "QUERY" | "PROPFIND" | "REPORT" | "SEARCH")
}

/// `/public/..%2Faccount` matches the rules of `/public/`, yet may be answered as `/account`.
fn has_dot_segment(path: &str) -> bool {
    if !path.bytes().any(|byte| byte == b'.' || byte == b'%') {
        return false;
    }
    let path = std::borrow::Cow::from(percent_decode_str(path));
    path.split(|byte| b"/\\;".contains(byte)).any(|segment| segment == b".." || segment == b".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dot_segments_are_found_however_they_are_spelt() {
        for path in ["/a/../b", "/a/%2e%2E/b", "/a/..%2Fb", "/a/..;/b", "/a/..%5Cb", "/a/./b", "/a/.."] {
            assert!(has_dot_segment(path), "{path}");
        }
        for path in ["/a.json", "/.well-known/x", "/v1...v2", "/a%2Fb"] {
            assert!(!has_dot_segment(path), "{path}");
        }
    }
}
