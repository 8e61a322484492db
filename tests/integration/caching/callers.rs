//! A reply that depends on who asks is kept apart, where the origin or the route says so.

use crate::support::*;

#[cfg(target_os = "linux")]
#[tokio::test]
async fn varying_on_forwarded_for_keeps_apart_clients_that_sent_none() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    for (toml, vary) in [("", "x-forwarded-for"), ("cache.vary = ['x-forwarded-for']", "accept")] {
        let origin =
            Origin::answering(move |call| Reply::ok(call.header("x-forwarded-for")).header("vary", vary)).await;
        let node = Node::start(&origin, toml).await;
        for client in ["127.0.0.1", "127.0.0.2", "127.0.0.1", "127.0.0.2"] {
            let socket = tokio::net::TcpSocket::new_v4().unwrap();
            socket.bind(format!("{client}:0").parse().unwrap()).unwrap();
            let (mut socket, mut reply) = (socket.connect(node.address).await.unwrap(), String::new());
            socket.write_all(b"GET / HTTP/1.0\r\nhost: a\r\n\r\n").await.unwrap();
            in_time("the reply", socket.read_to_string(&mut reply)).await.unwrap();
            assert!(reply.ends_with(client), "{toml}: {client} got {reply}");
        }
        assert_eq!(origin.total(), 2, "{toml}");
    }
}

#[tokio::test]
async fn a_reply_that_varies_on_a_credential_is_kept_apart_even_where_users_share() {
    for (credentials, name) in [("shared", "authorization"), ("shared", "cookie"), ("declared", "authorization")] {
        let origin = Origin::answering(move |call| {
            Reply::ok(call.header(name)).header("vary", name).cache_control("public, max-age=60")
        })
        .await;
        let node = Node::start(&origin, &format!("cache.credentials = '{credentials}'")).await;
        for user in ["id=1", "id=2", "id=1", "id=2"] {
            assert_eq!(node.get("/a").header(name, user).await.text(), user, "{credentials} {name}");
        }
        assert_eq!(origin.total(), 2, "{credentials} {name}");
    }
}

#[tokio::test]
async fn spaces_inside_quotes_make_another_variant() {
    let origin = Origin::answering(|call| Reply::ok(call.header("user-agent")).header("vary", "user-agent")).await;
    let node = Node::start(&origin, "").await;
    for agent in ["\"a, b\"", "\"a,b\"", "\"a , b\""] {
        assert_eq!(node.get("/a").header("user-agent", agent).await.text(), agent);
    }
}
