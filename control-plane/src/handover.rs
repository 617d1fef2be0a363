//! How `redan run --replace` finds the instance that runs with its file, and what the two tell each other.
//!
//! The running one sends a [`Handover`] with its listening sockets. Once the newcomer's Envoy serves, that
//! answers with one byte. If it hangs up first, it has failed.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net as blocking;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use redan_translate::abbreviate;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::{TcpListener, UnixListener, UnixStream};

use crate::reload::Ports;
use crate::supervisor::HotRestartChain;

/// A later release must read every earlier offer.
const FORMAT: u32 = 1;
/// That for successors, the admin port and the xDS port.
const MAX_SOCKETS: usize = 3;
/// An instance deals with one successor at a time.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub struct Handover {
    format: u32,
    /// Envoy's version of the hot restart protocol, and how to reach it.
    pub envoy: Option<(String, HotRestartChain)>,
    pub ports: Ports,
}

impl Handover {
    pub fn new(envoy: Option<(String, HotRestartChain)>, ports: Ports) -> Self {
        Self {
            format: FORMAT,
            envoy,
            ports,
        }
    }
}

/// Where an instance waits for successors.
pub struct HandoverSocket(UnixListener);

impl HandoverSocket {
    pub fn open(file: &Path) -> io::Result<Self> {
        Self::from_socket(blocking::UnixListener::bind_addr(&address(file)?)?)
    }

    fn from_socket(socket: blocking::UnixListener) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        UnixListener::from_std(socket).map(Self)
    }

    /// Any local user can connect, so others are passed over.
    pub async fn next(&self) -> Successor {
        loop {
            match self.0.accept().await {
                Ok((link, _)) if is_our_user(&link) => return Successor(link),
                _ => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    }
}

pub struct Successor(UnixStream);

impl Successor {
    /// Returns once it has taken over.
    pub async fn hand_over(
        mut self,
        handover: &Handover,
        socket: &HandoverSocket,
        listeners: &[OwnedFd],
    ) -> io::Result<()> {
        let mut sockets = vec![socket.0.as_fd()];
        sockets.extend(listeners.iter().map(OwnedFd::as_fd));
        let message = serde_json::to_vec(handover)?;
        let send = || send(self.0.as_fd(), &message, &sockets);
        self.0.async_io(Interest::WRITABLE, send).await?;
        let pid = self.0.peer_cred()?.pid();
        self.0.read_u8().await?;
        // Or systemd would take our exit for the end of the service.
        if let Some(pid) = pid {
            _ = sd_notify::notify(&[sd_notify::NotifyState::MainPid(pid as u32)]);
        }
        Ok(())
    }
}

pub struct Predecessor {
    link: UnixStream,
    pub chain: HotRestartChain,
    pub ports: Ports,
    socket: HandoverSocket,
    listeners: Vec<std::net::TcpListener>,
}

impl Predecessor {
    /// `None` if no instance runs with this file. `hot_restart` is our Envoy's version of that.
    pub async fn find(file: &Path, hot_restart: Option<&str>) -> anyhow::Result<Option<Self>> {
        let link = match blocking::UnixStream::connect_addr(&address(file)?) {
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => return Ok(None),
            link => link?,
        };
        link.set_nonblocking(true)?;
        let link = UnixStream::from_std(link)?;
        ensure!(
            is_our_user(&link),
            "the instance with this file runs as another user, and only that user can replace it"
        );
        let received = link.async_io(Interest::READABLE, || receive(link.as_fd()));
        let received = tokio::time::timeout(PATIENCE, received).await;
        let (message, sockets) = received.context("the running instance does not answer")??;
        let handover = serde_json::from_slice(&message).ok();
        let (
            Some(Handover {
                format: ..=FORMAT,
                envoy,
                ports,
            }),
            mut sockets,
        ) = (handover, sockets.into_iter())
        else {
            bail!(
                "the running instance is ending, or is of a later release; stop it, then start this one"
            );
        };
        let chain = match (envoy, hot_restart) {
            (Some((theirs, chain)), Some(ours)) if theirs == ours => chain,
            _ => bail!(
                "the two Envoys cannot share sockets: both need the same `--hot-restart-version`, \
                 and a writable /dev/shm. Stop the running instance, then start this one"
            ),
        };
        ensure!(
            chain.folder.is_dir(),
            "the running instance has temporary folders of its own, as under systemd; send it SIGUSR2 instead"
        );
        let socket = sockets
            .next()
            .context("the running instance sent no sockets")?;
        Ok(Some(Self {
            link,
            chain,
            ports,
            socket: HandoverSocket::from_socket(socket.into())?,
            listeners: sockets.map(Into::into).collect(),
        }))
    }

    /// Its socket on this address. Connections wait there until we accept them.
    pub fn listener(&self, address: SocketAddr) -> Option<io::Result<TcpListener>> {
        let mut listeners = self.listeners.iter();
        let found = listeners.find(|own| own.local_addr().is_ok_and(|own| own == address))?;
        Some(found.try_clone().and_then(TcpListener::from_std))
    }

    pub async fn relieve(mut self) -> HandoverSocket {
        // If it has ended meanwhile, we serve all the same.
        _ = self.link.write_u8(0).await;
        self.socket
    }
}

fn is_our_user(link: &UnixStream) -> bool {
    (link.peer_cred()).is_ok_and(|peer| peer.uid() == rustix::process::geteuid().as_raw())
}

/// An abstract name needs no writable folder, and ends with its process.
#[cfg(target_os = "linux")]
fn address(file: &Path) -> io::Result<blocking::SocketAddr> {
    use std::os::linux::net::SocketAddrExt;

    // The file itself may be a link that each deployment swaps.
    let file = std::path::absolute(file)?;
    let folder = file.parent().unwrap_or(&file).canonicalize()?;
    let path = folder.join(file.file_name().unwrap_or_default());
    let hash = Sha256::new_with_prefix(path.as_os_str().as_encoded_bytes());
    blocking::SocketAddr::from_abstract_name(format!("redan/{}", abbreviate(hash)))
}

#[cfg(not(target_os = "linux"))]
fn address(_: &Path) -> io::Result<blocking::SocketAddr> {
    Err(io::Error::new(
        ErrorKind::Unsupported,
        "Envoy restarts hot on Linux only",
    ))
}

fn send(link: BorrowedFd<'_>, message: &[u8], sockets: &[BorrowedFd<'_>]) -> io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_SOCKETS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(sockets));
    Ok(sendmsg(
        link,
        &[IoSlice::new(message)],
        &mut control,
        SendFlags::empty(),
    )?)
}

fn receive(link: BorrowedFd<'_>) -> io::Result<(Vec<u8>, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_SOCKETS))];
    let (mut control, mut message) = (RecvAncillaryBuffer::new(&mut space), vec![0; 64 << 10]);
    let parts = &mut [IoSliceMut::new(&mut message)];
    let length = recvmsg(link, parts, &mut control, RecvFlags::empty())?.bytes;
    message.truncate(length);
    let mut sockets = Vec::new();
    for received in control.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = received {
            sockets.extend(rights);
        }
    }
    for socket in &sockets {
        rustix::io::fcntl_setfd(socket, rustix::io::FdFlags::CLOEXEC)?;
    }
    Ok((message, sockets))
}
