//! A kubelet's part, with a folder for `/etc/redan` and loopback for every address.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use redan_harness::free_address;
use serde_json::Value;
use tempfile::TempDir;

use super::REDAN;
use crate::tools::output;

pub struct Node {
    folder: TempDir,
    config: Value,
    pub http: SocketAddr,
    admin: SocketAddr,
    replacements: Vec<(String, String)>,
}

impl Node {
    pub fn new(config: &Value, upstream: SocketAddr) -> Self {
        let folder = TempDir::new().unwrap();
        let [http, admin, xds] = [(); 3].map(|()| free_address());
        let namespace = config["metadata"]["namespace"].as_str().unwrap();
        let service = format!("redan.{namespace}.svc:18000");
        let replacements = [
            ("/etc/redan", folder.path().display().to_string()),
            ("0.0.0.0:8080", http.to_string()),
            ("0.0.0.0:9900", admin.to_string()),
            ("0.0.0.0:18000", xds.to_string()),
            (&service, format!("localhost:{}", xds.port())),
            ("app.default.svc:80", upstream.to_string()),
            ("$(POD_NAME)", "gateway-1".to_owned()),
            ("$(MEMORY_MB)", "2048".to_owned()),
        ];
        make_secrets(folder.path());
        Self {
            replacements: replacements.map(|(a, b)| (a.to_owned(), b)).into(),
            config: config["data"].clone(),
            folder,
            http,
            admin,
        }
    }

    pub fn localise(&self, text: &str) -> String {
        (self.replacements.iter()).fold(text.to_owned(), |text, (a, b)| text.replace(a, b))
    }

    pub fn mount(&self, pod: &Value) {
        for mount in items(&pod["spec"]["containers"][0]["volumeMounts"]) {
            let path = self.localise(mount["mountPath"].as_str().unwrap());
            let volume = items(&pod["spec"]["volumes"]).find(|v| v["name"] == mount["name"]);
            let volume = volume.unwrap();
            if let Some(secret) = volume["secret"]["secretName"].as_str() {
                fs::rename(self.folder.path().join(secret), path).unwrap();
                continue;
            }
            fs::create_dir(&path).unwrap();
            if volume["configMap"]["name"] == "redan" {
                for (name, text) in self.config.as_object().unwrap() {
                    let text = self.localise(text.as_str().unwrap());
                    fs::write(Path::new(&path).join(name), text).unwrap();
                }
            }
        }
    }

    /// The status of the admin port's answer to an `httpGet`.
    pub fn probe(&self, probe: &Value) -> String {
        let [scheme, path] = ["scheme", "path"].map(|key| probe[key].as_str().unwrap());
        let mut curl = Command::new("curl");
        curl.args(["-sS", "--noproxy", "*", "-m", "60", "-o", "/dev/null"]);
        curl.args(["-w", "%{http_code}", "--cacert", "certs/ca.crt"]);
        curl.arg(format!("{scheme}://localhost:{}{path}", self.admin.port()));
        output(curl.current_dir(&self.folder)).unwrap()
    }

    pub fn command(&self, container: &Value) -> Command {
        let mut words = (items(&container["command"]).chain(items(&container["args"])))
            .map(|word| self.localise(word.as_str().unwrap()));
        let mut command = Command::new(match words.next().unwrap() {
            name if name == "envoy" => std::env::var("REDAN_ENVOY").unwrap_or(name),
            name => name,
        });
        let programs = Path::new(REDAN).parent().unwrap().display();
        let path = format!("{programs}:{}", std::env::var("PATH").unwrap());
        command.args(words).env("PATH", path);
        command
    }
}

/// A folder for each Secret, made as docs/operate/fleet.md says.
fn make_secrets(folder: &Path) {
    let mut certs = Command::new(REDAN);
    certs.args(["certs", "--server", "localhost"]);
    certs.args(["--gateway", "spiffe://redan/gateway"]);
    output(certs.current_dir(folder)).unwrap();
    for (secret, stem) in [("redan-xds", "server"), ("redan-gateway", "redan-gateway")] {
        let (from, to) = (folder.join("certs").join(stem), folder.join(secret));
        fs::create_dir(&to).unwrap();
        fs::copy(from.with_extension("crt"), to.join("tls.crt")).unwrap();
        fs::copy(from.with_extension("key"), to.join("tls.key")).unwrap();
        fs::copy(from.with_file_name("ca.crt"), to.join("ca.crt")).unwrap();
    }
    fs::create_dir(folder.join("redan-admin")).unwrap();
    fs::write(
        folder.join("redan-admin/token"),
        "0123456789abcdef".repeat(4),
    )
    .unwrap();
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
