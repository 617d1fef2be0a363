//! Addresses to listen on.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};

use anyhow::anyhow;
use tokio::net::TcpListener;

/// Takes `address:port`, `localhost:port`, or `:port` for every interface.
pub fn parse_listen_address(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim();
    let on = |ip: Ipv4Addr, port: &str| Some(SocketAddr::from((ip, port.parse().ok()?)));
    let address = match text.split_once(':') {
        Some(("", port)) => on(Ipv4Addr::UNSPECIFIED, port),
        Some((host, port)) if host.eq_ignore_ascii_case("localhost") => {
            on(Ipv4Addr::LOCALHOST, port)
        }
        _ => text.parse().ok(),
    };
    address
        .filter(|address| address.port() != 0)
        .ok_or_else(|| {
            format!(
                "`{text}` is not an IP address with a port from 1 to 65535, \
             such as \"0.0.0.0:8080\" or \"[::1]:8080\""
            )
        })
}

/// Listens, or says why not and what to do. `setting` is how the user chose the address.
pub async fn bind(address: SocketAddr, setting: &str) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| {
        let cause = match error.kind() {
            ErrorKind::AddrInUse => "the port is already in use; stop what uses it".to_owned(),
            ErrorKind::AddrNotAvailable => "this machine has no such address; add it".to_owned(),
            ErrorKind::PermissionDenied => "permission denied, as ports below 1024 are \
                privileged; run as root or with the ambient capability CAP_NET_BIND_SERVICE"
                .to_owned(),
            _ => format!("{error}; fix that"),
        };
        anyhow!("cannot listen on {address}: {cause}, or change {setting}")
    })
}

/// Listens on the address, or on another port if it is taken.
pub async fn bind_near(address: SocketAddr) -> std::io::Result<TcpListener> {
    match TcpListener::bind(address).await {
        Err(_) => TcpListener::bind((address.ip(), 0)).await,
        bound => bound,
    }
}
