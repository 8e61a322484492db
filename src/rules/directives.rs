//! `Cache-Control` and `CDN-Cache-Control`, parsed.

use http::header::{CACHE_CONTROL, CDN_CACHE_CONTROL, PRAGMA};
use http::{HeaderMap, HeaderName, HeaderValue};
use sfv::{BareItem, Dictionary, ListEntry};

use crate::body::has_token;
use crate::clock::Millis;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Directives {
    pub max_age: Option<Millis>,
    pub s_maxage: Option<Millis>,
    pub stale_while_revalidate: Option<Millis>,
    pub stale_if_error: Option<Millis>,
    pub min_fresh: Option<Millis>,
    pub public: bool,
    pub private: bool,
    pub no_store: bool,
    pub no_cache: bool,
    pub no_transform: bool,
    pub must_revalidate: bool,
    pub proxy_revalidate: bool,
    pub must_understand: bool,
    /// They come from `CDN-Cache-Control`, which also overrides `Expires`.
    pub targeted: bool,
}

impl Directives {
    pub fn of_reply(headers: &HeaderMap) -> Self {
        let mut general = Self::lenient(headers, CACHE_CONTROL);
        if !headers.contains_key(CDN_CACHE_CONTROL) {
            return general;
        }
        let Some(mut targeted) = Self::targeted(headers) else {
            // Whoever wrote `No-Store` there meant it too.
            let meant = Self::lenient(headers, CDN_CACHE_CONTROL);
            general.private |= meant.private;
            general.no_store |= meant.no_store;
            general.no_cache |= meant.no_cache;
            return general;
        };
        // `private` is the one word that we believe wherever it stands.
        targeted.private |= general.private;
        targeted.no_transform |= general.no_transform;
        // With no lifetime of its own, it would hide a `no-store` and leave the reply to `ttl`.
        if targeted.max_age.or(targeted.s_maxage).is_none() {
            (targeted.max_age, targeted.s_maxage, targeted.targeted) = (general.max_age, general.s_maxage, false);
            targeted.no_store |= general.no_store;
            targeted.no_cache |= general.no_cache;
        }
        targeted
    }

    pub fn of_request(headers: &HeaderMap) -> Self {
        let mut directives = Self::lenient(headers, CACHE_CONTROL);
        directives.no_cache |= !headers.contains_key(CACHE_CONTROL) && Self::has_pragma(headers);
        directives
    }

    pub(super) fn has_pragma(headers: &HeaderMap) -> bool {
        has_token(headers, PRAGMA, "no-cache")
    }

    fn lenient(headers: &HeaderMap, field: HeaderName) -> Self {
        let mut directives = Self::default();
        for line in headers.get_all(field).iter().map(HeaderValue::as_bytes) {
            // A quote that never closes must not hide a `private` behind it.
            let honour_quotes = line.iter().filter(|&&byte| byte == b'"').count() % 2 == 0;
            let mut quoted = false;
            let items = line.split(|&byte| {
                quoted ^= honour_quotes && byte == b'"';
                !quoted && (byte == b',' || byte == b';')
            });
            for item in items {
                let mut sides = item.trim_ascii().splitn(2, |&byte| byte == b'=');
                let name = sides.next().unwrap_or_default();
                let value = sides.next().unwrap_or_default();
                let value = value.strip_prefix(b"\"").and_then(|value| value.strip_suffix(b"\"")).unwrap_or(value);
                // A lifetime that cannot be read counts as none left (RFC 9111, section 4.2.1).
                directives.set(name.trim_ascii(), seconds(value).unwrap_or(0));
            }
            // Whoever wrote `no-cache no-store` or `"private"` meant it.
            for word in line.split(|byte| b" \t\",;".contains(byte)) {
                if [&b"private"[..], b"no-store", b"no-cache"].iter().any(|ban| word.eq_ignore_ascii_case(ban)) {
                    directives.set(word, 0);
                }
            }
        }
        directives
    }

