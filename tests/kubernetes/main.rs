//! Manifests in a real API server, and images in a real registry.
//!
//! `scripts/with-mesh-tools.sh` installs the programs and sets `REDAN_MESH_TOOLS`. `REDAN_CRDS_DIR`
//! names a folder with the CRDs of Istio and Envoy Gateway, and `REDAN_CRS_DIR` a copy of the CRS.

mod chart;
mod export;

use redan_harness::{Cluster, tools};

#[test]
fn the_api_server_refuses_a_field_that_it_does_not_know() {
    let Some(cluster) = Cluster::shared() else {
        return;
    };
    let valid = "{apiVersion: v1, kind: ConfigMap, metadata: {name: strict}, data: {a: b}}";
    assert_eq!(cluster.apply(valid).unwrap()[0]["data"]["a"], "b");
    let refusal = cluster.apply(&valid.replace("data: {a", "dta: {a"));
    assert!(refusal.unwrap_err().contains("unknown field \"dta\""));
}
