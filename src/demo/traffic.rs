//! The demo's everyday visitors: mostly cacheable reads, and some that give the dashboard something to explain.

use std::net::SocketAddr;
use std::time::Duration;

use http::header::COOKIE;
use http::{Request, request};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::client::Client;

/// Ids above this are left cold, for stampedes.
pub const VISITED_SHOPS: usize = 400;

/// The visitors leave when the set is dropped.
pub fn start(proxy: SocketAddr) -> JoinSet<()> {
    (0..VISITORS).map(|_| browse(Client::new(proxy), Instant::now())).collect()
}

async fn browse(mut client: Client, started: Instant) {
    loop {
        let tide = 1.0 + 0.25 * (started.elapsed().as_secs_f64() / 5.0).sin();
        tokio::time::sleep(LONGEST_PAUSE.mul_f64(fastrand::f64() / tide)).await;
        // A visitor whose request fails just goes on to the next page.
        let _ = client.send(next_request()).await;
    }
}

fn next_request() -> request::Builder {
    let shop = || format!("/shops/{}", popular_shop());
    match fastrand::u32(..1000) {
        0 => Request::put(shop()),
        1..10 => Request::get("/cart"),
        10..45 => Request::get("/shops").header(COOKIE, "theme=dark"),
        45..65 => Request::get("/search?q=tea").header("x-visit", fastrand::u32(..)),
        65..150 => Request::get("/shops"),
        _ => Request::get(shop()),
    }
}

/// A few shops get most of the visits.
fn popular_shop() -> usize {
    (VISITED_SHOPS as f64).powf(fastrand::f64().powi(2)) as usize
}

const VISITORS: usize = 40;
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
