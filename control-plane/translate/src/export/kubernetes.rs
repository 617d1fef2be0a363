//! What the manifests for Istio and Envoy Gateway share.

use anyhow::ensure;
use clap::Args;
use serde_json::{Value, json};

use super::live::Wiring;
use super::{Filter, Image, Notes, Settings, file_in, sha256};

/// For all annotations of an object. `kubectl apply` keeps a copy of the object in one.
const ANNOTATION_LIMIT: usize = 256 << 10;
/// That annotation's name, and what `kubectl` adds to the copy.
const ANNOTATION_OVERHEAD: usize = 256;
/// etcd's default limit on a request.
const STORAGE_LIMIT: usize = 1536 << 10;

const LOCAL_REGISTRY: &str = "localhost:5000";

#[derive(Args)]
pub struct Placement {
    /// What the objects' names start with [default: redan, and the target unless it is the default one]
    #[arg(long, value_parser = object_name)]
    name: Option<String>,
    /// The namespace of the objects, which is that of their target
    #[arg(short, long, value_parser = object_name)]
    pub namespace: Option<String>,
    /// Where you pushed the images of `redan export oci`, such as registry.example/team
    /// [default: localhost:5000]
    #[arg(long, value_name = "PREFIX", value_parser = registry)]
    registry: Option<String>,
    /// The Secret with which the images are pulled
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    pub pull_secret: Option<String>,
    /// Instead of images, fetch the files of `redan export modules` from under this HTTP(S) URL
    #[arg(long, value_name = "URL", value_parser = web_url)]
    #[arg(conflicts_with_all = ["registry", "pull_secret"])]
    module_url: Option<String>,
    /// With --live or the native runtime: the proxy has the modules in this folder, so mount no images
    #[arg(long, value_name = "DIR")]
    module_dir: Option<String>,
    /// With --live: the Secret that holds the proxy's tls.crt and tls.key, and ca.crt
    #[arg(long, value_name = "NAME", default_value = "redan-client", value_parser = object_name)]
    #[arg(requires = "live")]
    tls_secret: String,
}

/// Where a module is, pinned to the one in this binary.
pub struct Code {
    pub url: String,
    pub sha256: String,
    pub is_image: bool,
}

/// A volume of the proxy's pod, and where its container sees it.
pub struct Mount {
    pub name: String,
    pub path: String,
    /// The volume without its name.
    pub source: Value,
}

impl Mount {
    pub fn volume(&self) -> Value {
        let mut volume = self.source.clone();
        volume["name"] = json!(self.name);
        volume
    }

    pub fn volume_mount(&self) -> Value {
        json!({"name": self.name, "mountPath": self.path, "readOnly": true})
    }
}

impl Placement {
    /// What the names of a target's objects start with. `None` is the default target.
    pub fn name(&self, target: Option<&str>) -> String {
        match (&self.name, target) {
            (Some(name), _) => name.clone(),
            (None, Some(target)) => format!("redan-{target}"),
            (None, None) => "redan".to_owned(),
        }
    }

    pub fn check(&self, settings: &Settings, is_live: bool) -> anyhow::Result<()> {
        ensure!(
            !settings.is_native || !self.can_fetch(),
            "the native runtime loads from the proxy's disk alone: put the library of \
             `redan export modules` there, and name its folder with --module-dir"
        );
        ensure!(
            self.module_dir.is_none() || is_live || settings.is_native,
            "--module-dir needs --live, or `filter_runtime = \"native\"` in [server]"
        );
        Ok(())
    }

    /// Whether the modules are anywhere but on the proxy's disk.
    pub fn can_fetch(&self) -> bool {
        let is_named = [&self.registry, &self.module_url, &self.pull_secret];
        self.module_dir.is_none() || is_named.iter().any(|flag| flag.is_some())
    }

    pub fn code(&self, filter: Filter) -> anyhow::Result<Code> {
        if let Some(base) = &self.module_url {
            return Ok(Code {
                url: format!("{base}/{}", filter.file_name()),
                sha256: sha256(filter.module()),
                is_image: false,
            });
        }
        let (reference, sha256) = self.image(filter)?;
        Ok(Code {
            url: format!("oci://{reference}"),
            sha256,
            is_image: true,
        })
    }

    fn image(&self, filter: Filter) -> anyhow::Result<(String, String)> {
        let registry = self.registry.as_deref().unwrap_or(LOCAL_REGISTRY);
        let (name, sha256) = (filter.image_name(), Image::of(filter)?.sha256());
        Ok((format!("{registry}/{name}@sha256:{sha256}"), sha256))
    }

    pub fn note_default_registry(&self, notes: &mut Notes) {
        if self.registry.is_none() && self.module_url.is_none() && self.can_fetch() {
            notes.add(&format!(
                "the images are expected at {LOCAL_REGISTRY}; push those of `redan export oci` \
                 to your registry, and name it with --registry"
            ));
        }
    }

