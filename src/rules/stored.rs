//! What of a reply is kept, and whom its coding and `Vary` let it serve.

use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, ETAG, VARY};
use http::{HeaderMap, HeaderName, StatusCode};
use serde_json::Value;

use super::Directives;
use super::conditional::opaque;
use crate::body::has_token;
use crate::key::{Caller, Coding, list_items};

/// A reply with more tags is not stored: dropping some would let it outlive their purge.
pub const MAX_TAGS: usize = 1024;

/// How one stored body serves clients that accept different codings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// Every client gets it as it is.
    Plain,
    /// Plain text that the route has us compress.
    Compressible,
    /// Gzip, which we decode for clients that lack it.
    Decodable,
    /// It serves only clients of the class that asked.
    PerClass,
}

impl Encoding {
    pub fn of(status: StatusCode, headers: &HeaderMap, asked: Coding, compress: bool) -> Self {
        let may_transform = || !Directives::of_reply(headers).no_transform && !headers.keys().any(is_digest);
        let negotiated = || has_token(headers, VARY, "accept-encoding");
        // Decoding would have to weaken the tag, and a weak one fails the client's `If-Match` and `If-Range`.
        let has_strong_tag = || headers.get(ETAG).is_some_and(|etag| !etag.as_bytes().starts_with(b"W/"));
        match Coding::of(headers) {
            Some(Coding::Identity) if compress && status == StatusCode::OK && is_text(headers) && may_transform() => {
                Self::Compressible
            }
            // Another client might have been sent something smaller.
            Some(Coding::Identity) if asked != Coding::Gzip && negotiated() => Self::PerClass,
            Some(Coding::Identity) => Self::Plain,
            Some(Coding::Gzip) if asked == Coding::Gzip && may_transform() && !has_strong_tag() => Self::Decodable,
            _ => Self::PerClass,
        }
    }
}

/// The request headers, beyond those in the key, that pick this reply.
pub fn vary_names(headers: &HeaderMap, encoding: Encoding, caller: &Caller) -> Vec<HeaderName> {
    let declared = list_items(headers, &VARY).filter_map(|name| HeaderName::from_bytes(name).ok());
    let mut names: Vec<_> = declared.filter(|name| name != ACCEPT_ENCODING && caller.needs_variant(name)).collect();
    names.extend((encoding == Encoding::PerClass).then_some(ACCEPT_ENCODING));
    names.sort_by(|a, b| a.as_str().cmp(b.as_str()));
    names.dedup();
    names
}

/// Whether a reply header belongs to the one caller who fetched it.
pub fn is_personal(name: &HeaderName) -> bool {
    let name = name.as_str();
    let bare = name.strip_prefix("x-").unwrap_or(name);
    ["ratelimit", "rate-limit", "proxy-auth", "authentication-info"].iter().any(|start| bare.starts_with(start))
}

/// `Set-Cookie`, and what APIs use in its place: `Cart-Token`, `X-CSRF-Token`, `Mcp-Session-Id` and their like.
pub(super) fn hands_out_session(name: &HeaderName) -> bool {
    let (mut is_token, mut is_paging) = (false, false);
    for word in name.as_str().as_bytes().split(|&byte| byte == b'-' || byte == b'_') {
        match word {
            b"authorization" | b"session" | b"sessionid" | b"csrf" | b"csrftoken" | b"xsrf" | b"jwt" | b"nonce"
            | b"secret" => return true,
            b"token" => is_token = true,
            b"page" | b"pagination" | b"next" | b"prev" | b"continuation" | b"cursor" => is_paging = true,
            _ => {}
        }
    }
    is_token && !is_paging || name.as_str().starts_with("set-cookie")
}

/// Whether a reply header vouches for the exact bytes of the body.
fn is_digest(name: &HeaderName) -> bool {
    let name = name.as_str();
    matches!(name, "content-md5" | "signature" | "x-goog-hash") || name.ends_with("digest") || name.contains("checksum")
}

