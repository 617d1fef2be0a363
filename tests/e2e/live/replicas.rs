//! Two processes with equal files in different folders.

use redan_harness::{Envoy, Origin, Redan, Signal, Site, get};

use super::reconfigurations;
use crate::{single_route, site};

/// The same configuration in another folder, to take the first one's place.
pub fn of(first: &Redan, config: &str) -> Site {
    let mut replica = site("");
    (replica.http, replica.admin, replica.xds) = (first.http, first.admin, first.xds);
    replica.save(config);
    replica
}

#[tokio::test]
async fn a_gateway_that_moves_to_a_replica_reconfigures_nothing() {
    let origin = Origin::saying("ok").await;
    let config = format!(
        "[xds]\nlisten = '$XDS'\n{}waf_profile = 'api'\nmode = 'static_cache'\n\
         [waf_profile.api]\nrules = ['*.conf']\n",
        single_route(&origin)
    );
    let write_rules = |site: &Site, order: [u32; 3]| {
        for id in order {
            let rule = format!("SecRule ARGS \"@rx word{id}\" \"id:{id},phase:2,deny,status:403\"");
            site.write(&format!("{id}.conf"), rule);
        }
    };
    let first = site(&config);
    write_rules(&first, [1, 2, 3]);
    let mut first = first.serve().await;
    let envoy = Envoy::start(&first.bootstrap("edge")).await;
    first.accepted(1).await;
    let (version, before) = (
        first.status().await["version"].clone(),
        reconfigurations(&envoy).await,
    );

    let replica = of(&first, &config);
    write_rules(&replica, [3, 1, 2]);
    first.process.signal(Signal::KILL);
    first.process.ended().await;
    let replica = replica.serve().await;
    replica.accepted(1).await;
    assert_eq!(replica.status().await["version"], version);
    assert_eq!(reconfigurations(&envoy).await, before);
    assert_eq!(get(replica.http, "/?q=word2").await.status, 403);
}
