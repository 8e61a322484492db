//! Who may use the admin port.

use std::net::SocketAddr;

use crate::support::*;

const GUARDED: [(&str, &str); 9] = [
    ("POST", "/purge?all=true"),
    ("POST", "/warm"),
    ("GET", "/warm"),
    ("POST", "/ids"),
    ("GET", "/inspect?url=http://shop.test/a"),
    ("GET", "/hot"),
    ("GET", "/state"),
    ("POST", "/demo/outage"),
    ("GET", "/"),
];

async fn node_with_a_page(origin: &Origin, toml: &str) -> Node {
    let node = Node::start(origin, toml).await;
    node.get("/a").await;
    node
}

#[tokio::test]
async fn with_a_token_only_health_and_metrics_are_open() {
    let origin = Origin::counting().await;
    let node = node_with_a_page(&origin, "admin.token = 'open-sesame'").await;
    for path in ["/healthz", "/readyz", "/metrics"] {
        assert_eq!(Ask::new(node.admin_address, "GET", path).await.status, 200, "{path}");
    }
    for (method, path) in GUARDED {
        let refusal = node.admin(method, path).await;
        assert_eq!((refusal.status, refusal.header("www-authenticate").starts_with("Bearer")), (401, true), "{path}");
        assert_eq!(node.admin(method, path).header("authorization", "Bearer open-sesam").await.status, 401, "{path}");
    }
    assert_eq!(node.get("/a").await.seen(), ("HIT", "v1"));

    let by_any_name = Ask::new(node.admin_address, "POST", "/purge?all=true");
    assert_eq!(by_any_name.header("authorization", "Bearer open-sesame").await.status, 200);
    assert_eq!(node.get("/a").await.seen(), ("MISS", "v2"));
    assert!(!node.log().contains("open-sesam"));
}

#[tokio::test]
async fn without_a_token_other_sites_rebound_names_and_relayed_requests_are_refused() {
    let origin = Origin::counting().await;
    let node = node_with_a_page(&origin, "").await;
    let other_port = format!("http://{}", SocketAddr::new(node.admin_address.ip(), origin.address.port()));
    for (name, value) in [
        ("origin", "https://other.test"),
        ("origin", "null"),
        ("origin", &other_port),
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("host", "rebound.test:8081"),
        ("host", "localhost.other.test"),
        ("host", "127.0.0.1.other.test"),
        ("x-forwarded-for", "192.0.2.7"),
        ("via", "1.1 relay"),
    ] {
        for (method, path) in GUARDED.into_iter().filter(|(_, path)| *path != "/") {
            assert_eq!(node.admin(method, path).header(name, value).await.status, 403, "{path} {name}: {value}");
        }
    }
    assert_eq!(node.admin("GET", "/").header("host", "rebound.test").await.status, 403);
    assert_eq!(node.get("/a").await.seen(), ("HIT", "v1"));
}

#[tokio::test]
async fn without_a_token_this_machine_and_the_dashboard_are_served() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "").await;
    for host in ["LocalHost:9000", "127.0.0.1", "[::1]:8081"] {
        let own = [("host", host), ("origin", &format!("http://{host}")), ("sec-fetch-site", "same-origin")];
        assert_eq!(node.admin("POST", "/purge?tag=a").headers(&own).await.status, 200, "{host}");
    }
    let page = node.admin("GET", "/").header("sec-fetch-site", "cross-site").await;
    assert_eq!(page.status, 200, "a link to the dashboard works");
    let policy = page.header("content-security-policy");
    assert!(policy.contains("frame-ancestors 'none'") && !policy.contains("unsafe"), "{policy}");
}

#[tokio::test]
async fn a_reload_changes_the_token() {
    let origin = Origin::counting().await;
    let mut node = Node::start(&origin, "admin.token = 'first'").await;
    node.rewrite("admin.token = 'second'");
    node.signal(Signal::SIGHUP);
    let status = async |token| node.admin("GET", "/hot").header("authorization", token).await.status;
    eventually("the new token works", async || status("Bearer second").await == 200).await;
    assert_eq!(status("Bearer first").await, 401);
}

#[tokio::test]
async fn a_get_never_purges_and_an_unknown_call_is_a_404() {
    let origin = Origin::counting().await;
    let node = node_with_a_page(&origin, "").await;
    let refusal = node.admin("GET", "/purge?all=true").await;
    assert_eq!((refusal.status, refusal.header("allow").as_str()), (405, "POST"));
    for (method, path) in [("GET", "/nothing"), ("GET", "/assets/nothing.js"), ("POST", "/demo/outage")] {
        assert_eq!(node.admin(method, path).await.status, 404, "{path}");
    }
    assert_eq!(node.get("/a").await.seen(), ("HIT", "v1"));
}
