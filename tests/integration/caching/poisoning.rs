//! One caller's odd request, or a reply that was meant for one, does not decide what the next caller gets.

use super::*;

#[tokio::test]
async fn an_odd_spelling_of_a_header_does_not_stand_for_the_usual_one() {
    let origin = Origin::answering(|call| Reply::ok(call.header("accept-language") + &call.header("x-view"))).await;
    let node = Node::start(&origin, "").await;
    let spellings = [("accept-language", "d e", "de"), ("accept-language", "DE", "de"), ("x-view", "a ,b", "a,b")];
    for (row, (name, odd, usual)) in spellings.into_iter().enumerate() {
        node.get(&format!("/{row}")).header(name, odd).await;
        assert_eq!(node.get(&format!("/{row}")).header(name, usual).await.text(), usual);
    }
}

#[tokio::test]
async fn a_reply_that_varies_on_forwarded_is_kept_for_its_address() {
    let origin = Origin::answering(|call| {
        let vary = if call.path() == "/declared" { "Forwarded" } else { "Accept" };
        Reply::ok(call.header("forwarded")).header("vary", vary)
    })
    .await;
    let node = Node::start(&origin, "route = [{ path = '/routed', vary = ['Forwarded'] }]").await;
    for target in ["/declared", "/routed"] {
        for (caller, cache) in [("for=192.0.2.1", "MISS"), ("for=192.0.2.2", "MISS"), ("for=192.0.2.1", "HIT")] {
            assert_eq!(node.get(target).header("forwarded", caller).await.seen(), (cache, caller), "{target}");
        }
    }
}

#[tokio::test]
async fn a_session_in_a_header_of_any_name_is_not_shared() {
    const NAMES: [&str; 6] =
        ["cart-token", "access-token", "mcp-session-id", "x-wp-nonce", "x-csrftoken", "x-next-page-token"];
    let origin = Origin::answering(|call| call.versioned().header(NAMES[row(&call)], call.nth.to_string())).await;
    let node = Node::start(&origin, "").await;
    for (row, name) in NAMES.into_iter().enumerate() {
        node.get(&format!("/{row}")).await;
        let expected = if name.contains("page") { "1" } else { "2" };
        assert_eq!(node.get(&format!("/{row}")).await.header(name), expected, "{name}");
    }
}

#[tokio::test]
async fn a_badly_written_ban_is_still_a_ban() {
    const BANS: [Headers; 9] = [
        &[("cache-control", "no-cache no-store")],
        &[("cache-control", "private max-age=60")],
        &[("cache-control", "\"no-store\"")],
        &[("cache-control", "no-store"), ("cdn-cache-control", "stale-if-error=60")],
        &[("cache-control", "max-age=0"), ("cdn-cache-control", "public")],
        &[("cdn-cache-control", "No-Store")],
        &[("cdn-cache-control", "private, max-age=\"60\"")],
        &[("cdn-cache-control", "private=(\"x-user\"), max-age=60")],
        &[("vary", "Accept-Encoding User-Agent")],
    ];
    let origin = Origin::answering(|call| call.versioned().headers(BANS[row(&call)])).await;
    let node = Node::start(&origin, "").await;
    for (row, ban) in BANS.into_iter().enumerate() {
        node.get(&format!("/{row}")).await;
        assert_eq!(node.get(&format!("/{row}")).await.text(), "v2", "{ban:?}");
    }
}

#[tokio::test]
async fn an_error_that_one_caller_caused_does_not_get_the_pages_lifetime() {
    let origin = Origin::answering(|call| Reply::status(row(&call) as u16).cache_control("max-age=86400")).await;
    let node = Node::start(&origin, "").await;
    for target in ["/400", "/500"] {
        node.get(target).header("baggage", "=;=").await;
        let next = node.get(target).await;
        assert!(next.cache() == "MISS" || ttl(&next) <= 10, "{next:?}");
    }
}

#[tokio::test]
async fn a_header_split_over_lines_reaches_the_origin_as_the_key_has_it() {
    let origin = Origin::answering(|call| Reply::ok(call.headers["accept"].as_bytes().to_vec())).await;
    let node = Node::start(&origin, "").await;
    node.get("/a").headers(&[("accept", "text/plain"), ("accept", "*/*")]).await;
    assert_eq!(node.get("/a").header("accept", "text/plain, */*").await.seen(), ("HIT", "text/plain, */*"));
}
