//! One pass over a request's headers, and the keys that follow from it.

use http::header::{ACCEPT, COOKIE, IF_MATCH, IF_UNMODIFIED_SINCE, RANGE, UPGRADE, USER_AGENT};
use http::{HeaderName, HeaderValue};
use smallvec::SmallVec;

use super::caller::FORWARDED_FOR;
use super::{Caller, Key, Role, Url, kept_cookies, role};
use crate::body::begins_with;
use crate::config::Credentials;

pub struct Survey<'a> {
    pub caller: Caller<'a>,
    /// The headers that are part of the key, sorted by name.
    pub selecting: SmallVec<[(&'a HeaderName, &'a HeaderValue); 8]>,
    /// The strongest sign of who is asking.
    pub credential: Option<Credential>,
    /// A load balancer's health check.
    pub is_probe: bool,
    pub is_upgrade: bool,
    pub wants_events: bool,
    /// `If-Match` or `If-Unmodified-Since`, which only the origin can judge.
    pub has_precondition: bool,
    /// Whether any header is one that the cache itself answers.
    pub has_ours: bool,
}

/// The name of a credential, never its value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Credential {
    Header(HeaderName),
    Cookie(String),
    Query(&'static str),
}

/// The text that a key is the digest of. Its fields end in a line feed, which none of them can contain.
pub type Material = SmallVec<[u8; 512]>;

impl<'a> Survey<'a> {
    pub fn new(caller: Caller<'a>, url: &Url) -> Self {
        let mut survey = Self {
            caller,
            selecting: SmallVec::new(),
            credential: url.query().and_then(query_credential),
            is_probe: false,
            is_upgrade: false,
            wants_events: false,
            has_precondition: false,
            has_ours: false,
        };
        for (name, value) in caller.headers {
            let selects = match role(name, caller.sharing) {
                Role::Selects => true,
                Role::Neutral => false,
                Role::Credential => survey.note_credential(name),
                Role::Ours => {
                    survey.has_ours = true;
                    survey.has_precondition |= name == IF_MATCH || name == IF_UNMODIFIED_SINCE;
                    name == RANGE && !Self::is_byte_range(value)
                }
            };
            if selects {
                survey.selecting.push((name, value));
            }
            survey.is_upgrade |= name == UPGRADE;
            survey.wants_events |= name == ACCEPT && value == "text/event-stream";
            survey.is_probe |= name == USER_AGENT && PROBES.iter().any(|probe| value.as_bytes().starts_with(probe));
        }
        survey.selecting.sort_by_key(|(name, _)| name.as_str());
        survey
    }

    /// Any other `Range`, such as PostgREST's paging, is the origin's to answer.
    pub fn is_byte_range(range: &HeaderValue) -> bool {
        begins_with(range.as_bytes(), "bytes=")
    }

    pub fn key(&self, url: &Url) -> Key {
        Key::of(&self.material(url))
    }

    pub fn material(&self, url: &Url) -> Material {
        // Under "declared", a reply that anonymous callers share by default must not reach one who is logged in.
        let declared = self.caller.sharing.credentials == Credentials::Declared && self.credential.is_some();
        let kind = u8::from(self.caller.tls) | u8::from(self.is_probe) << 1 | u8::from(declared) << 2;
        let mut text = Material::new();
        text.extend_from_slice(&self.caller.sharing.fingerprint);
        text.push(kind);
        for field in [&url.host, &url.target] {
            text.extend_from_slice(field.as_bytes());
            text.push(b'\n');
        }
        for lines in self.selecting.chunk_by(|a, b| a.0 == b.0) {
            self.caller.write(lines[0].0, lines.iter().map(|(_, value)| *value), &mut text);
        }
        // We add to `X-Forwarded-For`, so it reaches the origin even where the client sent none.
        if self.caller.sharing.vary.as_ref().is_some_and(|vary| vary.matches(FORWARDED_FOR)) {
            self.caller.write_address(&mut text);
        }
        text
    }

    /// Returns whether the credential is part of the key.
    fn note_credential(&mut self, name: &HeaderName) -> bool {
        let Caller { headers, sharing, .. } = self.caller;
        if name == COOKIE {
            let Some((cookie, _)) = kept_cookies(headers, sharing).next() else { return false };
            self.credential.get_or_insert_with(|| Credential::Cookie(String::from_utf8_lossy(cookie).into()));
        } else {
            self.credential = Some(Credential::Header(name.clone()));
        }
        sharing.credentials == Credentials::PerUser
            || sharing.vary.as_ref().is_some_and(|vary| vary.matches(name.as_str()))
    }
}

fn query_credential(query: &str) -> Option<Credential> {
    form_urlencoded::parse(query.as_bytes()).find_map(|(name, _)| credential_param(&name)).map(Credential::Query)
}

/// The usual spelling of a query parameter that is known to hold a credential.
pub fn credential_param(name: &str) -> Option<&'static str> {
    QUERY_CREDENTIALS.iter().copied().find(|known| name.eq_ignore_ascii_case(known))
}

#[rustfmt::skip]
const QUERY_CREDENTIALS: &[&str] = &[
    "token", "access_token", "accesstoken", "id_token", "auth_token", "api_token", "private_token", "refresh_token",
    "oauth_token", "key", "api_key", "apikey", "api-key", "access_key", "subscription-key", "auth", "authorization",
    "jwt", "secret", "client_secret", "password", "session", "sessionid", "session_id", "sid", "jsessionid",
    "phpsessid", "sig", "signature", "oauth_signature", "x-amz-signature", "x-goog-signature",
];

#[rustfmt::skip]
const PROBES: &[&[u8]] = &[
    b"kube-probe/", b"ELB-HealthChecker/", b"GoogleHC/", b"Envoy/HC", b"Consul Health Check", b"Edge Health Probe",
    b"Amazon-Route53-Health-Check", b"Load Balancer Agent",
];
