//! The certificates and keys that settings name. `setting` is the key to blame in an error.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

pub fn certificates(setting: &str, file: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(&read(setting, file)?)
        .collect::<Result<_, _>>()
        .with_context(|| format!("{setting}: {} is not valid PEM", file.display()))?;
    ensure!(!found.is_empty(), "{setting}: {} holds no PEM certificate", file.display());
    Ok(found)
}

pub fn private_key(setting: &str, file: &Path) -> anyhow::Result<PrivateKeyDer<'static>> {
    // The parser's own message may quote the key.
    let key = PrivateKeyDer::from_pem_slice(&read(setting, file)?).ok();
    key.with_context(|| format!("{setting}: {} holds no unencrypted PEM private key", file.display()))
}

/// The authorities in `file`, or else the system's.
pub fn authorities(setting: &str, file: Option<&Path>) -> anyhow::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match file {
        Some(file) => certificates(setting, file)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    ensure!(!roots.is_empty(), "there is no usable certificate authority to trust: set {setting} to a PEM file");
    Ok(roots)
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is the one provider in this build")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn read(setting: &str, file: &Path) -> anyhow::Result<Vec<u8>> {
    let bytes = std::fs::read(file).with_context(|| format!("{setting}: cannot read {}", file.display()))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned().into_bytes())
}