    /// RFC 9213: a field that is empty or does not parse gives no lifetime.
    fn targeted(headers: &HeaderMap) -> Option<Self> {
        let lines: Vec<_> = headers.get_all(CDN_CACHE_CONTROL).iter().map(HeaderValue::as_bytes).collect();
        let members: Dictionary = sfv::Parser::new(&lines.join(&b',')).parse().ok()?;
        let mut directives = Self { targeted: true, ..Self::default() };
        for (name, member) in &members {
            let value = if let ListEntry::Item(item) = member { Some(&item.bare_item) } else { None };
            let name = name.as_str();
            match value {
                Some(BareItem::Integer(seconds)) => {
                    directives.set(name.as_bytes(), i64::from(*seconds).clamp(0, MAX_SECONDS) * 1000);
                }
                _ if matches!(name, "max-age" | "s-maxage") => return None,
                Some(BareItem::Boolean(false)) => {}
                _ => directives.set(name.as_bytes(), 0),
            }
        }
        (!members.is_empty()).then_some(directives)
    }

    /// Of a repeated directive, the first counts. `private="x"` and `no-cache="x"` count as if unqualified.
    fn set(&mut self, name: &[u8], time: Millis) {
        let mut lower = [0; 22];
        let Some(lower) = lower.get_mut(..name.len()) else { return };
        lower.copy_from_slice(name);
        lower.make_ascii_lowercase();
        match &*lower {
            b"max-age" => self.max_age = self.max_age.or(Some(time)),
            b"s-maxage" => self.s_maxage = self.s_maxage.or(Some(time)),
            b"stale-while-revalidate" => self.stale_while_revalidate = self.stale_while_revalidate.or(Some(time)),
            b"stale-if-error" => self.stale_if_error = self.stale_if_error.or(Some(time)),
            b"min-fresh" => self.min_fresh = self.min_fresh.or(Some(time)),
            b"public" => self.public = true,
            b"private" => self.private = true,
            b"no-store" => self.no_store = true,
            b"no-cache" => self.no_cache = true,
            b"no-transform" => self.no_transform = true,
            b"must-revalidate" => self.must_revalidate = true,
            b"proxy-revalidate" => self.proxy_revalidate = true,
            b"must-understand" => self.must_understand = true,
            _ => {}
        }
    }
}

/// Reads delta-seconds.
pub(super) fn seconds(digits: &[u8]) -> Option<Millis> {
    let add = |sum: i64, digit: &u8| (sum * 10 + i64::from(digit - b'0')).min(MAX_SECONDS);
    (!digits.is_empty() && digits.iter().all(u8::is_ascii_digit)).then(|| digits.iter().fold(0, add) * 1000)
}

/// RFC 9111, section 1.2.2.
const MAX_SECONDS: i64 = 1 << 31;

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(general: &str, targeted: Option<&str>) -> Directives {
        let targeted = targeted.map(|value| (CDN_CACHE_CONTROL, value.parse().unwrap()));
        Directives::of_reply(&[(CACHE_CONTROL, general.parse().unwrap())].into_iter().chain(targeted).collect())
    }

    #[test]
    fn lifetimes_are_read_as_origins_write_them() {
        for (header, max_age) in [
            ("Max-Age=060", Some(60_000)),
            ("x=\"max-age=9, y\", max-age=\"1\"", Some(1000)),
            ("max-age=1, max-age=9", Some(1000)),
            ("public; max-age=2", Some(2000)),
            ("max-age=-5", Some(0)),
            ("max-age=99999999999999999999999", Some(MAX_SECONDS * 1000)),
            ("x-max-age=1", None),
        ] {
            assert_eq!(parse(header, None).max_age, max_age, "{header}");
        }
    }

    #[test]
    fn nothing_hides_private() {
        assert!(parse("x=\"open, private", None).private);
        assert!(parse("private=\"x-user\"", None).private);
        assert!(parse("private", Some("max-age=60")).private);
    }

    #[test]
    fn a_targeted_field_wins_only_if_it_parses() {
        assert_eq!(parse("no-store", Some("max-age=7")).max_age, Some(7000));
        assert!(!parse("no-store", Some("max-age=7")).no_store);
        for broken in ["", "max-age=\"7\"", "Max-Age=7", "max-age=7, &"] {
            assert!(parse("no-store", Some(broken)).no_store, "{broken}");
        }
    }
}
