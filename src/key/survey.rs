//! One pass over a request's headers, and the keys that follow from it.

use std::net::IpAddr;

use http::header::{
    ACCEPT_ENCODING, ACCEPT_LANGUAGE, COOKIE, FORWARDED, IF_MATCH, IF_UNMODIFIED_SINCE, RANGE, UPGRADE, USER_AGENT,
};
use http::{HeaderMap, HeaderName, HeaderValue};
use smallvec::SmallVec;

use super::{Accepts, Key, Role, Url, kept_cookies, role};
use crate::config::Credentials;
use crate::route::Sharing;

pub struct Survey<'a> {
    pub caller: Caller<'a>,
    /// The headers that are part of the key, sorted by name.
    pub selecting: SmallVec<[(&'a HeaderName, &'a HeaderValue); 8]>,
    /// The strongest sign of who is asking.
    pub credential: Option<Credential>,
    /// A load balancer's health check.
    pub is_probe: bool,
    pub is_upgrade: bool,
    /// `If-Match` or `If-Unmodified-Since`, which only the origin can judge.
    pub has_precondition: bool,
    /// Whether any header is one that the cache itself answers.
    pub has_ours: bool,
}

/// All that a key is made from, besides the URL.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub headers: &'a HeaderMap,
    pub sharing: &'a Sharing,
    pub address: Option<IpAddr>,
    pub tls: bool,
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
            survey.is_probe |= name == USER_AGENT && PROBES.iter().any(|probe| value.as_bytes().starts_with(probe));
        }
        survey.selecting.sort_by_key(|(name, _)| name.as_str());
        survey
    }

    /// Any other `Range`, such as PostgREST's paging, is the origin's to answer.
    pub fn is_byte_range(range: &HeaderValue) -> bool {
        range.as_bytes().get(..6).is_some_and(|unit| unit.eq_ignore_ascii_case(b"bytes="))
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

impl Caller<'_> {
    /// The key of this caller's variant, where the reply under `primary` varies on further headers.
    pub fn variant(&self, primary: Key, names: &[HeaderName]) -> Key {
        let mut text = Material::from_slice(&primary.0);
        for name in names {
            self.write(name, self.headers.get_all(name).iter(), &mut text);
            if name == FORWARDED_FOR {
                self.write_address(&mut text);
            }
        }
        Key::of(&text)
    }

    /// Whether a header that a reply's `Vary` names needs a [`variant`](Self::variant) key.
    pub fn needs_variant(&self, name: &HeaderName) -> bool {
        match role(name, self.sharing) {
            Role::Selects | Role::Ours => false,
            Role::Neutral => name != http::header::HOST,
            Role::Credential => matches!(self.sharing.credentials, Credentials::Shared | Credentials::Declared),
        }
    }

    /// Writes a header as the origin is sent it.
    fn write<'v>(&self, name: &HeaderName, lines: impl Iterator<Item = &'v HeaderValue>, text: &mut Material) {
        text.extend_from_slice(name.as_str().as_bytes());
        if name == COOKIE {
            kept_cookies(self.headers, self.sharing)
                .for_each(|(_, pair)| text.extend(b";".iter().chain(pair).copied()));
        } else if name == ACCEPT_ENCODING {
            text.extend_from_slice(&[b':', b'0' + Accepts::of(self.headers).to_ask() as u8]);
        } else {
            for (index, line) in lines.map(HeaderValue::as_bytes).enumerate() {
                text.extend_from_slice(if index == 0 { b":" } else { b"," });
                if name == FORWARDED {
                    write_forwarded(line, text);
                } else if name == ACCEPT_LANGUAGE {
                    write_languages(line, text);
                } else if line.contains(&b' ') {
                    write_list(line, text);
                } else {
                    text.extend_from_slice(line);
                }
            }
        }
        text.push(b'\n');
    }

    fn write_address(&self, text: &mut Material) {
        text.extend_from_slice(self.address.map(|address| address.to_string()).unwrap_or_default().as_bytes());
        text.push(b'\n');
    }
}

/// `Forwarded` mixes what steers the origin (`host`, `proto`) with client addresses, which would split the cache.
fn write_forwarded(line: &[u8], text: &mut Material) {
    // After any other quote, what looks like an address may be part of a quoted host.
    let mut quoted = false;
    for pair in line.split_inclusive(|byte| b";,".contains(byte)) {
        let is_address = |value: &[u8]| value.iter().all(|byte| byte.is_ascii_hexdigit() || b".:[]\";,".contains(byte));
        let balanced = pair.iter().filter(|&&byte| byte == b'"').count() % 2 == 0;
        match pair.trim_ascii().strip_prefix(b"for=") {
            Some(value) if balanced && is_address(value) && !quoted => {
                text.extend_from_slice(b"for=");
                text.extend(pair.last().filter(|byte| b";,".contains(byte)).copied());
            }
            _ => {
                quoted |= pair.contains(&b'"');
                text.extend_from_slice(pair);
            }
        }
    }
}

/// Lines are joined with a comma, so the spaces beside one mean nothing, unless they are quoted.
fn write_list(line: &[u8], text: &mut Material) {
    if line.contains(&b'"') {
        return text.extend_from_slice(line);
    }
    for (index, item) in line.split(|&byte| byte == b',').enumerate() {
        text.extend((index > 0).then_some(b','));
        text.extend_from_slice(item.trim_ascii());
    }
}

/// Language tags have no letter case, and no spaces.
fn write_languages(line: &[u8], text: &mut Material) {
    text.extend(line.iter().filter(|&&byte| byte != b' ').map(u8::to_ascii_lowercase));
}

fn query_credential(query: &str) -> Option<Credential> {
    form_urlencoded::parse(query.as_bytes()).find_map(|(name, _)| credential_param(&name)).map(Credential::Query)
}

/// The usual spelling of a query parameter that is known to hold a credential.
pub fn credential_param(name: &str) -> Option<&'static str> {
    QUERY_CREDENTIALS.iter().copied().find(|known| name.eq_ignore_ascii_case(known))
}

const FORWARDED_FOR: &str = "x-forwarded-for";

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
