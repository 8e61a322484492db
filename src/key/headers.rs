//! What each request header has to do with the reply.

use http::{HeaderMap, HeaderName};

use crate::body::tokens;
use crate::route::Sharing;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Changes the reply only if the reply's `Vary` says so.
    Neutral,
    /// Part of the key.
    Selects,
    /// Says who is asking.
    Credential,
    /// The cache answers it, and a fill leaves it out: conditionals, `Range`, `Cache-Control`.
    Ours,
}

pub fn role(name: &HeaderName, sharing: &Sharing) -> Role {
    let name = name.as_str();
    let listed = || sharing.vary.as_ref().map(|vary| vary.matches(name));
    let selects_if = |selects| if selects { Role::Selects } else { Role::Neutral };
    match built_in(name) {
        BuiltIn::Ours => Role::Ours,
        BuiltIn::Addressed => Role::Neutral,
        BuiltIn::Steering => Role::Selects,
        BuiltIn::Neutral => selects_if(listed() == Some(true)),
        // A wildcard must not wave a credential through by accident.
        BuiltIn::Credential if sharing.ignore_headers.names(name) => Role::Neutral,
        BuiltIn::Credential => Role::Credential,
        BuiltIn::Other => selects_if(listed().unwrap_or_else(|| !sharing.ignore_headers.matches(name))),
    }
}

pub fn is_credential_header(name: &HeaderName) -> bool {
    matches!(built_in(name.as_str()), BuiltIn::Credential)
}

/// Whether no setting can keep a header out of the key.
pub fn always_selects(name: &HeaderName) -> bool {
    matches!(built_in(name.as_str()), BuiltIn::Steering | BuiltIn::Ours)
}

/// The members of a comma-separated header, over all its lines.
pub fn list_items<'a>(headers: &'a HeaderMap, name: &HeaderName) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    headers.get_all(name).into_iter().flat_map(|line| tokens(line.as_bytes())).filter(|item| !item.is_empty())
}

enum BuiltIn {
    Ours,
    /// In the key, or chosen between, by other means.
    Addressed,
    /// Tells the origin which URL or method is meant, so no setting may ignore it.
    Steering,
    Neutral,
    Credential,
    Other,
}

#[rustfmt::skip]
fn built_in(name: &str) -> BuiltIn {
    match name {
        "host" | "accept-encoding" | "content-length" => BuiltIn::Addressed,
        "accept" | "accept-language" | "origin" => BuiltIn::Other,
        "cookie" | "authorization" => BuiltIn::Credential,

        "if-none-match" | "if-modified-since" | "if-match" | "if-unmodified-since" | "if-range" | "range"
        | "cache-control" | "pragma" => BuiltIn::Ours,

        "forwarded" | "x-forwarded-host" | "x-forwarded-proto" | "x-forwarded-protocol" | "x-forwarded-scheme"
        | "x-forwarded-port" | "x-forwarded-prefix" | "x-forwarded-ssl" | "x-forwarded-server" | "x-forwarded-uri"
        | "x-forwarded-path" | "x-forwarded-method" | "x-host" | "x-original-host" | "x-original-url"
        | "x-original-uri" | "x-original-method" | "x-rewrite-url" | "x-http-method-override" | "x-http-method"
        | "x-method-override" | "x-scheme" | "x-url-scheme" | "x-script-name" | "front-end-https"
        | "cloudfront-forwarded-proto" | "cf-visitor" => BuiltIn::Steering,

        "user-agent" | "referer" | "priority" | "upgrade-insecure-requests" | "te" | "via" | "cdn-loop"
        // Fetch metadata and client hints.
        | "sec-fetch-dest" | "sec-fetch-mode" | "sec-fetch-site" | "sec-fetch-user" | "sec-fetch-storage-access"
        | "sec-ch-ua" | "sec-ch-ua-mobile" | "sec-ch-ua-platform" | "sec-ch-ua-platform-version" | "sec-ch-ua-arch"
        | "sec-ch-ua-bitness" | "sec-ch-ua-model" | "sec-ch-ua-full-version" | "sec-ch-ua-full-version-list"
        | "sec-ch-ua-wow64" | "sec-ch-ua-form-factors" | "device-memory" | "downlink" | "ect" | "rtt"
        // Request and trace ids.
        | "traceparent" | "tracestate" | "baggage" | "x-request-id" | "request-id" | "x-correlation-id"
        | "correlation-id" | "x-trace-id" | "x-amzn-trace-id" | "x-amz-cf-id" | "x-cloud-trace-context" | "b3"
        | "x-b3-traceid" | "x-b3-spanid" | "x-b3-parentspanid" | "x-b3-sampled" | "x-b3-flags" | "uber-trace-id"
        | "sentry-trace" | "newrelic" | "x-datadog-trace-id" | "x-datadog-parent-id" | "x-datadog-tags"
        | "x-datadog-sampling-priority" | "x-datadog-origin" | "cf-ray" | "x-azure-ref" | "x-varnish"
        | "x-request-start" | "x-queue-start" | "x-envoy-attempt-count" | "x-envoy-expected-rq-timeout-ms"
        | "postman-token"
        // The client's address.
        | "x-forwarded-for" | "x-original-forwarded-for" | "x-real-ip" | "x-client-ip" | "true-client-ip"
        | "cf-connecting-ip" | "fastly-client-ip" | "fly-client-ip" | "x-azure-clientip" | "x-azure-socketip"
        | "x-envoy-external-address" | "cloudfront-viewer-address" => BuiltIn::Neutral,

        _ if CREDENTIAL_WORDS.iter().any(|word| name.contains(word)) => BuiltIn::Credential,
        // CGI-style origins read `x_forwarded_host` as `x-forwarded-host`.
        _ if name.contains('_') && matches!(built_in(&name.replace('_', "-")), BuiltIn::Steering) => BuiltIn::Steering,
        _ => BuiltIn::Other,
    }
}

const CREDENTIAL_WORDS: [&str; 11] =
    ["key", "token", "secret", "session", "signature", "auth", "jwt", "cert", "password", "credential", "oidc"];