/// Reads the origin's tags, and removes them unless a CDN in front wants them too.
pub fn take_tags(headers: &mut HeaderMap, keep: bool) -> Vec<String> {
    let mut tags = Vec::new();
    // Most replies have none, and a walk costs less than hashing these names.
    if !headers.keys().any(|name| name == SURROGATE_KEY || name == CACHE_TAG) {
        return tags;
    }
    for (name, separator) in [(SURROGATE_KEY, ' '), (CACHE_TAG, ',')] {
        for line in headers.get_all(&name) {
            let line = String::from_utf8_lossy(line.as_bytes());
            tags.extend(line.split([separator, '\t']).map(str::trim).filter(|tag| !tag.is_empty()).map(String::from));
        }
        if !keep {
            headers.remove(name);
        }
    }
    tags
}

/// Whether a 304 shows that the stored reply cannot be renewed as it is (RFC 9111, section 4.3.4).
pub fn is_refuted_by_304(etag: Option<&[u8]>, sent_date: bool, encoding: Encoding, update: &HeaderMap) -> bool {
    let strong = update.get(ETAG).map(|new| new.as_bytes()).filter(|new| !new.starts_with(b"W/"));
    // An origin that was sent no date has matched our tag, however it spells it now.
    let is_another = sent_date && strong.is_some_and(|new| etag.map(opaque) != Some(new));
    let is_transformed = matches!(encoding, Encoding::Compressible | Encoding::Decodable);
    is_another || is_transformed && Directives::of_reply(update).no_transform
}

/// Lays a 304's headers over the stored ones, but for those that describe the stored bytes (RFC 9111, section 3.2).
pub fn update_from_304(stored: &mut HeaderMap, update: &HeaderMap) {
    let describes_bytes =
        |name: &HeaderName| [CONTENT_LENGTH, CONTENT_ENCODING, CONTENT_RANGE, ETAG].contains(name) || is_digest(name);
    for name in update.keys().filter(|name| !describes_bytes(name)) {
        // The entry is filed by its `Vary`, so a 304 that lists less must not widen who gets it.
        let narrower =
            name == VARY && list_items(stored, name).any(|old| !list_items(update, name).any(|new| new == old));
        if !narrower {
            stored.remove(name);
        }
        for value in update.get_all(name) {
            if !narrower || !stored.get_all(name).iter().any(|old| old == value) {
                stored.append(name, value.clone());
            }
        }
    }
}

/// Whether a body is one of the route's ways to say "not found".
pub fn is_negative_body(body: &[u8], shapes: &[Value]) -> bool {
    let body = if body.is_empty() { Ok(Value::String(String::new())) } else { serde_json::from_slice(body) };
    body.is_ok_and(|body| shapes.iter().any(|shape| has_shape(&body, shape)))
}

fn has_shape(value: &Value, shape: &Value) -> bool {
    match (value, shape) {
        (Value::Object(fields), Value::Object(wanted)) if !wanted.is_empty() => {
            wanted.iter().all(|(name, shape)| fields.get(name).is_some_and(|field| has_shape(field, shape)))
        }
        _ => value == shape,
    }
}

fn is_text(headers: &HeaderMap) -> bool {
    let kind = headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    let kind = kind.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    kind.starts_with("text/") || ["json", "xml", "javascript", "yaml", "wasm"].iter().any(|end| kind.ends_with(end))
}

/// Ours replaces the origin's.
pub const X_CACHE: HeaderName = HeaderName::from_static("x-cache");
const SURROGATE_KEY: HeaderName = HeaderName::from_static("surrogate-key");
const CACHE_TAG: HeaderName = HeaderName::from_static("cache-tag");

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_negative_body_matches_by_value_or_by_fields() {
        let shapes = [json!(null), json!([]), json!({}), json!({"success": false})];
        for body in [" null\n", "[ ]", "{}", r#"{"error":"no such shop","success":false}"#] {
            assert!(is_negative_body(body.as_bytes(), &shapes), "{body}");
        }
        for body in ["[1]", r#"{"success":true}"#, r#"{"id":1}"#, "<html>", ""] {
            assert!(!is_negative_body(body.as_bytes(), &shapes), "{body}");
        }
    }
}
