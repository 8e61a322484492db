//! A Redis that speaks TLS under a private authority.

use std::fs;
use std::path::PathBuf;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use super::{Port, Redis};

pub struct TlsRedis {
    /// Its plain port is for the test's own commands.
    pub redis: Redis,
    port: Port,
    directory: TempDir,
}

impl TlsRedis {
    /// Its certificate is for the name `localhost` only. `config` is more lines of `redis.conf`.
    pub async fn with(config: &str) -> Self {
        let (port, directory) = (Port::reserve(), TempDir::new().unwrap());
        let write = |name: &str, pem: String| fs::write(directory.path().join(name), pem).unwrap();
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "Test authority");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        write("ca.pem", authority.pem());
        for holder in ["server", "client"] {
            let key = KeyPair::generate().unwrap();
            let certificate = CertificateParams::new(["localhost".to_owned()]).unwrap().signed_by(&key, &authority);
            write(&format!("{holder}.pem"), certificate.unwrap().pem());
            write(&format!("{holder}.key"), key.serialize_pem());
        }
        let (number, files) = (port.number, directory.path().display());
        let config = format!(
            "tls-port {number}\ntls-ca-cert-file {files}/ca.pem\n\
             tls-cert-file {files}/server.pem\ntls-key-file {files}/server.key\n{config}"
        );
        Self { redis: Redis::with(&config).await, port, directory }
    }

    pub fn url(&self) -> String {
        format!("rediss://localhost:{}", self.port.number)
    }

    /// `ca.pem`, `client.pem` or `client.key`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }
}
