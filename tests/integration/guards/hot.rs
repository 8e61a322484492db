//! Hot-key detection.

use crate::support::*;

#[tokio::test]
async fn a_hot_key_is_listed_counted_and_logged_without_its_secrets_until_it_cools() {
    let origin = Origin::counting().await;
    // One sampled read stands for 32, which must not make `/cold` hot.
    let node = Node::start(&origin, "hot.threshold = 40\ncache.credentials = 'shared'").await;
    node.get("/cold").await;
    eventually("the key is hot", async || {
        Crowd::of(50, |_| node.get("/sale?code=hunter2&token=hunter3")).replies().await;
        node.metric("seawall_hot_keys").await == 1.0
    })
    .await;
    let listed = node.admin("GET", "/hot").await;
    assert!(listed.text().contains("shop.test/sale?code=hunter2&token=*"), "{}", listed.text());

    node.logged("hot key").await;
    let event = node.events("hot key").remove(0);
    assert_eq!(event["url"], "shop.test/sale?code=*&token=*");
    assert!(event["rate"].as_u64().unwrap() >= 40 && !node.log().contains("hunter"));

    node.until("seawall_hot_keys", 0).await;
    eventually("the key has left the list", async || !node.admin("GET", "/hot").await.text().contains("/sale")).await;
}
