//! Accepts connections. Each handshake has its own task, so a slow one delays nobody.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::pin::Pin;
use std::time::Duration;

use redan_config::ports::PortPolicy;
use tokio::net::{TcpListener, TcpStream, UnixListener};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_stream::wrappers::{ReceiverStream, UnixListenerStream};
use tokio_stream::{Stream, StreamExt};

use super::admission::{Proof, explain};
use super::connection::Connection;
use super::{Primary, refusals};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Beyond this the oldest is dropped, so idle sockets cannot keep a real client out. A fleet that
/// reconnects at once fits.
const MAX_HANDSHAKES: usize = 2048;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

/// Connections whose handshake has succeeded.
pub type Incoming = Pin<Box<dyn Stream<Item = Connection> + Send>>;

/// For a socket that only our own user can reach.
pub fn accept_private(listener: UnixListener) -> Incoming {
    let streams = UnixListenerStream::new(listener).filter_map(Result::ok);
    Box::pin(streams.map(Connection::private))
}

pub fn accept(
    listener: TcpListener,
    policy: watch::Receiver<PortPolicy>,
    primary: Primary,
) -> Incoming {
    let (admitted, incoming) = mpsc::channel(64);
    tokio::spawn(async move {
        let port = policy.borrow().port;
        let mut handshakes = VecDeque::<JoinHandle<()>>::new();
        while !admitted.is_closed() {
            let accepted = primary.clone().during(listener.accept()).await;
            handshakes.retain(|task| !task.is_finished());
            if (accepted.is_err() || handshakes.len() >= MAX_HANDSHAKES)
                && let Some(oldest) = handshakes.pop_front()
            {
                oldest.abort();
                refusals::log(
                    port,
                    None,
                    "too many handshakes at once; dropped the oldest",
                );
                // Its descriptor may be the one that the next connection needs.
                oldest.await.ok();
            } else if let Err(error) = &accepted {
                refusals::log(port, None, &format!("cannot accept: {error}"));
                sleep(PAUSE_AFTER_ERROR).await;
            }
            let Ok((tcp, address)) = accepted else {
                continue;
            };
            let (policy, admitted) = (policy.clone(), admitted.clone());
            handshakes.push_back(tokio::spawn(async move {
                match handshake(tcp, address, policy).await {
                    Ok(Some(connection)) => drop(admitted.send(connection).await),
                    Ok(None) => {}
                    Err(cause) => refusals::log(port, Some(address), &cause),
                }
            }));
        }
    });
    Box::pin(ReceiverStream::new(incoming))
}

/// Returns nothing if the client just left, as a TCP probe does.
async fn handshake(
    tcp: TcpStream,
    address: SocketAddr,
    policy: watch::Receiver<PortPolicy>,
) -> Result<Option<Connection>, String> {
    tcp.set_nodelay(true).ok();
    let Some(tls) = policy.borrow().tls.clone() else {
        return Connection::admit(tcp, address, Proof::Plaintext, policy).map(Some);
    };
    let stream = timeout(HANDSHAKE_TIMEOUT, TlsAcceptor::from(tls.config).accept(tcp)).await;
    let stream = match stream.map_err(|_| "its TLS handshake took too long")? {
        Ok(stream) => stream,
        Err(error) => return cause(&error).map_or(Ok(None), Err),
    };
    let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
    let proof = Proof::Tls(chain.to_vec());
    Connection::admit(stream, address, proof, policy).map(Some)
}

fn cause(error: &io::Error) -> Option<String> {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(tls) => Some(explain(tls)),
        None if matches!(
            error.kind(),
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset
        ) =>
        {
            None
        }
        None => Some(error.to_string()),
    }
}
