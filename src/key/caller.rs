//! Who is asking, and how each of their headers is written into a key.

use std::net::IpAddr;

use http::header::{ACCEPT_ENCODING, ACCEPT_LANGUAGE, COOKIE, FORWARDED, HOST};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::{Accepts, Key, Material, Role, kept_cookies, role};
use crate::body::tokens;
use crate::config::Credentials;
use crate::route::Sharing;

/// All that a key is made from, besides the URL.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub headers: &'a HeaderMap,
    pub sharing: &'a Sharing,
    pub address: Option<IpAddr>,
    pub tls: bool,
}

impl Caller<'_> {
    /// The key of this caller's variant, where the reply under `primary` varies on further headers.
    pub fn variant(&self, primary: Key, names: &[HeaderName]) -> Key {
        let mut text = Material::from_slice(&primary.0);
        for name in names {
            self.write_with(name, self.headers.get_all(name).iter(), &mut text, |line, text| {
                write_list(line, name == ACCEPT_LANGUAGE, text);
            });
            if name == FORWARDED_FOR {
                self.write_address(&mut text);
            }
        }
        Key::of(&text)
    }

    /// Whether a header that a reply's `Vary` names needs a [`variant`](Self::variant) key.
    pub fn needs_variant(&self, name: &HeaderName) -> bool {
        match role(name, self.sharing) {
            // The key has all of `Forwarded` but its addresses.
            Role::Selects => name == FORWARDED,
            Role::Ours => false,
            Role::Neutral => name != HOST,
            Role::Credential => matches!(self.sharing.credentials, Credentials::Shared | Credentials::Declared),
        }
    }

    /// Byte for byte: many origins misread `de ,en` or `DE`, and that reply must not stand for `de,en` or `de`.
    pub(super) fn write<'v>(
        &self,
        name: &HeaderName,
        lines: impl Iterator<Item = &'v HeaderValue>,
        text: &mut Material,
    ) {
        self.write_with(name, lines, text, |line, text| {
            if name == FORWARDED && !self.sharing.vary.as_ref().is_some_and(|vary| vary.matches(name.as_str())) {
                write_forwarded(line, text);
            } else {
                text.extend_from_slice(line);
            }
        });
    }

    pub(super) fn write_address(&self, text: &mut Material) {
        text.extend_from_slice(self.address.map(|address| address.to_string()).unwrap_or_default().as_bytes());
        text.push(b'\n');
    }

    /// Writes a header as the origin is sent it.
    fn write_with<'v>(
        &self,
        name: &HeaderName,
        lines: impl Iterator<Item = &'v HeaderValue>,
        text: &mut Material,
        write_line: impl Fn(&[u8], &mut Material),
    ) {
        text.extend_from_slice(name.as_str().as_bytes());
        if name == COOKIE {
            kept_cookies(self.headers, self.sharing)
                .for_each(|(_, pair)| text.extend(b";".iter().chain(pair).copied()));
        } else if name == ACCEPT_ENCODING {
            text.extend_from_slice(&[b':', b'0' + Accepts::of(self.headers).to_ask() as u8]);
        } else {
            for (index, line) in lines.enumerate() {
                text.extend_from_slice(if index == 0 { b":" } else { b", " });
                write_line(line.as_bytes(), text);
            }
        }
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

/// Under the origin's own `Vary`, spaces beside a comma mean nothing unless quoted (RFC 9111, section 4.1).
fn write_list(line: &[u8], any_case: bool, text: &mut Material) {
    if line.contains(&b'"') {
        return text.extend_from_slice(line);
    }
    for (index, item) in tokens(line).enumerate() {
        text.extend_from_slice(if index == 0 { b"" } else { b", " });
        text.extend(item.iter().map(|byte| if any_case { byte.to_ascii_lowercase() } else { *byte }));
    }
}

pub(super) const FORWARDED_FOR: &str = "x-forwarded-for";
