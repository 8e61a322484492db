//! A Redis URL: it names a server, gets TLS if it asks for it, and its password shows nowhere.

use seawall::config::{Deployment, RedisUrl};

use crate::input::texts;

pub fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    match RedisUrl::parse(text) {
        Err(error) => assert!(!error.is_empty() && !error.contains(PASSWORD), "{error}"),
        Ok(url) => {
            assert!(!url.seeds.is_empty() && url.seeds.iter().all(|seed| !seed.host.is_empty()), "{url:?}");
            assert!(url.tls || !text.starts_with("rediss") && !text.starts_with("valkeys"));
            assert!(url.deployment != Deployment::Cluster || url.database.is_none());
            assert!(!format!("{:?}", url.login.password).contains(PASSWORD));
        }
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    texts(&[
        "rediss://app:hunter2%2F@[::1]:7/3",
        "valkey-cluster://:hunter2@a.test?node=b.test:1&node=[::1]:2",
        "redis-sentinel://a.test/1?sentinelServiceName=main&sentinelUsername=u&sentinelPassword=hunter2",
    ])
}

const PASSWORD: &str = "hunter2";