    /// The file from which a live filter's default configuration loads its module.
    pub fn module_path(&self, settings: &Settings, filter: Filter) -> String {
        match &self.module_dir {
            Some(folder) => file_in(folder, settings, filter),
            None => format!("{}/{}", image_folder(filter), Image::FILE),
        }
    }

    /// What a live proxy needs on its disk. A module is too large for a ConfigMap, and an init
    /// container would run after a sidecar has started, so the images themselves are mounted.
    pub fn mounts(&self, wiring: &Wiring, filters: &[Filter]) -> anyhow::Result<Vec<Mount>> {
        ensure!(
            self.module_url.is_none() || self.module_dir.is_some(),
            "a pod cannot mount a URL: with --live, use --registry or add --module-dir"
        );
        let mut mounts = Vec::from_iter(wiring.tls_folder.as_ref().map(|folder| Mount {
            name: "redan-tls".to_owned(),
            path: folder.to_owned(),
            source: json!({"secret": {"secretName": self.tls_secret}}),
        }));
        for &filter in filters.iter().filter(|_| self.module_dir.is_none()) {
            mounts.push(Mount {
                name: filter.image_name(),
                path: image_folder(filter),
                source: json!({"image": {"reference": self.image(filter)?.0}}),
            });
        }
        Ok(mounts)
    }

    /// The `imagePullSecrets` of a pod that mounts the images.
    pub fn add_pull_secret(&self, pod: &mut Value) {
        if let Some(name) = &self.pull_secret {
            pod["imagePullSecrets"] = json!([{"name": name}]);
        }
    }
}

fn image_folder(filter: Filter) -> String {
    format!("/etc/redan/{}", filter.name())
}

/// An object without its content.
pub fn object(api_version: &str, kind: &str, name: &str, namespace: Option<&str>) -> Value {
    let mut metadata = json!({"name": name, "labels": {"app.kubernetes.io/part-of": "redan"}});
    if let Some(namespace) = namespace {
        metadata["namespace"] = json!(namespace);
    }
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
}

pub fn gateway_reference(name: &str) -> Value {
    json!({"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": name})
}

/// The objects as one YAML stream, if Kubernetes can store them.
pub fn stream(objects: &[Value], notes: &mut Notes) -> anyhow::Result<String> {
    objects
        .iter()
        .try_for_each(|object| check_size(object, notes))?;
    super::stream(objects)
}

fn check_size(object: &Value, notes: &mut Notes) -> anyhow::Result<()> {
    let json = object.to_string();
    // Go writes each of these as an escape of six bytes.
    let size = json.len() + 5 * json.matches(['<', '>', '&']).count() + ANNOTATION_OVERHEAD;
    let (name, kib) = (&object["metadata"]["name"], size.div_ceil(1024));
    ensure!(
        size <= STORAGE_LIMIT,
        "the manifest {name} has {kib} KiB, and Kubernetes stores at most {}: \
         export a file with fewer rules, and send the full ones with --live",
        STORAGE_LIMIT >> 10,
    );
    if size > ANNOTATION_LIMIT {
        notes.warn(&format!(
            "the manifest {name} has {kib} KiB, and `kubectl apply` takes {}: \
             use `kubectl apply --server-side`",
            ANNOTATION_LIMIT >> 10,
        ));
    }
    Ok(())
}

pub fn object_name(text: &str) -> Result<String, &'static str> {
    let is_label = |label: &str| {
        let allowed = |c| matches!(c, 'a'..='z' | '0'..='9' | '-');
        !label.is_empty() && label.chars().all(allowed) && label.trim_matches('-') == label
    };
    (text.split('.').all(is_label).then(|| text.to_owned()))
        .ok_or("a name in Kubernetes has lower-case letters and digits, with `-` or `.` between")
}

fn registry(text: &str) -> Result<String, &'static str> {
    let text = text.strip_prefix("oci://").unwrap_or(text);
    let text = text.trim_end_matches('/');
    let (host, path) = text.split_once('/').unwrap_or((text, ""));
    let in_path = |c| matches!(c, 'a'..='z' | '0'..='9' | '.' | '_' | '-' | '/');
    let is_host = host.parse::<http::uri::Authority>().is_ok() && !host.contains('@');
    (is_host && !host.ends_with(':') && path.chars().all(in_path))
        .then(|| text.to_owned())
        .ok_or("write a host and perhaps a lower-case path, without the image's name or tag")
}

fn web_url(text: &str) -> Result<String, &'static str> {
    let is_web = |url: http::Uri| matches!(url.scheme_str(), Some("http" | "https"));
    (text.parse().is_ok_and(is_web) && !text.contains(['?', '#']) && !text.ends_with(".wasm"))
        .then(|| text.trim_end_matches('/').to_owned())
        .ok_or("write the http:// or https:// URL of the folder that holds the modules")
}
