//! The listener's certificate, read again when its files change.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use arc_swap::ArcSwap;
use rustls::ServerConfig;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use crate::config::{TlsSettings, pem};

#[derive(Debug)]
pub struct Certificate {
    files: TlsSettings,
    current: ArcSwap<CertifiedKey>,
}

impl Certificate {
    pub fn load(files: &TlsSettings) -> anyhow::Result<Arc<Self>> {
        Ok(Arc::new(Self { files: files.clone(), current: ArcSwap::from_pointee(read(files)?) }))
    }

    pub fn acceptor(self: &Arc<Self>) -> anyhow::Result<TlsAcceptor> {
        let mut config = ServerConfig::builder_with_provider(pem::provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(self.clone());
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into(), b"http/1.0".into()];
        Ok(Arc::new(config).into())
    }

    /// Compares contents, since renewals also come as swapped links and with old timestamps.
    pub async fn follow(self: Arc<Self>) {
        let mut failing = false;
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let files = self.files.clone();
            let Ok(found) = tokio::task::spawn_blocking(move || read(&files)).await else { return };
            let failed_before = std::mem::replace(&mut failing, found.is_err());
            match found {
                Ok(found) if found.cert != self.current.load().cert => {
                    self.current.store(Arc::new(found));
                    tracing::info!(file = %self.files.cert.display(), "loaded a new TLS certificate");
                }
                Err(error) if !failed_before => tracing::warn!("keeping the TLS certificate in use: {error:#}"),
                _ => {}
            }
        }
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current.load_full())
    }
}

fn read(files: &TlsSettings) -> anyhow::Result<CertifiedKey> {
    let chain = pem::certificates("server.tls.cert", &files.cert)?;
    let key = pem::private_key("server.tls.key", &files.key)?;
    CertifiedKey::from_der(chain, key, &pem::provider()).with_context(|| {
        format!("server.tls: {} is not a usable key for {}", files.key.display(), files.cert.display())
    })
}

const LOOK_EVERY: Duration = Duration::from_secs(1);
