//! `[admin]`: the control port, and who may purge.

use std::net::{Ipv4Addr, SocketAddr};

use http::HeaderMap;
use http::header::AUTHORIZATION;
use ipnet::IpNet;
use serde::Deserialize;

use super::{Secret, values};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AdminSettings {
    /// The address of the admin port: health checks, metrics, purges and the dashboard.
    #[serde(deserialize_with = "values::address")]
    pub listen: SocketAddr,
    /// Required as `Authorization: Bearer`. Without one, only loopback clients are served.
    pub token: Option<Secret>,
    /// Networks that may send `PURGE` to the public port without the token.
    #[serde(deserialize_with = "values::networks")]
    pub purge_from: Vec<IpNet>,
}

impl AdminSettings {
    /// Whether the request bears the token. Never true when no token, or an empty one, is set.
    pub fn accepts(&self, headers: &HeaderMap) -> bool {
        let Some(token) = self.token() else { return false };
        let offered = headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked(BEARER.len()));
        // Digests compare in constant time, and hide the token's length as well.
        offered.is_some_and(|(scheme, offered)| {
            scheme.eq_ignore_ascii_case(BEARER) && blake3::hash(offered.trim_ascii()) == blake3::hash(token.as_bytes())
        })
    }

    /// The token, less the line end that a secret read from a file brings along.
    pub fn token(&self) -> Option<&str> {
        self.token.as_ref().map(|token| token.0.trim_ascii()).filter(|token| !token.is_empty())
    }
}

impl Default for AdminSettings {
    fn default() -> Self {
        Self { listen: (Ipv4Addr::LOCALHOST, 8081).into(), token: None, purge_from: Vec::new() }
    }
}

const BEARER: &[u8] = b"Bearer ";

#[cfg(test)]
mod tests {
    use super::*;

    fn accepts(token: Option<&str>, authorization: &str) -> bool {
        let settings = AdminSettings { token: token.map(|token| Secret(token.into())), ..AdminSettings::default() };
        settings.accepts(&HeaderMap::from_iter([(AUTHORIZATION, authorization.parse().unwrap())]))
    }

    #[test]
    fn only_the_whole_token_is_accepted() {
        assert!(accepts(Some("s3cret"), "Bearer s3cret"));
        assert!(accepts(Some("s3cret\n"), "bearer  s3cret"));
        for wrong in ["Bearer s3cre", "Bearer s3cret1", "Bearer S3CRET", "Basic s3cret", "s3cret", "Bearer ", ""] {
            assert!(!accepts(Some("s3cret"), wrong), "{wrong}");
        }
    }

    #[test]
    fn a_missing_or_empty_token_accepts_nobody() {
        assert!(!accepts(None, "Bearer "));
        assert!(!accepts(Some(""), "Bearer "));
    }
}
