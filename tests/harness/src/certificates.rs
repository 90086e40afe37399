//! A private certificate authority, made with the `openssl` command.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::Process;

/// When a valid certificate is issued. `faketime now` can run a second ahead of the clock.
const RECENTLY: &str = "1 hour ago";

/// A new authority, with a certificate for `localhost` and `127.0.0.1`, and one for a client.
#[derive(Debug)]
pub struct Certificates {
    dir: TempDir,
}

impl Certificates {
    /// Makes the keys and certificates, as PEM files that last until this is dropped.
    pub fn generate() -> Self {
        Self::with_server(RECENTLY, "DNS:localhost,IP:127.0.0.1")
    }

    /// The same, but the server's certificate is for `localhost` alone.
    pub fn for_the_name_only() -> Self {
        Self::with_server(RECENTLY, "DNS:localhost")
    }

    /// The same, but the server's certificate lasts for 30 days from `time`, such as `2020-01-01`.
    pub fn issued_at(time: &str) -> Self {
        Self::with_server(time, "IP:127.0.0.1")
    }

    /// The same, but the server shows the authority's own certificate, which names no host.
    pub fn self_signed() -> Self {
        let this = Self::generate();
        for ending in ["crt", "key"] {
            let [from, to] = ["ca", "server"].map(|name| this.file(&format!("{name}.{ending}")));
            std::fs::copy(from, to).expect("can't copy the authority's files");
        }
        this
    }

    fn with_server(time: &str, names: &str) -> Self {
        const SIGNED: &str = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE";

        let this = Self { dir: TempDir::new().expect("can't make a temporary directory") };
        this.issue("ca", RECENTLY, "-addext basicConstraints=critical,CA:TRUE");
        this.issue("server", time, &format!("{SIGNED} -addext subjectAltName={names}"));
        this.issue("client", RECENTLY, SIGNED);
        this
    }

    /// The authority's certificate.
    pub fn ca_file(&self) -> PathBuf {
        self.file("ca.crt")
    }

    /// The client's certificate.
    pub fn client_cert_file(&self) -> PathBuf {
        self.file("client.crt")
    }

    /// The client's private key.
    pub fn client_key_file(&self) -> PathBuf {
        self.file("client.key")
    }

    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn issue(&self, name: &str, time: &str, options: &str) {
        // The machine's own configuration would add extensions.
        std::fs::write(self.file("empty.cnf"), "").expect("can't write openssl's configuration");
        let args = format!(
            "req -config empty.cnf -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
             -days 30 -subj /CN=exq-test-{name} -keyout {name}.key -out {name}.crt {options}"
        );
        let openssl = Process::spawn(
            Command::new("faketime")
                .current_dir(&self.dir)
                .args([time, "openssl"])
                .args(args.split_whitespace()),
        );
        assert!(openssl.wait().success(), "openssl 3 or later is needed to make certificates");
    }
}
