//! Redis servers, Sentinels and clusters that speak TLS under a private authority.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::join_all;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use super::{CLUSTER_CONFIG, Cluster, Port, Redis};

pub struct TlsRedis {
    /// Its plain port is for the test's own commands.
    pub redis: Redis,
    pub port: Port,
    files: Arc<TempDir>,
}

pub struct TlsCluster {
    pub cluster: Cluster,
    /// Where the servers speak TLS, and what they announce.
    pub ports: [Port; 3],
    files: TempDir,
}

impl TlsRedis {
    /// `config` is more lines of `redis.conf`.
    pub async fn with(config: &str) -> Self {
        let (port, files) = (Port::reserve(), Arc::new(certificates()));
        Self { redis: Redis::with(&format!("{}{config}", tls_config(&port, &files))).await, port, files }
    }

    /// A Sentinel under the same authority, which names this server's TLS port.
    pub async fn sentinel(&self) -> Self {
        let (port, files) = (Port::reserve(), self.files.clone());
        let config = tls_config(&port, &files) + "tls-replication yes";
        Self { redis: Redis::sentinel_at(self.port.number, &config).await, port, files }
    }

    pub fn url(&self) -> String {
        format!("rediss://localhost:{}", self.port.number)
    }

    /// `ca.pem`, `client.pem` or `client.key`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.files.path().join(name)
    }
}

impl TlsCluster {
    pub async fn start() -> Self {
        let (ports, files) = ([(); 3].map(|()| Port::reserve()), certificates());
        let configs = ports.each_ref().map(|port| tls_config(port, &files) + "tls-cluster yes\n" + CLUSTER_CONFIG);
        let servers = join_all(configs.iter().map(|config| Redis::with(config))).await;
        Self { cluster: Cluster::of(servers).await, ports, files }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.files.path().join(name)
    }
}

/// They are for the name `localhost` only.
fn certificates() -> TempDir {
    let directory = TempDir::new().unwrap();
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
    directory
}

fn tls_config(port: &Port, files: &TempDir) -> String {
    let (number, files) = (port.number, files.path().display());
    format!(
        "tls-port {number}\ntls-ca-cert-file {files}/ca.pem\n\
         tls-cert-file {files}/server.pem\ntls-key-file {files}/server.key\n"
    )
}
