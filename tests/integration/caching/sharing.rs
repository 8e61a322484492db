//! Nobody gets another user's reply.

use super::*;

#[tokio::test]
async fn every_caller_gets_their_own_reply_whatever_the_origin_declares() {
    let origin = Origin::answering(|call| echo(&call, IDENTITIES[row(&call)])).await;
    let redis = Redis::start().await;
    let [a, b] = fleet_of(&origin, redis.url(), "").await;
    for (row, name) in IDENTITIES.into_iter().enumerate() {
        let target = format!("/{row}");
        let ask = |user: usize| [&a, &b][user % 2].get(&target).header(name, format!("user={user}"));
        origin.hold();
        let before = origin.total();
        let crowd = Crowd::of(6, ask);
        origin.reached(before + 6).await;
        origin.release();
        for (user, got) in crowd.replies().await.iter().enumerate() {
            assert_eq!(got.text(), format!("user={user}"), "{name}");
        }
        assert_eq!(a.get(&target).await.text(), "", "{name}: an anonymous caller");
        assert_eq!(ask(6).await.text(), "user=6", "{name}: a seventh user");
        assert_eq!(ask(7).await.text(), "user=7", "{name}: an eighth user, on the other node");
    }
}

#[tokio::test]
async fn a_request_with_credentials_passes_and_leaves_nothing_behind() {
    let origin = Origin::answering(|call| call.versioned().cache_control(SHARED)).await;
    let node = Node::start(&origin, "").await;
    assert_eq!(node.get("/me").await.seen(), ("MISS", "v1"));
    for name in CREDENTIALS {
        for _ in 0..2 {
            let got = node.get("/me").header(name, "id=7").await;
            assert_eq!(got.cache(), "PASS", "{name}");
            assert_eq!(origin.last_call().header(name), "id=7", "{name}");
        }
    }
    assert_eq!(node.get("/me").await.seen(), ("HIT", "v1"));
    for query in
        ["access_token=s", "api_key=s", "apikey=s", "page=2&token=s", "API_KEY=s", "%61pi_key=s", "X-Amz-Signature=s"]
    {
        let target = format!("/me?{query}");
        node.get(&target).await;
        assert_eq!(node.get(&target).await.seen(), ("PASS", "v2"), "{query}");
    }
}

#[tokio::test]
async fn waiters_never_share_a_reply_that_is_meant_for_one() {
    const PERSONAL: &[(u16, Headers)] = &[
        (200, &[("set-cookie", "id=1"), ("cache-control", SHARED)]),
        (404, &[("set-cookie", "id=1")]),
        (503, &[("set-cookie", "id=1")]),
        (500, &[("cache-control", "private")]),
        (503, &[("cache-control", "no-store")]),
        (200, &[("cache-control", "private, max-age=60")]),
        (200, &[("cache-control", "max-age=60"), ("cache-control", "Private")]),
        (200, &[("cache-control", "no-store")]),
        (200, &[("vary", "accept, *"), ("cache-control", SHARED)]),
        (200, &[("content-type", "text/event-stream"), ("cache-control", SHARED)]),
        (401, &[("cache-control", SHARED)]),
        (403, &[("cache-control", SHARED)]),
        (429, &[("cache-control", SHARED)]),
    ];
    let origin = Origin::answering(|call| {
        let (status, headers) = PERSONAL[row(&call)];
        Reply::status(status).headers(headers).body(call.nth.to_string())
    })
    .await;
    let node = Node::start(&origin, "").await;
    for (row, case) in PERSONAL.iter().enumerate() {
        let target = format!("/{row}");
        let mut replies = stampede(&node, &origin, 8, |_| node.get(&target)).await;
        replies.push(node.get(&target).await);
        let mut bodies: Vec<_> = replies.iter().map(Got::text).collect();
        bodies.sort();
        assert_eq!(bodies, ["1", "2", "3", "4", "5", "6", "7", "8", "9"], "{case:?}");
    }
}

#[tokio::test]
async fn a_cookie_set_by_a_304_reaches_no_other_caller() {
    let origin = Origin::answering(|call| match call.nth {
        1 => Reply::ok("page").header("etag", "\"a\""),
        nth => Reply::status(if call.header("if-none-match").is_empty() { 200 } else { 304 })
            .body("page")
            .cache_control(SHARED)
            .header("set-cookie", format!("id={nth}")),
    })
    .await;
    let node = Node::start(&origin, &format!("{BRIEF}cache.stale_while_revalidate = '0s'")).await;
    node.get("/page").await;
    outlive_brief().await;
    let mut replies = stampede(&node, &origin, 4, |_| node.get("/page")).await;
    replies.extend([node.get("/page").await, node.get("/page").await]);
    assert!(replies.iter().all(|got| (got.status, got.text()) == (200, "page")), "{replies:?}");
    let cookies: Vec<_> = replies.iter().map(|got| got.header("set-cookie")).filter(|c| !c.is_empty()).collect();
    assert_eq!(cookies.iter().collect::<std::collections::HashSet<_>>().len(), cookies.len(), "{cookies:?}");
}

