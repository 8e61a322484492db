//! Redis behind TLS and ACLs.

use std::path::PathBuf;

use seawall::config::RedisSettings;

use super::common::*;
use super::connection::{count, settings, up};
use crate::support::*;

#[tokio::test]
async fn a_fleet_works_over_tls_with_a_private_authority() {
    let (origin, redis) = (Origin::counting().await, TlsRedis::with("tls-auth-clients no").await);
    let [a, b] = Node::fleet(&origin, redis.url(), &format!("{PATIENT}redis.ca = {:?}", redis.path("ca.pem"))).await;
    assert_one_fleet(&origin, &a, &b, "/a").await;
}

#[tokio::test]
async fn a_client_certificate_is_presented_where_redis_asks_for_one() {
    let (origin, redis) = (Origin::counting().await, TlsRedis::with("tls-auth-clients yes").await);
    let [a, b] = Node::fleet(&origin, redis.url(), &with_certificate(|name| redis.path(name))).await;
    assert_one_fleet(&origin, &a, &b, "/a").await;
}

/// The Sentinel names an address, and the certificates hold only the URL's name.
#[tokio::test]
async fn a_fleet_works_over_tls_with_a_sentinel_and_its_master() {
    let (origin, master) = (Origin::counting().await, TlsRedis::with("").await);
    let sentinel = master.sentinel().await;
    let url = format!("rediss-sentinel://localhost:{}?sentinelServiceName=main", sentinel.port.number);
    let [a, b] = Node::fleet(&origin, url, &with_certificate(|name| master.path(name))).await;
    assert_one_fleet(&origin, &a, &b, "/a").await;
    assert!(epoch(&master.redis).await.is_some());
}

#[tokio::test]
async fn a_cluster_is_reached_and_its_redirections_followed_over_tls() {
    let (origin, tls) = (Origin::counting().await, TlsCluster::start().await);
    let url = format!("rediss-cluster://localhost:{}", tls.ports[0].number);
    let [a, b] = Node::fleet(&origin, &url, &with_certificate(|name| tls.path(name))).await;
    assert_one_fleet(&origin, &a, &b, "/a").await;

    let [ca, cert, key] = TLS_FILES.map(|name| Some(tls.path(name)));
    let connection = up(RedisSettings { ca, cert, key, ..settings(url) }).await;
    let (slot, cluster) = (slot_of("n"), &tls.cluster);
    let (from, to) = (first_owner(slot), (first_owner(slot) + 1) % 3);
    cluster.begin_move(slot, from, to).await;
    eventually("ASK is followed", async || count(&connection, "n").await.is_ok()).await;
    cluster.finish_move(slot, from, to).await;
    assert_eq!((count(&connection, "n").await.unwrap(), cluster.servers[to].run::<i64>("GET n").await), (2, 2));
}

#[tokio::test]
async fn a_server_that_the_authority_does_not_vouch_for_is_not_used() {
    let origin = Origin::counting().await;
    let (redis, other) = tokio::join!(TlsRedis::with("tls-auth-clients no"), TlsRedis::with(""));
    let wrong_name = redis.url().replace("localhost", "127.0.0.1");
    for (url, authority) in [(redis.url(), &other), (wrong_name, &redis)] {
        let node = Node::joined(&origin, url, &format!("redis.ca = {:?}", authority.path("ca.pem"))).await;
        node.logged("InvalidCertificate").await;
        assert_eq!(node.get("/a").await.status, 200);
    }
    assert!(redis.redis.keys("*").await.is_empty());
}

#[tokio::test]
async fn the_documented_acl_is_enough_with_or_without_info() {
    for less in ["", " -info"] {
        let (origin, redis) = (Origin::counting().await, Redis::start().await);
        redis.command(&format!("{}{less}", documented_acl())).await;
        let url = redis.url().replace("//", "//seawall:PASSWORD@") + "/2";
        let [a, mut b] = Node::fleet(&origin, url, PATIENT).await;
        assert_one_fleet(&origin, &a, &b, "/a").await;
        exercise_leases(&origin, &a, &b).await;
        assert_eq!(a.purge(&serde_json::json!({ "urls": ["/a"] })).await.status, 200);
        b.restart().await;
        whole(&[&a, &b]).await;

        let refused = format!("{:?}", redis.run::<fred::types::Value>("ACL LOG").await);
        let refused: Vec<_> = refused.split("\"object\"").skip(1).filter_map(|rest| rest.split('"').nth(1)).collect();
        assert!(refused.iter().all(|command| !less.is_empty() && *command == "info"), "refused: {refused:?}");
        assert_eq!(refused.is_empty(), less.is_empty());
        assert!(redis.info("db2").await.starts_with("keys=") && redis.info("db0").await.is_empty());
    }
}

