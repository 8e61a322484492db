//! The commands that drive a running node, and the command line itself.

use serde_json::json;

use super::{Ran, run, run_with};
use crate::support::*;

async fn drive(node: &Node, arguments: &[&str]) -> Ran {
    run_with(&[arguments, &["--admin", &node.admin_address.to_string()]].concat()).await
}

#[tokio::test]
async fn one_flag_is_enough_and_the_start_line_says_what_is_cached() {
    let origin = Origin::counting().await;
    let node = Setup::new("").arg("--origin").arg(&origin.url()).start().await;
    assert_eq!(node.get("/a").await.seen(), ("MISS", "v1"));
    assert_eq!(node.get("/a").await.seen(), ("HIT", "v1"));
    node.logged(&format!("from {} for as long as the origin says, or else 1m", origin.url())).await;
}

#[tokio::test]
async fn a_port_in_use_is_named_with_its_setting() {
    let origin = Origin::counting().await;
    let taken = origin.address.to_string();
    for (listen, admin, key) in [(&*taken, "127.0.0.1:0", "server.listen"), ("127.0.0.1:0", &*taken, "admin.listen")] {
        let ran = run_with(&["--origin", &origin.url(), "--listen", listen, "--admin", admin]).await;
        assert_eq!(ran.code, Some(1));
        assert!(ran.err.contains(key) && ran.err.contains("in use"), "{ran:?}");
    }
}

#[tokio::test]
async fn help_version_and_completions_are_offered() {
    assert!(run_with(&["--help"]).await.out.contains("seawall --origin http://localhost:3000"));
    assert_eq!(run_with(&["--version"]).await.out, format!("seawall {}\n", env!("CARGO_PKG_VERSION")));
    for shell in ["bash", "zsh", "fish"] {
        assert!(run_with(&["completions", shell]).await.out.contains("sitemap"), "{shell}");
    }
}

#[tokio::test]
async fn a_wrong_command_line_does_nothing() {
    let origin = Origin::counting().await;
    let admin = origin.address.to_string();
    for arguments in [
        &["purge", "--admin", &admin][..],
        &["purge", "--soft", "--admin", &admin],
        &["--redis", "redis://cache.test", "purge", "--all", "--admin", &admin],
    ] {
        assert_eq!(run_with(arguments).await.code, Some(2), "{arguments:?}");
    }
    assert_eq!(origin.total(), 0);
}

#[tokio::test]
async fn purge_removes_what_it_names() {
    let origin = Origin::answering(|call| call.versioned().header("surrogate-key", &call.path()[1..])).await;
    let node = Node::start(&origin, "").await;
    let paths = ["/url", "/tagged", "/below/a", "/kept"];
    for path in paths {
        node.get(path).await;
    }

    let ran = drive(&node, &["purge", "http://shop.test/url", "--tag", "tagged", "--prefix", "/below"]).await;
    assert_eq!((ran.code, &*ran.out), (Some(0), "purged on 1 of 1 nodes\n"), "{ran:?}");
    for (path, body) in paths.into_iter().zip(["v2", "v2", "v2", "v1"]) {
        assert_eq!(node.get(path).await.text(), body, "{path}");
    }

    assert_eq!(drive(&node, &["purge", "--all", "--soft", "--json"]).await.json()["complete"], true);
    assert_eq!(node.get("/kept").await.seen(), ("STALE", "v1"));
}

#[tokio::test]
async fn a_purge_that_cannot_reach_the_fleet_exits_with_3() {
    let (origin, mut redis) = (Origin::counting().await, Redis::start().await);
    let [node] = Node::fleet(&origin, redis.url(), "").await;
    redis.kill();
    let ran = drive(&node, &["purge", "/a"]).await;
    assert!(ran.code == Some(3) && ran.out.contains("Redis"), "{ran:?}");
}