#[tokio::test]
async fn an_ignored_cookie_cannot_personalise_what_is_stored() {
    let origin = Origin::answering(|call| echo(&call, "cookie")).await;
    let routes =
        "route = [{ path = '/ignore', ignore_cookies = ['theme_*'] }, { path = '/only', session_cookies = ['sid'] }]";
    let node = Node::start(&origin, routes).await;
    for (target, ignored) in
        [("/default", "_ga=1; _gid=2; _ga_X1=3"), ("/ignore", "theme_a=1; _ga=2"), ("/only", "a=1; b=2")]
    {
        assert_eq!(node.get(target).header("cookie", ignored).await.seen(), ("MISS", ""), "{target}");
        assert_eq!(node.get(target).await.seen(), ("HIT", ""), "{target}");
        let mixed = format!("{ignored}; sid=7");
        assert_eq!(node.get(target).header("cookie", &mixed).await.seen(), ("PASS", mixed.as_str()), "{target}");
        let two_lines = node.get(target).header("cookie", ignored).header("cookie", "sid=7").await;
        assert_eq!(two_lines.cache(), "PASS", "{target}");
    }
}

#[tokio::test]
async fn per_user_keeps_an_entry_for_each_and_no_credential_in_redis() {
    let origin = Origin::answering(|call| Reply::ok(format!("v{}", call.nth))).await;
    let redis = Redis::start().await;
    let [a, b] = fleet_of(&origin, redis.url(), "cache.credentials = 'per_user'\ncache.vary = []").await;
    let users: [Headers; 6] = [
        &[("authorization", "Bearer hush-1")],
        &[("authorization", "Bearer hush-2")],
        &[("cookie", "sid=hush-1")],
        &[("cookie", "sid=hush-2")],
        &[("x-api-key", "hush-1")],
        &[],
    ];
    for (index, user) in users.iter().enumerate() {
        assert_eq!(a.get("/me").headers(user).await.seen(), ("MISS", &*format!("v{}", index + 1)));
    }
    in_redis(&redis, users.len()).await;
    for (index, user) in users.iter().enumerate() {
        for node in [&a, &b] {
            assert_eq!(node.get("/me").headers(user).await.seen(), ("HIT", &*format!("v{}", index + 1)));
        }
    }
    for key in redis.keys("*:e:*").await {
        let stored = redis.run::<bytes::Bytes>(&format!("GET {key}")).await;
        assert!(!key.contains("hush") && !stored.windows(4).any(|bytes| bytes == b"hush"), "{key}");
    }
}

#[tokio::test]
async fn only_the_configuration_shares_a_reply_between_users() {
    // The route's `credentials`, the reply's `Cache-Control`, and whether a second user gets the first one's reply.
    const CASES: &[(&str, &str, bool)] = &[
        ("shared", "max-age=60", true),
        ("shared", "private, max-age=60", false),
        ("declared", "public, max-age=60", true),
        ("declared", "s-maxage=60", true),
        ("declared", "must-revalidate, max-age=60", true),
        ("declared", "max-age=60", false),
        ("declared", "no-transform", false),
        ("pass", SHARED, false),
    ];
    let origin = Origin::answering(|call| call.versioned().cache_control(CASES[row(&call)].1)).await;
    let route =
        |(row, (mode, ..)): (usize, &(&str, _, _))| format!("[[route]]\npath = '/{row}'\ncredentials = '{mode}'\n");
    let node = Node::start(&origin, &CASES.iter().enumerate().map(route).collect::<String>()).await;
    for (row, case) in CASES.iter().enumerate() {
        node.get(&format!("/{row}")).header("authorization", "Bearer one").await;
        assert_eq!(origin.last_call().header("authorization"), "Bearer one", "{case:?}");
        let second = node.get(&format!("/{row}")).header("authorization", "Bearer two").await;
        assert_eq!(second.text() == "v1", case.2, "{case:?}");
    }
}

#[tokio::test]
async fn under_declared_waiters_do_not_get_an_undeclared_reply_to_another_user() {
    let origin = Origin::answering(|call| Reply::ok(call.header("authorization")).cache_control("max-age=60")).await;
    let node = Node::start(&origin, "cache.credentials = 'declared'").await;
    origin.hold();
    let first = node.get("/me").header("authorization", "one").spawn();
    origin.reached(1).await;
    let (second, anonymous) = (node.get("/me").header("authorization", "two").spawn(), node.get("/me").spawn());
    let arrived = async || node.metric("seawall_waiters").await as usize + origin.total() >= 3;
    eventually("all three have arrived", arrived).await;
    origin.release();
    for (request, own) in [(first, "one"), (second, "two"), (anonymous, "")] {
        assert_eq!(request.await.unwrap().text(), own);
    }
}

#[tokio::test]
async fn one_callers_rate_limit_headers_are_not_stored() {
    const LIMITS: Headers = &[("x-ratelimit-remaining", "4"), ("ratelimit", "r=4"), ("x-rate-limit-reset", "9")];
    let origin = Origin::answering(|call| call.versioned().headers(LIMITS).header("x-total-count", "3")).await;
    let node = Node::start(&origin, "").await;
    node.get("/list").await;
    let hit = node.get("/list").await;
    assert_eq!((hit.cache(), &*hit.header("x-total-count")), ("HIT", "3"));
    for (name, _) in LIMITS {
        assert_eq!(hit.header(name), "", "{name}");
    }
}

fn echo(call: &Call, name: &str) -> Reply {
    Reply::ok(call.header(name)).cache_control(SHARED)
}

const SHARED: &str = "public, s-maxage=60";
const IDENTITIES: [&str; 8] = [
    "authorization",
    "cookie",
    "x-api-key",
    "x-tenant",
    "x-user-id",
    "remote-user",
    "x-forwarded-user",
    "x-forwarded-email",
];
const CREDENTIALS: [&str; 12] = [
    "authorization",
    "cookie",
    "x-api-key",
    "apikey",
    "private-token",
    "x-client-secret",
    "x-session-id",
    "x-hub-signature",
    "x-auth-user",
    "cf-access-jwt-assertion",
    "x-forwarded-client-cert",
    "ocp-apim-subscription-key",
];
