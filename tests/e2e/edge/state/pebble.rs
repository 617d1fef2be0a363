//! An ACME CA on loopback, which really validates, and a name server for it.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use redan_harness::{Client, Process, Site, Version, eventually, free_address};
use serde_json::json;
use tokio::net::{TcpStream, UdpSocket};

pub struct Pebble {
    pub process: Process,
    /// The PEM root of what it issues.
    pub root: String,
    address: SocketAddr,
    resolves: Arc<AtomicBool>,
}

impl Pebble {
    pub fn is_installed() -> bool {
        redan_prerequisites::has_program("pebble", "-h")
    }

    /// Shows the site's `tls.crt`, and asks for challenges at the site's HTTP port.
    pub async fn start(site: &Site, address: SocketAddr, validity_secs: u64) -> Self {
        let (management, resolves) = (free_address(), Arc::new(AtomicBool::new(true)));
        let settings = json!({"pebble": {
            "listenAddress": address,
            "managementListenAddress": management,
            "certificate": site.path("tls.crt"),
            "privateKey": site.path("tls.key"),
            "httpPort": site.http.port(),
            "tlsPort": site.https.port(),
            "certificateValidityPeriod": validity_secs,
        }});
        site.write("pebble.json", settings.to_string());
        let mut command = Command::new("pebble");
        command.arg("-config").arg(site.path("pebble.json"));
        command.args([
            "-dnsserver",
            &name_server(resolves.clone()).await.to_string(),
        ]);
        command.envs([
            ("PEBBLE_VA_NOSLEEP", "1"),
            ("PEBBLE_WFE_NONCEREJECT", "0"),
            ("PEBBLE_AUTHZREUSE", "0"),
        ]);
        let process = Process::spawn(&mut command);
        for port in [address, management] {
            eventually("pebble", async || TcpStream::connect(port).await.ok()).await;
        }
        let client = Client::connect_tls(management, Version::Http1, &site.certificate).await;
        let root = client.unwrap().get("/roots/0").await.text();
        Self {
            process,
            root,
            address,
            resolves,
        }
    }

    pub fn table(&self, domains: &[&str]) -> String {
        format!(
            "[acme]\ndomains = {domains:?}\nagree_to_terms = true\nca_path = 'tls.crt'\n\
             directory = 'https://localhost:{}/dir'\n",
            self.address.port()
        )
    }

    pub fn set_resolving(&self, resolves: bool) {
        self.resolves.store(resolves, Relaxed);
    }

    pub fn orders(&self) -> usize {
        self.process.stdout().matches("POST /order-plz").count()
    }
}

/// Gives 127.0.0.1 for every name, or no address at all (RFC 1035, section 4.1).
async fn name_server(resolves: Arc<AtomicBool>) -> SocketAddr {
    const HEADER: usize = 12;
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let address = socket.local_addr().unwrap();
    tokio::spawn(async move {
        let mut query = [0; 1500];
        while let Ok((_, asker)) = socket.recv_from(&mut query).await {
            let name = query[HEADER..].iter().position(|byte| *byte == 0).unwrap();
            let question = &query[HEADER..][..name + 5];
            let found = question.ends_with(&[0, 1, 0, 1]) && resolves.load(Relaxed);
            let header = [
                query[0],
                query[1],
                0x85,
                0x80,
                0,
                1,
                0,
                found.into(),
                0,
                0,
                0,
                0,
            ];
            let mut reply = [&header, question].concat();
            if found {
                reply.extend([
                    0xc0,
                    HEADER as u8,
                    0,
                    1,
                    0,
                    1,
                    0,
                    0,
                    0,
                    0,
                    0,
                    4,
                    127,
                    0,
                    0,
                    1,
                ]);
            }
            socket.send_to(&reply, asker).await.unwrap();
        }
    });
    address
}
