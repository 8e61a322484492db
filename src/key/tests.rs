//! Two requests share a key only where the rules allow it.

use http::{HeaderMap, HeaderName};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::config::Credentials;
use crate::route::Route;
use crate::route::tests::route_with;

fn survey<T>(route: &Route, url: &str, lines: &[(&str, &str)], read: impl Fn(&Survey, &Url) -> T) -> T {
    let lines = lines.iter().map(|(name, value)| (name.parse::<HeaderName>().unwrap(), value.parse().unwrap()));
    let headers = HeaderMap::from_iter(lines);
    let url = Url::parse(url).unwrap();
    read(&Survey::new(Caller { headers: &headers, sharing: &route.sharing, address: None, tls: false }, &url), &url)
}

fn key(route: &Route, url: &str, lines: &[(&str, &str)]) -> Key {
    survey(route, url, lines, |survey, url| survey.key(url))
}

#[test]
fn keys_in_redis_keep_their_form() {
    let key = key(&route_with(|_| ()), "http://shop.test/shops/1?x=1", &[("accept", "*/*")]);
    assert_eq!(key.to_string(), "6895bea58d7024445e4da909fe95cd68");
}

#[test]
fn repeated_lines_are_joined_and_header_order_is_ignored() {
    let route = route_with(|_| ());
    assert_eq!(
        key(&route, "/", &[("x-a", "1"), ("x-b", "3"), ("x-a", "2")]),
        key(&route, "/", &[("x-b", "3"), ("x-a", "1, 2")])
    );
    assert_ne!(key(&route, "/", &[("x-a", "")]), key(&route, "/", &[]));
}

#[test]
fn no_setting_ignores_a_header_that_steers_the_origin() {
    let route = route_with(|cache| (cache.vary, cache.ignore_headers) = (Some(vec![]), vec!["*".into()]));
    for name in ["x-forwarded-host", "x_forwarded_host", "x-original-url", "x-http-method-override", "range"] {
        assert_ne!(key(&route, "/", &[(name, "0-1")]), key(&route, "/", &[]), "{name}");
    }
    assert!(survey(&route, "/", &[("x-api-key", "1")], |survey, _| survey.credential.is_some()));
}

#[test]
fn forwarded_selects_by_all_but_the_address() {
    let route = route_with(|_| ());
    let forwarded = |value| key(&route, "/", &[("forwarded", value)]);
    assert_eq!(forwarded("for=192.0.2.1;proto=https"), forwarded("for=\"[2001:db8::1]:7\";proto=https"));
    assert_ne!(forwarded("for=192.0.2.1;host=a"), forwarded("for=192.0.2.1;host=b"));
    assert_ne!(forwarded("host=\"a;for=1.ca;b\""), forwarded("host=\"a;for=2.ca;b\""));
}

#[test]
fn credentials_are_found_and_named() {
    let route = route_with(|cache| cache.ignore_cookies = vec!["theme*".into()]);
    let found = |url, lines| survey(&route, url, lines, |survey, _| survey.credential.clone());
    assert_eq!(found("/", &[("cookie", "_ga=1; theme_x=dark; _ga_AB=2")]), None);
    assert_eq!(found("/", &[("cookie", "_ga=1"), ("cookie", "sid=2")]), Some(Credential::Cookie("sid".into())));
    for nameless in &[[("cookie", "bare-secret")], [("cookie", "c2VjcmV0MTI=")], [("cookie", "c2VjcmV0MQ==")]] {
        assert_eq!(found("/", nameless), Some(Credential::Cookie(String::new())));
    }
    assert_eq!(found("/?a=1&API%5FKEY=2", &[]), Some(Credential::Query("api_key")));
    assert_eq!(found("/?page_token=2", &[("postman-token", "1")]), None);
}

const SELECTING: [&str; 6] = ["accept", "x-tenant", "origin", "x-forwarded-host", "authorization", "x-api-key"];
const NEUTRAL: [&str; 5] = ["user-agent", "referer", "traceparent", "x-forwarded-for", "if-none-match"];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn keys_are_equal_exactly_when_all_that_selects_is_equal(
        urls in prop::array::uniform2("http://[ab]/x(/|%2F)(\\?k=[12])?"),
        shared in prop::array::uniform6(prop::option::of("[a:,]{0,2}")),
        change in prop::option::of((0..6usize, prop::option::of("[a:,]{0,2}"))),
        same_url: bool,
        noise in prop::array::uniform2(prop::array::uniform5("[a-z]{1,3}")),
    ) {
        let route = route_with(|cache| cache.credentials = Credentials::PerUser);
        let mut other = shared.clone();
        if let Some((index, value)) = change {
            other[index] = value;
        }
        let key = |url: &str, selecting: &[Option<String>; 6], noise: &[String; 5]| {
            let selecting = SELECTING.into_iter().zip(selecting).filter_map(|(name, value)| Some((name, value.as_deref()?)));
            key(&route, url, &NEUTRAL.into_iter().zip(noise.iter().map(|value| &**value)).chain(selecting).collect::<Vec<_>>())
        };
        let other_url = &urls[usize::from(!same_url)];
        let same = key(&urls[0], &shared, &noise[0]) == key(other_url, &other, &noise[1]);
        prop_assert_eq!(same, shared == other && urls[0] == *other_url);
    }
}