#[tokio::test]
async fn a_command_takes_the_address_and_token_from_the_file_or_the_environment() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "admin.token = 'a-long-enough-secret'").await;
    let refused = drive(&node, &["purge", "--all"]).await;
    assert!(refused.code == Some(1) && refused.err.contains("SEAWALL_TOKEN"), "{refused:?}");

    let mut command = seawall();
    command.args(["purge", "--all"]).env("SEAWALL_TOKEN", "a-long-enough-secret\n");
    command.env("SEAWALL_ADMIN", format!("http://{}", node.admin_address));
    assert_eq!(run(command).await.code, Some(0));

    let file = node.path("client.toml");
    let admin = format!("[admin]\nlisten = '{}'\ntoken = 'a-long-enough-secret'", node.admin_address);
    std::fs::write(&file, format!("redis.url = '${{NOT_SET_HERE}}'\n{admin}")).unwrap();
    assert_eq!(run_with(&["--config", file.to_str().unwrap(), "purge", "--all"]).await.code, Some(0));
}

#[tokio::test]
async fn a_command_sent_to_the_wrong_port_fails_and_says_so() {
    let origin = Origin::answering(|_| Reply::ok(r#"{"complete":true,"applied":1,"nodes":1}"#)).await;
    let mut node = Node::start(&origin, "").await;
    let ran = run_with(&["purge", "--all", "--admin", &node.address.to_string()]).await;
    assert!(ran.code == Some(1) && ran.err.contains("public port"), "{ran:?}");

    assert_eq!(drive(&node, &["health"]).await.code, Some(0));
    assert_eq!(drive(&node, &["health", "--ready", "--json"]).await.json(), json!({ "ready": true }));
    node.kill();
    let closed = Port::reserve();
    let ran = run_with(&["health", "--admin", &format!("127.0.0.1:{}", closed.number)]).await;
    assert!(ran.code == Some(1) && ran.err.contains("is a node running"), "{ran:?}");
}

#[tokio::test]
async fn warm_fills_the_variant_it_is_given_and_reports_failures() {
    let origin =
        Origin::answering(|call| if call.path() == "/bad" { Reply::status(500) } else { call.versioned() }).await;
    let list = "\u{feff}http://shop.test/b\r\n\r\nhttp://shop.test/c\r\n";
    let node = Setup::new("").origin(&origin).file("urls.txt", list).start().await;

    let file = node.path("urls.txt");
    let ran =
        drive(&node, &["warm", "http://shop.test/a", "--file", file.to_str().unwrap(), "-H", "Accept: a/b"]).await;
    assert_eq!((ran.code, &*ran.out), (Some(0), "warmed 3 of 3\n"), "{ran:?}");
    for path in ["/a", "/b", "/c"] {
        assert_eq!(node.get(path).header("accept", "a/b").await.seen(), ("HIT", "v1"), "{path}");
    }

    let ran = drive(&node, &["warm", "http://shop.test/bad", "http://shop.test/d", "--json"]).await;
    assert_eq!((ran.code, &ran.json()["failed"], &ran.json()["total"]), (Some(1), &json!(1), &json!(2)));
}

#[tokio::test]
async fn inspect_shows_what_is_stored_or_the_setting_that_would_store_it() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "[[route]]\npath = '/shops/{id}'\ntags = 'shop-{id}'").await;
    node.get("/shops/1").header("accept", "*/*").await;

    let stored = drive(&node, &["inspect", "http://shop.test/shops/1"]).await.out;
    for fact in ["fresh: ", "/shops/{id}", "200 in memory", "tags: shop-1"] {
        assert!(stored.contains(fact), "{fact} in {stored}");
    }
    let passed = drive(&node, &["inspect", "http://shop.test/shops/1", "-H", "Cookie: theme=dark"]).await.out;
    assert!(passed.starts_with("pass: ") && passed.contains("ignore_cookies") && passed.contains("theme"), "{passed}");
    assert_eq!(drive(&node, &["inspect", "http://shop.test/new", "--json"]).await.json()["verdict"], "absent");
    assert_eq!(origin.total(), 1);
}
