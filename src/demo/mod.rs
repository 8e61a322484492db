//! `seawall demo`: the proxy in front of a slow sample shop, with visitors.

pub mod client;
pub mod figures;
pub mod hosted;
pub mod load;
mod mishaps;
pub mod shop;
mod traffic;

use std::io::{Write, stdout};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::time::Duration;

use self::figures::{grouped, side_by_side};
use self::hosted::{ANY_LOCAL_PORT, Hosted};
use self::mishaps::{Mishaps, STAMPEDE_CLIENTS};
use self::shop::Shop;
use crate::app::Node;
use crate::config::Config;

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The proxy's address [default: 127.0.0.1:8080, or a free port]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// The dashboard's address [default: 127.0.0.1:8081, or a free port]
    #[arg(long, value_name = "ADDR")]
    admin: Option<SocketAddr>,
    /// The shop's address [default: a free port]
    #[arg(long, value_name = "ADDR")]
    shop: Option<SocketAddr>,
    /// Run only the shop, as an origin for your own nodes
    #[arg(long, conflicts_with_all = ["listen", "admin", "once"])]
    shop_only: bool,
    /// Exit after the stampede
    #[arg(long)]
    once: bool,
}

/// Unless it is to run once, this ends only with an error.
pub async fn run(options: Options) -> anyhow::Result<()> {
    let shop = Hosted::start(Shop::new(QUERY_TIME, SHOP_CAPACITY), options.shop.unwrap_or(ANY_LOCAL_PORT))?;
    let slow = format!("{} ms a query, {SHOP_CAPACITY} at once", QUERY_TIME.as_millis());
    writeln!(stdout(), "Shop       http://{}/shops/1  ({slow})", shop.address)?;
    if options.shop_only {
        return std::future::pending().await;
    }

    let mut config =
        Config::parse(&include_str!("proxy.toml").replace("SHOP_URL", &format!("http://{}", shop.address)))?;
    config.server.listen = options.listen.unwrap_or_else(|| usual_or_free(8080));
    config.admin.listen = options.admin.unwrap_or_else(|| usual_or_free(8081));
    let node = Node::start(config).await?;
    writeln!(stdout(), "Seawall    http://{}/shops/1", node.address())?;

    writeln!(stdout(), "\nA stampede: {} clients ask for /shops/1 at once.\n", grouped(STAMPEDE_CLIENTS))?;
    let mishaps = Mishaps { shop: shop.handler.clone(), proxy: node.address() };
    let alone = mishaps.stampede(shop.address, 1).await?;
    let shielded = mishaps.stampede(node.address(), 1).await?;
    write!(stdout(), "{}", side_by_side(("shop alone", &alone), ("with Seawall", &shielded)))?;
    if options.once {
        node.shutdown().await;
        return Ok(());
    }

    node.admin().offer(mishaps.buttons());
    let _visitors = traffic::start(node.address());
    writeln!(stdout(), "\nDashboard  http://{}/", node.admin_address())?;
    writeln!(stdout(), "Visitors keep coming, and the dashboard has buttons to break things. Ctrl-C ends the demo.")?;
    std::future::pending().await
}

fn usual_or_free(port: u16) -> SocketAddr {
    let usual = (Ipv4Addr::LOCALHOST, port).into();
    if TcpListener::bind(usual).is_ok() { usual } else { ANY_LOCAL_PORT }
}

const QUERY_TIME: Duration = Duration::from_millis(200);
const SHOP_CAPACITY: usize = 100;