#[test]
fn the_documented_acl_has_every_command_of_every_script() {
    let (acl, call) = (documented_acl() + " ", regex::Regex::new(r"redis\.p?call\('(\w+)'").unwrap());
    let folders = ["src/redis", "src/redis/lua"].map(|folder| format!("{}/{folder}", env!("CARGO_MANIFEST_DIR")));
    let files = folders.iter().flat_map(|folder| std::fs::read_dir(folder).unwrap()).map(|file| file.unwrap().path());
    let scripts = files.filter(|file| file.extension().is_some_and(|extension| extension == "lua"));
    let source: String = scripts.map(|script| std::fs::read_to_string(script).unwrap()).collect();
    assert!(call.is_match(&source));
    for command in call.captures_iter(&source).map(|found| found[1].to_lowercase()) {
        assert!(acl.contains(&format!("+{command} ")), "docs/redis.md lacks +{command}");
    }
}

#[tokio::test]
async fn the_documented_acl_is_enough_for_a_cluster() {
    let (origin, cluster) = (Origin::counting().await, Cluster::start().await);
    for server in &cluster.servers {
        server.command(&format!("{} +cluster|slots +asking +readonly", documented_acl())).await;
    }
    let url = cluster.url().replace("//", "//seawall:PASSWORD@");
    let [a, b] = Node::fleet(&origin, url, &format!("{PATIENT}redis.read_from_replicas = true")).await;
    assert_one_fleet(&origin, &a, &b, "/a").await;
    for server in &cluster.servers {
        assert_eq!(server.run::<fred::types::Value>("ACL LOG").await.array_len().unwrap_or(0), 0);
    }
}

#[tokio::test]
async fn sentinels_and_their_master_each_have_a_password() {
    let (origin, redis) = (Origin::counting().await, Sentinels::start().await);
    redis.servers[0].command(&documented_acl()).await;
    for sentinel in &redis.sentinels {
        sentinel.command("ACL SETUSER watcher on >s/cret +ping +sentinel").await;
    }
    let url = redis.url().replace("//", "//seawall:PASSWORD@") + "&sentinelUsername=watcher&sentinelPassword=s%2Fcret";
    let [a, b] = Node::fleet(&origin, url, PATIENT).await;
    assert_one_fleet(&origin, &a, &b, "/a").await;
    assert!(redis.sentinels[0].run::<String>("CLIENT LIST").await.contains("user=watcher"));
}

#[tokio::test]
async fn a_service_without_config_info_or_client_commands_works() {
    let hidden = ["CONFIG", "INFO", "CLIENT", "ROLE", "SCRIPT"].map(|name| format!("rename-command {name} \"\"\n"));
    let (origin, redis) = (Origin::counting().await, Redis::with(&hidden.concat()).await);
    let [a, b] = Node::fleet(&origin, redis.url(), PATIENT).await;
    assert_one_fleet(&origin, &a, &b, "/a").await;
}

#[tokio::test]
async fn a_refused_login_is_explained_without_its_password() {
    let origin = Origin::counting().await;
    for (config, cause) in [("requirepass right", "WRONGPASS"), ("rename-command AUTH \"\"", "unknown command")] {
        let redis = Redis::with(config).await;
        let node = Node::joined(&origin, redis.url().replace("//", "//:hunter2@"), "log.level = 'debug'").await;
        node.logged(cause).await;
        assert_eq!(node.get("/a").await.status, 200);
        let pages = [node.admin("GET", "/metrics").await, node.purge(&nothing()).await];
        assert!(!node.log().contains("hunter2") && pages.iter().all(|page| !page.text().contains("hunter2")));
    }
}

/// A fetch that is slow enough for its lease to be renewed, while another node waits for it.
async fn exercise_leases(origin: &Origin, a: &Node, b: &Node) {
    origin.hold();
    let crowd = Crowd::of(2, |i| [a, b][i].get("/slow"));
    sleep_ms(1500).await;
    origin.release();
    assert!(crowd.replies().await.iter().all(|got| got.text() == "v1"));
}

fn with_certificate(path: impl Fn(&str) -> PathBuf) -> String {
    let [ca, cert, key] = TLS_FILES.map(path);
    format!("{PATIENT}redis.ca = {ca:?}\nredis.cert = {cert:?}\nredis.key = {key:?}")
}

fn documented_acl() -> String {
    let page = include_str!("../../../docs/redis.md");
    let rule = &page[page.find("ACL SETUSER").unwrap()..];
    rule[..rule.find("```").unwrap()].split_whitespace().collect::<Vec<_>>().join(" ")
}

const TLS_FILES: [&str; 3] = ["ca.pem", "client.pem", "client.key"];
