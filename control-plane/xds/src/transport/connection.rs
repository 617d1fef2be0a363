//! A connection that fails once its peer's rights change, and every stream on it with it.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use redan_config::ports::PortPolicy;
use rustls::pki_types::UnixTime;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::watch;
use tokio::time::sleep;
use tonic::transport::server::Connected;

use super::Peer;
use super::admission::{Proof, admit};

/// Timers do not follow the wall clock when it is set, or when the machine sleeps.
const MAX_RECHECK_SECS: i64 = 300;

/// A plain or an encrypted socket.
pub trait Io: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin + 'static> Io for S {}

pub struct Connection {
    io: Box<dyn Io>,
    pub peer: Peer,
    /// Is gone once it has ended.
    recheck: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
}

impl Connection {
    pub(super) fn private(io: impl Io) -> Self {
        Self {
            io: Box::new(io),
            peer: Peer::local(),
            recheck: Some(Box::pin(std::future::pending())),
        }
    }

    pub(super) fn admit(
        io: impl Io,
        address: SocketAddr,
        proof: Proof,
        mut policy: watch::Receiver<PortPolicy>,
    ) -> Result<Self, String> {
        let peer = admit(&policy.borrow_and_update(), address, &proof)?;
        let admitted = peer.clone();
        let recheck = async move {
            let cause = loop {
                tokio::select! {
                    Ok(()) = policy.changed() => {}
                    () = sleep(until_recheck(&proof)) => {}
                }
                match admit(&policy.borrow_and_update(), address, &proof) {
                    Ok(now) if now == admitted => {}
                    Ok(_) => break "its rights have changed".to_owned(),
                    Err(cause) => break cause,
                }
            };
            let name = admitted.name().unwrap_or("a client".to_owned());
            admitted.log_refusal(&format!("closed the connection of {name}: {cause}"));
        };
        Ok(Self {
            io: Box::new(io),
            peer,
            // Tokio's budget must not postpone the check past a write.
            recheck: Some(Box::pin(tokio::task::unconstrained(recheck))),
        })
    }

    /// Comes before each read and write, so nothing published after a change of rights gets out.
    fn checked(&mut self, cx: &mut Context<'_>) -> io::Result<Pin<&mut dyn Io>> {
        (self.recheck).take_if(|recheck| recheck.as_mut().poll(cx).is_ready());
        match self.recheck {
            Some(_) => Ok(Pin::new(&mut *self.io)),
            None => Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }
}

/// The time until a certificate in the chain has expired.
fn until_recheck(proof: &Proof) -> Duration {
    let Proof::Tls(chain) = proof else {
        return Duration::MAX;
    };
    let now = UnixTime::now().as_secs().cast_signed();
    let left = (chain.iter())
        .filter_map(|der| x509_parser::parse_x509_certificate(der).ok())
        .map(|(_, certificate)| certificate.validity().not_after.timestamp() + 1 - now)
        // One that expired long ago is not on the verified path.
        .filter(|left| *left >= 0)
        .fold(MAX_RECHECK_SECS, i64::min);
    Duration::from_secs(left.max(1).cast_unsigned())
}

impl Connected for Connection {
    type ConnectInfo = Peer;

    fn connect_info(&self) -> Peer {
        self.peer.clone()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.get_mut().checked(cx)?.poll_read(cx, buf)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().checked(cx)?.poll_write(cx, buf)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().checked(cx)?.poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().checked(cx)?.poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().checked(cx)?.poll_shutdown(cx)
    }
}
