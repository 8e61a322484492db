//! Parameter checks.

use crate::support::*;

const ROUTES: &str = "
[[route]]
path = '/shops/{id}'
params.id = { min = 1, max = 999 }
params.lang = { pattern = '[a-z]{2}' }

[[route]]
path = '/search'
params.q = { required = true }
";

#[tokio::test]
async fn a_bad_parameter_gets_400_and_never_reaches_the_origin() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, ROUTES).await;
    let bad = [
        "/shops/0",
        "/shops/-1",
        "/shops/1000",
        "/shops/1%20OR%201",
        "/shops/%ff",
        "/shops/1?lang=english",
        "/shops/1?lang=en&lang=english",
        "/shops/1?%6cang=english",
        "/search?page=2",
    ];
    for target in bad {
        let got = node.get(target).await;
        assert_eq!((got.status, got.cache(), &*got.header("cache-control")), (400, "REFUSED", "no-store"), "{target}");
    }
    assert_eq!(node.ask("PUT", "/shops/0").await.status, 400);
    assert_eq!(node.get("/shops/0").header("authorization", "Bearer a").await.status, 400);
    assert_eq!(origin.total(), 0);
    assert_eq!(node.metric(r#"seawall_guard_refusals_total{guard="params"}"#).await, bad.len() as f64 + 2.0);
}

#[tokio::test]
async fn good_parameters_and_preflights_pass_unchanged() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, ROUTES).await;
    for target in ["/shops/1", "/shops/999?lang=de&other=%00", "/shops/%37", "/shops/007", "/search?q="] {
        assert_eq!(node.get(target).await.status, 200, "{target}");
        assert_eq!(origin.last_call().target, target);
    }
    assert_eq!(node.ask("OPTIONS", "/search").await.status, 200);
}

#[tokio::test]
async fn the_refusal_states_the_rule_and_does_not_echo_the_value() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, ROUTES).await;
    let got = node.get("/shops/%3Cscript%3E").await;
    assert_eq!(got.text(), "The parameter `id` must be a whole number from 1 to 999\n");
}

#[test]
fn a_mistake_in_a_guard_is_reported_with_its_line_and_cause() {
    for (line, cause) in [
        ("params.id = { min = 9, max = 1 }", "above `max`"),
        ("params.id = { pattern = '(' }", "unclosed group"),
        ("params.id = { min = 'one' }", "number"),
        ("rate_limit = { rate = '100' }", "100/s"),
        ("rate_limit = { rate = '1/s', per = 'ip' }", "client"),
        ("degrade = { miss_rate = 40 }", "0.4 for 40%"),
        ("fallback = { status = 99 }", "between 200 and 599"),
        ("fallback = { body = 'a', file = 'b' }", "not both"),
        ("bloom = { param = 'id', source = 's3://ids' }", "redis-set://KEY"),
        ("bloom = { param = 'id', source = 'ids.txt', rebuild = '0s' }", "\"1s\""),
        ("bloom = { source = 'ids.txt' }", "param"),
    ] {
        let toml = format!("origin.url = 'http://127.0.0.1:1'\n[[route]]\npath = '/shops/{{id}}'\n{line}");
        let error = seawall::config::Config::parse(&toml).unwrap_err().to_string();
        assert!(error.contains(":4:") && error.contains(cause), "{line}: {error}");
    }
}
