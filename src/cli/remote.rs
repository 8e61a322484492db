//! A client of a running node's admin port.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use reqwest::{Client, RequestBuilder, StatusCode, Url};
use serde::Serialize;
use serde_json::Value;

use crate::config::Sources;

#[derive(Args)]
pub struct Target {
    /// The node's admin address or URL [default: as configured, else 127.0.0.1:8081]. The token is SEAWALL_TOKEN's,
    /// else the file's
    #[arg(long, value_name = "ADDR")]
    admin: Option<String>,
    /// Print the node's reply as JSON
    #[arg(long)]
    pub json: bool,
}

pub struct Remote {
    client: Client,
    base: Url,
    token: Option<String>,
}

impl Remote {
    pub fn new(target: &Target, sources: &Sources) -> anyhow::Result<Self> {
        // A client may name a host or a URL in this variable, where a node takes only an address to listen on.
        let mut sources = sources.clone();
        let variable = sources.variables.remove("SEAWALL_ADMIN").filter(|address| !address.is_empty());
        let settings = sources.admin()?;
        let address = target.admin.clone().or(variable).unwrap_or_else(|| settings.listen.to_string());
        let client = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).timeout(TIMEOUT);
        let base = base_url(&address).context("the admin address is a host and a port, such as 127.0.0.1:8081")?;
        // A slim image has no root certificates, and plain HTTP needs none.
        let client = if base.scheme() == "http" { client.tls_certs_only([]) } else { client };
        let token = settings.token.map(|token| token.0.trim().to_owned());
        Ok(Self { client: client.build()?, base, token })
    }

    pub async fn get(&self, target: &str) -> anyhow::Result<Value> {
        self.json(self.client.get(self.base.join(target)?)).await
    }

    pub async fn post(&self, target: &str, body: &impl Serialize) -> anyhow::Result<Value> {
        self.json(self.client.post(self.base.join(target)?).json(body)).await
    }

    pub async fn status(&self, target: &str) -> anyhow::Result<StatusCode> {
        Ok(self.send(self.client.get(self.base.join(target)?)).await?.status())
    }

    async fn json(&self, request: RequestBuilder) -> anyhow::Result<Value> {
        let reply = self.send(self.token.iter().fold(request, RequestBuilder::bearer_auth)).await?;
        let status = reply.status();
        // The public port would pass the call on to the origin, whose answer might look like success.
        if reply.headers().contains_key("cache-status") {
            bail!("{} is the proxy's public port; give --admin the admin port", self.name());
        }
        let body = reply.json::<Value>().await.ok();
        ensure!(status != StatusCode::UNAUTHORIZED, "the node wants its admin token; set SEAWALL_TOKEN to it");
        if let Some(error) = body.as_ref().and_then(|body| body["error"].as_str()) {
            bail!("{error}");
        }
        let body = body.filter(|_| status.is_success());
        body.with_context(|| format!("{} answered {status}, but not as a Seawall admin port does", self.name()))
    }

    async fn send(&self, request: RequestBuilder) -> anyhow::Result<reqwest::Response> {
        request.send().await.map_err(|error| {
            let error = anyhow::Error::from(error.without_url());
            anyhow!("no answer from {} ({}); is a node running there? See --admin", self.name(), error.root_cause())
        })
    }

    fn name(&self) -> String {
        self.base.origin().ascii_serialization()
    }
}

/// A node that listens on every interface is reached on loopback.
fn base_url(address: &str) -> Option<Url> {
    let scheme = if address.contains("://") { "" } else { "http://" };
    let host = if address.starts_with(':') { "127.0.0.1" } else { "" };
    let mut url = Url::parse(&format!("{scheme}{host}{}/", address.trim_end_matches('/'))).ok()?;
    match url.host()? {
        url::Host::Ipv4(Ipv4Addr::UNSPECIFIED) => url.set_ip_host(IpAddr::V4(Ipv4Addr::LOCALHOST)).ok()?,
        url::Host::Ipv6(Ipv6Addr::UNSPECIFIED) => url.set_ip_host(IpAddr::V6(Ipv6Addr::LOCALHOST)).ok()?,
        _ => {}
    }
    matches!(url.scheme(), "http" | "https").then_some(url)
}

/// Splits a `-H` argument. The error does not quote it, as it may hold a credential.
pub fn header(line: &str) -> anyhow::Result<(&str, &str)> {
    let (name, value) = line.split_once(':').context("write a header as -H 'Name: value'")?;
    Ok((name.trim(), value.trim()))
}

const TIMEOUT: Duration = Duration::from_secs(60);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_admin_address_is_a_host_and_port_or_a_url() {
        for (address, url) in [
            ("0.0.0.0:8081", "http://127.0.0.1:8081/"),
            (":8081", "http://127.0.0.1:8081/"),
            ("[::]:1", "http://[::1]:1/"),
            ("cache-1:8081", "http://cache-1:8081/"),
            ("https://ops.test/seawall", "https://ops.test/seawall/"),
        ] {
            assert_eq!(base_url(address).unwrap().as_str(), url);
        }
        assert_eq!(base_url("redis://cache:1"), None);
    }
}
