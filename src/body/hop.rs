//! Headers that belong to one connection and must not travel further.

use http::header::{CONNECTION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName};
use smallvec::SmallVec;

pub fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection"
            | "keep-alive"
            | "proxy-connection"
            | "proxy-authenticate"
            | "proxy-authentication-info"
            | "proxy-authorization"
            | "te"
            | "transfer-encoding"
            | "upgrade"
            | "http2-settings"
    )
}

/// Removes the hop-by-hop headers and those that `Connection` names.
pub fn strip_hop_by_hop(headers: &mut HeaderMap) {
    let mut doomed = SmallVec::<[HeaderName; 4]>::new();
    for (name, value) in headers.iter().filter(|(name, _)| is_hop_by_hop(name)) {
        doomed.push(name.clone());
        if name == TRANSFER_ENCODING {
            // The chunks framed this message, so a length beside them is not to be believed.
            doomed.push(CONTENT_LENGTH);
        } else if name == CONNECTION {
            let named = tokens(value.as_bytes())
                .filter(|token| !token.eq_ignore_ascii_case(b"keep-alive") && !token.eq_ignore_ascii_case(b"close"))
                .filter_map(|token| HeaderName::from_bytes(token).ok());
            doomed.extend(named.filter(|name| name != HOST && name != CONTENT_LENGTH));
        }
    }
    for name in doomed {
        headers.remove(name);
    }
}

/// Whether a comma-separated header lists this token.
pub fn has_token(headers: &HeaderMap, name: HeaderName, wanted: &str) -> bool {
    let mut listed = headers.get_all(name).into_iter().flat_map(|value| tokens(value.as_bytes()));
    listed.any(|token| token.eq_ignore_ascii_case(wanted.as_bytes()))
}

/// The members of a comma-separated list.
pub fn tokens(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == b',').map(<[u8]>::trim_ascii)
}
