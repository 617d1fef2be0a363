//! `kube-apiserver` and `etcd` on loopback. There are no nodes and no controllers.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use crate::tools::{output, tool};
use crate::{Certificate, PATIENCE, Process, free_address};

pub struct Cluster {
    server: Process,
    _etcd: Process,
    folder: TempDir,
}

impl Cluster {
    /// Tests that overlap share one, which stops with the last of them.
    pub fn shared() -> Option<Arc<Self>> {
        static RUNNING: Mutex<Weak<Cluster>> = Mutex::new(Weak::new());
        let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        let cluster = running.upgrade().or_else(|| Self::start().map(Arc::new))?;
        *running = Arc::downgrade(&cluster);
        Some(cluster)
    }

    /// One for this test alone.
    pub fn start() -> Option<Self> {
        Self::with_gates("ImageVolume=true")
    }

    pub fn with_gates(gates: &str) -> Option<Self> {
        let (mut etcd, mut server) = (tool("etcd")?, tool("kube-apiserver")?);
        let folder = TempDir::new().unwrap();
        let write = |name, text: &str| fs::write(folder.path().join(name), text).unwrap();
        let [store, peers] = [(); 2].map(|()| format!("http://{}", free_address()));
        etcd.current_dir(&folder).args([
            format!("--listen-client-urls={store}"),
            format!("--advertise-client-urls={store}"),
            format!("--listen-peer-urls={peers}"),
            format!("--initial-advertise-peer-urls={peers}"),
            format!("--initial-cluster=default={peers}"),
        ]);

        let (address, certificate) = (free_address(), Certificate::new("127.0.0.1"));
        let token = Certificate::new("token").key_pem;
        let token: String = token.chars().filter(char::is_ascii_alphanumeric).collect();
        write("tls.crt", &certificate.pem);
        write("tls.key", &certificate.key_pem);
        write("tokens.csv", &format!("{token},test,1,system:masters\n"));
        let access =
            json!({"server": format!("https://{address}"), "certificate-authority": "tls.crt"});
        let kubeconfig = json!({
            "clusters": [{"name": "test", "cluster": access}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        });
        write("kubeconfig", &kubeconfig.to_string());
        server.current_dir(&folder).args([
            &format!("--etcd-servers={store}"),
            &format!("--secure-port={}", address.port()),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://127.0.0.1",
            "--service-account-key-file=tls.crt",
            "--service-account-signing-key-file=tls.key",
            "--service-cluster-ip-range=10.0.0.0/24",
            &format!("--feature-gates={gates}"),
            // No controller makes the accounts that it would ask of a pod.
            "--disable-admission-plugins=ServiceAccount",
        ]);
        let mut cluster = Self {
            _etcd: Process::spawn(&mut etcd),
            server: Process::spawn(&mut server),
            folder,
        };
        let deadline = Instant::now() + PATIENCE;
        while cluster.kubectl(&["get", "namespace", "default"]).is_err() {
            assert!(!cluster.server.has_ended() && Instant::now() < deadline);
            thread::sleep(Duration::from_millis(400));
        }
        Some(cluster)
    }

    /// `kubectl` or `helm`, pointed at this cluster.
    pub fn command(&self, name: &str) -> Command {
        let mut command = tool(name).unwrap();
        command.env("HOME", self.folder.path());
        command.env("KUBECONFIG", self.folder.path().join("kubeconfig"));
        command
    }

    /// The `kubeconfig` of a ServiceAccount.
    pub fn access_as(&self, namespace: &str, account: &str) -> PathBuf {
        let own = fs::read(self.folder.path().join("kubeconfig")).unwrap();
        let mut kubeconfig: Value = serde_json::from_slice(&own).unwrap();
        let token = self.kubectl(&["-n", namespace, "create", "token", account]);
        kubeconfig["users"][0]["user"]["token"] = json!(token.unwrap().trim());
        let path = self.folder.path().join(format!("{account}.kubeconfig"));
        fs::write(&path, kubeconfig.to_string()).unwrap();
        path
    }

    /// Installs the definitions in a file or a folder, and waits until all are served.
    pub fn define(&self, path: &Path) {
        self.kubectl(&["apply", "--server-side", "-f", path.to_str().unwrap()])
            .unwrap();
        // This fails, and does not wait, while a definition has no conditions yet.
        let wait = ["wait", "--for=condition=Established", "crd", "--all"];
        assert!((0..50).any(|_| self.kubectl(&wait).is_ok()));
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Result<String, String> {
        output(self.command("kubectl").args(arguments))
    }

    /// `kubectl apply` with strict validation. Gives the objects as stored, or the complaint.
    pub fn apply(&self, manifests: &str) -> Result<Vec<Value>, String> {
        let file = NamedTempFile::new_in(&self.folder).unwrap();
        fs::write(&file, format!("---\n{manifests}")).unwrap();
        let path = file.path().to_str().unwrap();
        let stored = self.kubectl(&["apply", "--validate=strict", "-o", "json", "-f", path])?;
        let stored: Value = serde_json::from_str(&stored).unwrap();
        Ok((stored["items"].as_array().cloned()).unwrap_or_else(|| vec![stored]))
    }
}
