//! Mixed traffic with reloads, purges and bans, for `REDAN_SOAK_SECS`.

use std::env;
use std::fs;
use std::time::{Duration, Instant};

use serde_json::json;

use super::app::page;
use super::load::{Kind, Load};
use super::trend::Trend;
use super::{App, USUAL, admin, ban, blocks, gateway};
use crate::site;

const ROUND: Duration = Duration::from_secs(5);
const FILE: &str = "/site/file.txt";

fn config(app: &App, round: u32) -> String {
    let mut text = gateway(app, &format!("word{round}"));
    // The cache is small, so that it is full and evicting by the end of the warm-up.
    text += "max_connections_per_ip = 1000
        [cache]\nmax_memory_mb = 32
        [[route]]\npath = '/site/{*rest}'\nmode = 'static'\nroot = 'public'\n";
    text += &format!("[[route]]\npath = '/new/{}'\nupstream = 'app'\n", round / 4);
    if let Ok(crs) = env::var("REDAN_CRS_DIR") {
        text += &format!(
            "[[route]]\npath = '/crs'\nupstream = 'app'\nwaf_profile = 'crs'
            [waf_profile.crs]\nmode = 'off'\nrules = ['{crs}/crs-setup.conf.example', '{crs}/rules/*.conf']\n"
        );
    }
    text
}

#[tokio::test]
#[ignore = "make soak"]
async fn memory_stays_flat() {
    let seconds = env::var("REDAN_SOAK_SECS")
        .expect("REDAN_SOAK_SECS")
        .parse()
        .unwrap();
    assert!(seconds >= 60, "a trend needs at least 60 seconds");
    let app = App::start().await;
    let site = site(&config(&app, 0));
    fs::create_dir(site.path("public")).unwrap();
    site.write("public/file.txt", page(FILE));
    let redan = site.run().await;
    ban(&redan).await;

    let mut kinds = [USUAL, &[Kind::AnyAsset, Kind::At(FILE), Kind::Banned]].concat();
    if env::var_os("REDAN_CRS_DIR").is_some() {
        kinds.extend([Kind::CrsUpload, Kind::CrsInjection]);
    }
    let mut load = Load::start(redan.http, &kinds);
    let (start, mut trend, mut requests) = (Instant::now(), Trend::default(), 0);
    let (envoy, mut rounds) = (redan.process.child_id().unwrap(), 0);
    while start.elapsed().as_secs() < seconds {
        rounds += 1;
        redan.save(&config(&app, rounds));
        blocks(&redan, &format!("word{rounds}")).await;
        let purge = match rounds % 3 {
            0 => json!({"tag": format!("tag{}", rounds % 10)}),
            1 => json!({"prefix": format!("/assets/many/{}", rounds % 100)}),
            _ => json!({"url": "/assets/1"}),
        };
        admin(&redan, "/purge", json!({"purges": [purge]})).await;
        let address = format!("192.0.2.{}", rounds % 250);
        admin(
            &redan,
            "/bans",
            json!({"addresses": [address], "duration_secs": 60}),
        )
        .await;
        requests += load.unharmed().await;
        tokio::time::sleep_until((start + ROUND * rounds).into()).await;
        trend.sample(envoy, redan.process.id());
    }
    println!("{requests} requests in {seconds} s, with {rounds} reloads, purges and bans");
    assert_eq!(app.leaked(), 0);
    trend.assert_flat();
}
