//! Opens listening sockets, with errors that say what to do.

use std::io::ErrorKind;
use std::net::{SocketAddr, UdpSocket};

use anyhow::anyhow;
use tokio::net::{TcpListener, TcpSocket};

/// Listens, or says why not and what to do. `setting` is how the user chose the address.
pub async fn bind(address: SocketAddr, setting: &str) -> anyhow::Result<TcpListener> {
    listen(address).map_err(|error| refusal(&error, &address.to_string(), setting))
}

pub fn bind_udp(address: SocketAddr, setting: &str) -> anyhow::Result<UdpSocket> {
    let place = format!("{address} (UDP, for HTTP/3)");
    UdpSocket::bind(address).map_err(|error| refusal(&error, &place, setting))
}

fn refusal(error: &std::io::Error, place: &str, setting: &str) -> anyhow::Error {
    let cause = match error.kind() {
        ErrorKind::AddrInUse => "the port is already in use; stop what uses it".to_owned(),
        ErrorKind::AddrNotAvailable => "this machine has no such address; add it".to_owned(),
        ErrorKind::PermissionDenied => "permission denied, as ports below 1024 are \
            privileged; run as root or with the ambient capability CAP_NET_BIND_SERVICE"
            .to_owned(),
        _ => format!("{error}; fix that"),
    };
    anyhow!("cannot listen on {place}: {cause}, or change {setting}")
}

/// The usual backlog of 128 makes the kernel reset connections when a fleet returns at once.
fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4096)
}

/// Listens on the address, or on another port if it is taken.
pub async fn bind_near(address: SocketAddr) -> std::io::Result<TcpListener> {
    match TcpListener::bind(address).await {
        Err(_) => TcpListener::bind((address.ip(), 0)).await,
        bound => bound,
    }
}
