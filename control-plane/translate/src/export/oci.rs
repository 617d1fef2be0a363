//! A module as an OCI image whose only layer holds `plugin.wasm`, as Istio and Envoy Gateway ask.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use super::{Filter, sha256};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// It holds no time and no owner, so one module always has one digest.
pub struct Image {
    layer: Vec<u8>,
    config: Vec<u8>,
    manifest: Vec<u8>,
}

impl Image {
    pub const FILE: &str = "plugin.wasm";

    pub fn of(filter: Filter) -> io::Result<Self> {
        let archive = archive(filter.module())?;
        let mut layer = GzEncoder::new(Vec::new(), Compression::fast());
        layer.write_all(&archive)?;
        let layer = layer.finish()?;
        let config = serde_json::to_vec(&json!({
            // The format asks for a platform, which neither host looks at.
            "os": "linux",
            "architecture": "amd64",
            "config": {},
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", sha256(&archive))]},
        }))?;
        let manifest = serde_json::to_vec(&json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": descriptor("application/vnd.oci.image.config.v1+json", &config),
            "layers": [descriptor("application/vnd.oci.image.layer.v1.tar+gzip", &layer)],
            "annotations": {
                "org.opencontainers.image.title": filter.image_name(),
                "org.opencontainers.image.version": VERSION,
            },
        }))?;
        Ok(Self {
            layer,
            config,
            manifest,
        })
    }

    /// The digest of its manifest, without the prefix.
    pub fn sha256(&self) -> String {
        sha256(&self.manifest)
    }

    /// Makes the folder an OCI image layout with this image alone.
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        let blobs = folder.join("blobs/sha256");
        fs::create_dir_all(&blobs)?;
        for blob in [&self.layer, &self.config, &self.manifest] {
            fs::write(blobs.join(sha256(blob)), blob)?;
        }
        let mut entry = descriptor(MANIFEST, &self.manifest);
        entry["annotations"] = json!({"org.opencontainers.image.ref.name": VERSION});
        let index = json!({"schemaVersion": 2, "manifests": [entry]});
        let layout = json!({"imageLayoutVersion": "1.0.0"});
        fs::write(folder.join("oci-layout"), layout.to_string())?;
        fs::write(folder.join("index.json"), index.to_string())
    }
}

fn archive(module: &[u8]) -> io::Result<Vec<u8>> {
    let mut header = tar::Header::new_ustar();
    header.set_entry_type(tar::EntryType::Regular);
    header.set_size(module.len() as u64);
    header.set_mode(0o444);
    header.set_uid(0);
    header.set_gid(0);
    let mut archive = tar::Builder::new(Vec::new());
    archive.append_data(&mut header, Image::FILE, module)?;
    archive.into_inner()
}

fn descriptor(media_type: &str, blob: &[u8]) -> Value {
    let digest = format!("sha256:{}", sha256(blob));
    json!({"mediaType": media_type, "digest": digest, "size": blob.len()})
}
