//! The images, through a registry.

use std::fs;
use std::io::Read;

use redan_harness::{Process, free_address};
use serde_json::Value;

use super::{POLICIES, Project, find};
use crate::tools::{output, tool};

#[tokio::test]
async fn what_is_pulled_from_a_manifests_url_is_the_module() {
    let Some(mut serve) = tool("crane") else {
        return;
    };
    let address = free_address();
    let mut registry =
        Process::spawn(serve.args(["registry", "serve", &format!("--address={address}")]));
    registry.ready(address, "/v2/").await;

    let project = Project::new(POLICIES);
    let crane = |arguments: &[&str]| {
        let mut command = tool("crane").unwrap();
        command
            .current_dir(&project.0)
            .env("HOME", project.0.path());
        output(command.args(arguments)).unwrap()
    };
    let digests = project.export("oci");
    project.export("modules modules");
    let plugins = Value::from(project.documents(&format!(
        "istio --kind wasm-plugin --registry {address}/team"
    )));
    let modules = [("waf", redan_modules::WAF), ("cache", redan_modules::CACHE)];
    for (index, (name, module)) in modules.into_iter().enumerate() {
        let (folder, digest) = digests.lines().nth(index).unwrap().split_once(' ').unwrap();
        let tag = format!("{address}/team/redan-{name}:test");
        crane(&["push", folder, &tag]);
        assert_eq!(crane(&["digest", &tag]).trim(), digest);
        assert_eq!(find(&plugins, "sha256")[index], &digest["sha256:".len()..]);

        let url = find(&plugins, "url")[index].as_str().unwrap();
        let pinned = url.strip_prefix("oci://").unwrap();
        crane(&["validate", "--remote", pinned]);
        crane(&["pull", "--format=oci", pinned, name]);
        let manifest: Value = serde_json::from_str(&crane(&["manifest", pinned])).unwrap();
        let [layer] = &manifest["layers"].as_array().unwrap()[..] else {
            panic!("not one layer: {manifest}");
        };
        assert_eq!(
            layer["mediaType"],
            "application/vnd.oci.image.layer.v1.tar+gzip"
        );
        let blob = layer["digest"].as_str().unwrap().replace(':', "/");
        let blob = fs::File::open(project.path(&format!("{name}/blobs/{blob}"))).unwrap();
        let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(blob));
        let mut file = archive.entries().unwrap().next().unwrap().unwrap();
        let mut pulled = Vec::new();
        file.read_to_end(&mut pulled).unwrap();
        assert_eq!(&*file.path_bytes(), b"plugin.wasm");
        assert!(pulled == module);
        assert!(fs::read(project.path(&format!("modules/redan-{name}.wasm"))).unwrap() == module);
    }
}
