//! `X-Forwarded-For`: nothing that a client writes there changes who it is taken for.

use std::net::IpAddr;

use seawall::server::client_address;

use crate::input::{headers, texts, with};

pub fn check(input: &[u8]) {
    let [balancer, client]: [IpAddr; 2] = [[10, 0, 0, 1].into(), [192, 0, 2, 1].into()];
    let (sent, trusted) = (headers(input), ["10.0.0.0/8".parse().unwrap()]);
    assert_eq!(client_address(client, &sent, &trusted), client);
    assert_eq!(client_address(balancer, &with(&sent, "x-forwarded-for", "192.0.2.1, 10.0.0.2"), &trusted), client);
    let found = client_address(balancer, &sent, &trusted);
    assert_eq!(found, found.to_canonical());
}

pub fn seeds() -> Vec<Vec<u8>> {
    texts(&["x-forwarded-for: 192.0.2.7, 10.1.1.1:80\nx-forwarded-for: [::ffff:10.0.0.9]:1", "x-forwarded-for: ::1, ?"])
}
