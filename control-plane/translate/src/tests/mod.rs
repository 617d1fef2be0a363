mod outline;
mod resources;
mod versions;

use std::sync::Arc;

use redan_config::Config;

use crate::{Feed, Revision, SiteFilter, Snapshot};

fn gateway(config: Config, sites: SiteFilter) -> Snapshot {
    let config = Arc::new(config);
    let revision = Arc::new(Revision { config, sites });
    let offer = crate::offer(&revision, &Default::default(), &Default::default());
    offer.unwrap().feeds.remove(&Feed::Gateway).unwrap()
}
