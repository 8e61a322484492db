//! `[redis]`: the store that a fleet shares.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use url::Url;

use super::{Secret, values};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RedisSettings {
    /// `redis://`, `redis-sentinel://` or `redis-cluster://`; `rediss` for TLS.
    #[serde(deserialize_with = "checked_url")]
    pub url: Secret,
    /// The prefix of every key and channel. Nodes that share it are one fleet.
    #[serde(deserialize_with = "namespace")]
    pub namespace: String,
    /// How long a command may take before the node carries on without Redis.
    #[serde(deserialize_with = "timeout")]
    pub timeout: Duration,
    /// The authorities to trust in place of the system's, as PEM.
    #[serde(deserialize_with = "values::some_path")]
    pub ca: Option<PathBuf>,
    /// With `key`: what to present to a server that asks for a client certificate, as PEM.
    #[serde(deserialize_with = "values::some_path")]
    pub cert: Option<PathBuf>,
    /// The private key of `cert`, as PEM.
    #[serde(deserialize_with = "values::some_path")]
    pub key: Option<PathBuf>,
    /// Look for an entry on a replica first. Leases and the purge log stay on the master.
    pub read_from_replicas: bool,
}

impl Default for RedisSettings {
    fn default() -> Self {
        Self {
            url: Secret::default(),
            namespace: "seawall".into(),
            timeout: Duration::from_millis(300),
            ca: None,
            cert: None,
            key: None,
            read_from_replicas: false,
        }
    }
}

/// What a Redis URL says.
#[derive(Clone, Debug, PartialEq)]
pub struct RedisUrl {
    pub deployment: Deployment,
    /// The server, or else the Sentinels or cluster nodes to ask first. Never empty.
    pub seeds: Vec<RedisAddress>,
    pub tls: bool,
    pub login: RedisLogin,
    pub database: Option<u8>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Deployment {
    Standalone,
    Sentinel { service: String, login: RedisLogin },
    Cluster,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RedisLogin {
    pub user: Option<String>,
    pub password: Option<Secret>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RedisAddress {
    pub host: String,
    pub port: u16,
}

impl RedisUrl {
    /// An error never repeats the URL, which may hold a password.
    pub fn parse(text: &str) -> Result<Self, String> {
        if !text.contains("://") {
            return Err(SCHEMES.into());
        }
        let url = Url::parse(text).map_err(|cause| format!("the Redis URL is malformed ({cause}); {ESCAPING}"))?;
        let kind = ["redis", "valkey"].iter().find_map(|name| url.scheme().strip_prefix(name)).ok_or(SCHEMES)?;
        if url.fragment().is_some() {
            return Err(format!("the Redis URL holds a `#`; {ESCAPING}"));
        }
        let option = |name| url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned());
        let (deployment, default_port, options): (_, _, &[&str]) = match kind.strip_prefix('s').unwrap_or(kind) {
            "" => (Deployment::Standalone, 6379, &[]),
            "-cluster" => (Deployment::Cluster, 6379, &["node"]),
            "-sentinel" => {
                let service = option("sentinelServiceName").filter(|name| !name.is_empty());
                let service = service.ok_or("a Sentinel URL names its master: add ?sentinelServiceName=mymaster")?;
                let login =
                    RedisLogin { user: option("sentinelUsername"), password: option("sentinelPassword").map(Secret) };
                let options = &["node", "sentinelServiceName", "sentinelUsername", "sentinelPassword"];
                (Deployment::Sentinel { service, login }, 26379, options)
            }
            _ => return Err(SCHEMES.into()),
        };
        if url.query_pairs().any(|(key, _)| !options.contains(&&*key)) {
            let known = if options.is_empty() { "none".into() } else { options.join(", ") };
            return Err(format!("the Redis URL has an unknown option after `?`; this scheme takes {known}"));
        }

        let host = url.host_str().filter(|host| !host.is_empty()).ok_or("the Redis URL has no host")?;
        let mut seeds = vec![RedisAddress::new(host, url.port().unwrap_or(default_port))];
        for (_, node) in url.query_pairs().filter(|(key, _)| key == "node") {
            let node = RedisAddress::parse(&node).filter(|node| !node.host.is_empty() && !node.host.contains('?'));
            seeds.push(node.ok_or("each `node` in the Redis URL is a host:port")?);
        }
        let database = match url.path().trim_matches('/') {
            "" | "0" => None,
            _ if deployment == Deployment::Cluster => return Err("a Redis Cluster has only database 0".into()),
            number => Some(number.parse().map_err(|_| {
                format!("the path of a Redis URL is a database number from 0 to 255, such as /1; {ESCAPING}")
            })?),
        };
        let login =
            RedisLogin { user: decoded(url.username())?, password: decoded(url.password().unwrap_or(""))?.map(Secret) };
        if login.user.is_some() && login.password.is_none() {
            return Err("the Redis URL has a user but no password; write user:password@host or :password@host".into());
        }
        Ok(Self { deployment, seeds, tls: kind.starts_with('s'), login, database })
    }
}

impl RedisAddress {
    pub fn new(host: &str, port: u16) -> Self {
        Self { host: host.trim_matches(['[', ']']).into(), port }
    }

    /// Reads `host:port`. Redis writes IPv6 hosts without brackets.
    pub fn parse(text: &str) -> Option<Self> {
        let (host, port) = text.rsplit_once(':')?;
        Some(Self::new(host, port.parse().ok()?))
    }
}

impl fmt::Display for RedisAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

fn decoded(text: &str) -> Result<Option<String>, &'static str> {
    let text = percent_decode_str(text).decode_utf8().map_err(|_| "the Redis user or password is not UTF-8")?;
    Ok((!text.is_empty()).then(|| text.into_owned()))
}

fn checked_url<'de, D: Deserializer<'de>>(from: D) -> Result<Secret, D::Error> {
    let url = Secret::deserialize(from)?;
    RedisUrl::parse(&url.0).map_err(D::Error::custom)?;
    Ok(url)
}

/// Braces would move a key to another cluster slot, and `*` or `[` would not stay text in an ACL pattern.
fn namespace<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let name = String::deserialize(from)?;
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte));
    if plain && (1..=128).contains(&name.len()) {
        return Ok(name);
    }
    Err(D::Error::custom("a namespace is 1 to 128 letters, digits, `-`, `_`, `.` or `:`"))
}

