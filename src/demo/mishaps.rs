//! The three things that the demo can do to its shop.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::figures::{Figures, grouped};
use super::load::{Load, unknown_id};
use super::shop::{SHOPS, Shop};
use super::traffic::VISITED_SHOPS;
use crate::admin::Button;

pub const STAMPEDE_CLIENTS: usize = 1000;

pub struct Mishaps {
    pub shop: Arc<Shop>,
    pub proxy: SocketAddr,
}

type Mishap = fn(Arc<Mishaps>) -> BoxFuture<'static, anyhow::Result<String>>;

impl Mishaps {
    pub fn buttons(self) -> Vec<Button> {
        let mishaps = Arc::new(self);
        let button = |name, label, mishap: Mishap| {
            let mishaps = mishaps.clone();
            Button { name, label, press: Box::new(move || mishap(mishaps.clone())) }
        };
        vec![
            button("stampede", "Stampede", |mishaps| Box::pin(mishaps.stampede_on_a_cold_shop())),
            button("flood", "Flood of unknown ids", |mishaps| Box::pin(mishaps.flood())),
            button("outage", "Origin outage", |mishaps| Box::pin(mishaps.outage())),
        ]
    }

    /// Sends a crowd to `address` for one shop. Other visitors' calls to the origin are not counted.
    pub async fn stampede(&self, address: SocketAddr, id: usize) -> anyhow::Result<Figures> {
        self.shop.take_visits();
        let crowd = Load { address, host: address.to_string(), clients: STAMPEDE_CLIENTS, pace: Duration::ZERO };
        let tally = crowd.run(move |number| (number < STAMPEDE_CLIENTS).then_some(id)).await?;
        let visits = self.shop.take_visits();
        let origin_calls = visits.by_shop.get(&id).map_or(0, |reads| reads.count);
        Ok(Figures { origin_calls, ..Figures::of(&tally, &visits) })
    }

    async fn stampede_on_a_cold_shop(self: Arc<Self>) -> anyhow::Result<String> {
        let id = fastrand::usize(VISITED_SHOPS + 1..=SHOPS);
        let Figures { requests, origin_calls, errors, .. } = self.stampede(self.proxy, id).await?;
        let requests = grouped(requests);
        Ok(format!("{requests} clients asked for /shops/{id} at once. Origin calls: {origin_calls}. Errors: {errors}."))
    }

    async fn flood(self: Arc<Self>) -> anyhow::Result<String> {
        self.shop.take_visits();
        let flood =
            Load { address: self.proxy, host: self.proxy.to_string(), clients: 50, pace: Duration::from_millis(1) };
        let tally = flood.run(|number| (number < FLOOD_REQUESTS).then(unknown_id)).await?;
        let (requests, reached) = (grouped(tally.requests()), self.shop.take_visits().unknown_ids);
        Ok(format!("{requests} requests for shops that do not exist. Origin calls: {reached}."))
    }

    async fn outage(self: Arc<Self>) -> anyhow::Result<String> {
        self.shop.go_down_for(OUTAGE);
        Ok(format!("The shop answers 503 for {} seconds: watch the breakers and the stale replies.", OUTAGE.as_secs()))
    }
}

const FLOOD_REQUESTS: usize = 5000;
const OUTAGE: Duration = Duration::from_secs(20);
