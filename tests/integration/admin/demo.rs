//! `seawall demo`. Its dashboard and buttons are tested in a browser.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};

use super::output_of;
use crate::support::*;

#[tokio::test]
async fn the_demo_turns_a_stampede_into_one_origin_call() {
    let output =
        output_of(seawall().args(["demo", "--once", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"])).await;
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{text}{}", String::from_utf8_lossy(&output.stderr));
    let row = |name| -> Vec<_> {
        text.lines().find_map(|line| line.trim().strip_prefix(name)).unwrap().split_whitespace().collect()
    };
    assert_eq!([row("requests"), row("origin calls")], [["1,000", "1,000"], ["1,000", "1"]], "{text}");
    assert_eq!(row("errors")[1], "0", "{text}");
}

#[tokio::test]
async fn the_shop_runs_alone() {
    let mut command = tokio::process::Command::from(seawall());
    let mut shop = command.args(["demo", "--shop-only"]).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(shop.stdout.take().unwrap()).lines();
    let line = in_time("the shop's address", lines.next_line()).await.unwrap().unwrap();
    let address = line.split('/').nth(2).unwrap().parse().unwrap();

    assert_eq!(Ask::new(address, "GET", "/shops/7").await.json()["version"], 1);
    Ask::new(address, "PUT", "/shops/7").await;
    assert_eq!(Ask::new(address, "GET", "/shops/7").await.json()["version"], 2);
    assert_eq!(Ask::new(address, "GET", "/shops/10001").await.status, 404);
    assert_eq!(Ask::new(address, "GET", "/shop-ids").await.json().as_array().unwrap().len(), 10_000);
}