fn timeout<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    let timeout = values::duration(from)?;
    if (Duration::from_millis(10)..=Duration::from_secs(10)).contains(&timeout) {
        return Ok(timeout);
    }
    Err(D::Error::custom("the Redis timeout is between \"10ms\" and \"10s\""))
}

const SCHEMES: &str = "a Redis URL starts with redis://, redis-sentinel:// or redis-cluster:// (rediss for TLS)";
const ESCAPING: &str = "in a password, write / ? # % as %2F %3F %23 %25";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_its_login_host_and_database() {
        let url = RedisUrl::parse("REDISS://app:p%2Fw@d@[::1]/3").unwrap();
        assert_eq!(url.seeds, [RedisAddress::new("::1", 6379)]);
        assert_eq!(url.login, RedisLogin { user: Some("app".into()), password: Some(Secret("p/w@d".into())) });
        assert_eq!((url.tls, url.database, url.deployment), (true, Some(3), Deployment::Standalone));
    }

    #[test]
    fn sentinel_and_cluster_urls_list_more_nodes() {
        let url = RedisUrl::parse("redis-sentinel://a?sentinelServiceName=main&node=b:1&sentinelPassword=s").unwrap();
        assert_eq!(url.seeds, [RedisAddress::new("a", 26379), RedisAddress::new("b", 1)]);
        let login = RedisLogin { user: None, password: Some(Secret("s".into())) };
        assert_eq!((url.tls, url.deployment), (false, Deployment::Sentinel { service: "main".into(), login }));
        let url = RedisUrl::parse("valkeys-cluster://a?node=b:2").unwrap();
        assert_eq!((url.tls, url.seeds.len(), url.deployment), (true, 2, Deployment::Cluster));
    }

    #[test]
    fn a_bad_url_is_explained_without_its_password() {
        for (url, cause) in [
            ("localhost:6379", "starts with redis://"),
            ("http://:hunter2@a", "starts with redis://"),
            ("redis+unix://:hunter2@a", "starts with redis://"),
            ("redis://:hunter2/x@a", "%2F"),
            ("redis://u:1#hunter2@a", "%23"),
            ("redis://hunter2@a", "no password"),
            ("redis://a?password=hunter2", "unknown option"),
            ("redis://:hunter2@a/cache", "database number"),
            ("redis-cluster://:hunter2@a/1", "only database 0"),
            ("redis-cluster://:hunter2@a?node=b", "host:port"),
            ("redis-cluster://:hunter2@a?node=:1", "host:port"),
            ("redis-cluster://:hunter2@a?node=b:1?node=c:2", "host:port"),
            ("redis-sentinel://:hunter2@a", "sentinelServiceName"),
            ("redis:///0", "no host"),
        ] {
            let error = RedisUrl::parse(url).unwrap_err();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{url}: {error}");
        }
    }

    #[test]
    fn a_namespace_cannot_change_a_keys_slot() {
        let read = |name: &str| toml::from_str::<RedisSettings>(&format!("namespace = {name:?}"));
        assert_eq!(read("shop:eu-1").unwrap().namespace, "shop:eu-1");
        for name in ["", "{a}", "a b", "a*"] {
            assert!(read(name).unwrap_err().message().contains("a namespace is"), "{name}");
        }
    }
}
