//! What Envoys need to take over each other's sockets by hot restart.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};

use redan_fleet::store::random_name;
use serde::{Deserialize, Serialize};

/// How long an Envoy leaves HTTP/3's socket to its parent, whose connections on it end then.
pub const QUIC_GRACE_SECS: u64 = 30;

#[derive(Clone, Serialize, Deserialize)]
pub struct HotRestartChain {
    /// Private, since whoever reaches Envoy's sockets in it can have its listeners.
    pub folder: PathBuf,
    /// What those sockets' names begin with.
    name: String,
    /// Names a piece of shared memory, so it must be unique on the machine.
    base_id: u32,
    epoch: u32,
}

impl HotRestartChain {
    pub fn new(folder: &Path) -> Self {
        let name = random_name();
        Self {
            folder: folder.to_owned(),
            // Envoy keeps ten times this in an `int`.
            base_id: u32::from_str_radix(&name[..7], 16).unwrap_or(0) / 2 + 1,
            name: name[7..].to_owned(),
            epoch: 0,
        }
    }

    pub fn next(&self) -> Self {
        Self {
            epoch: self.epoch + 1,
            ..self.clone()
        }
    }

    /// For a trial start, which reaches no parent. It makes the shared memory anew, in which an Envoy
    /// that died while starting would have left a mark that stops all others.
    pub fn rehearsal(&self, folder: &Path) -> Self {
        Self {
            base_id: self.base_id,
            ..Self::new(folder)
        }
    }

    /// Also clears the way for this epoch's sockets.
    pub(super) fn arguments(&self) -> Vec<String> {
        for role in ["parent", "child", "udp_parent", "udp_child"] {
            _ = fs::remove_file(self.socket(role, self.epoch));
        }
        let prefix = self.folder.join(&self.name);
        let options = [
            ("--base-id", self.base_id.to_string()),
            ("--restart-epoch", self.epoch.to_string()),
            ("--socket-path", prefix.to_string_lossy().into_owned()),
            ("--parent-shutdown-time-s", QUIC_GRACE_SECS.to_string()),
        ];
        let words = options
            .into_iter()
            .flat_map(|(name, value)| [name.to_owned(), value]);
        // Gauges, such as the filters' versions, would add up.
        words
            .chain(["--skip-hot-restart-parent-stats".to_owned()])
            .collect()
    }

    /// Takes the place of the parent's socket. Envoy would end its parent at a fixed time, and abort if
    /// that has ended already. The parent's own Redan knows when its requests are done.
    pub(super) fn stand_in_for_parent(&self) -> std::io::Result<UnixDatagram> {
        let path = self.socket("parent", self.epoch + 2);
        fs::remove_file(&path)?;
        UnixDatagram::bind(path)
    }

    /// Envoy never does, and a running one keeps its mapping.
    pub(super) fn remove_shared_memory(&self) {
        _ = fs::remove_file(format!("/dev/shm/envoy_shared_memory_{}0", self.base_id));
    }

    /// Envoy has names for three epochs, which it uses in turn.
    fn socket(&self, role: &str, epoch: u32) -> PathBuf {
        let (name, base_id) = (&self.name, self.base_id);
        (self.folder).join(format!("{name}_{role}_{base_id}{}", epoch % 3))
    }
}
