//! Edits while running.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::time::Duration;

use redan_harness::{Client, Origin, Signal, Version, get, until};

use crate::{run, single_route, site};

#[tokio::test]
async fn every_way_of_saving_is_noticed() {
    let (one, two) = (Origin::saying("one").await, Origin::saying("two").await);
    let mut redan = run(&single_route(&one)).await;
    let serves = async |text| until(text, async || get(redan.http, "/").await.text() == text).await;
    let rename = |from, to| fs::rename(redan.path(from), redan.path(to)).unwrap();

    redan.save(&single_route(&two));
    serves("two").await;
    redan.write("new.toml", redan.expand(&single_route(&one)));
    rename("new.toml", "redan.toml");
    serves("one").await;

    // As in a ConfigMap, the file is a link through a linked folder, and only that link changes.
    for (folder, origin) in [("..v1", &two), ("..v2", &one)] {
        fs::create_dir(redan.path(folder)).unwrap();
        redan.write(
            &format!("{folder}/redan.toml"),
            redan.expand(&single_route(origin)),
        );
    }
    symlink("..v1", redan.path("..data")).unwrap();
    symlink("..data/redan.toml", redan.path("link")).unwrap();
    rename("link", "redan.toml");
    serves("two").await;
    symlink("..v2", redan.path("..next")).unwrap();
    rename("..next", "..data");
    serves("one").await;

    redan.process.signal(Signal::HUP);
    redan.process.logged("nothing changes").await;
    assert_eq!(redan.metric("redan_config_generation").await, 5);
}

#[tokio::test]
async fn a_bad_empty_or_half_written_file_leaves_the_old_routes() {
    let origin = Origin::saying("ok").await;
    let good = single_route(&origin);
    let mut redan = run(&good).await;
    redan.save(&good.replace("upstream = 'app'", "upstream = 'apq'"));
    redan.process.logged("did you mean `app`?").await;
    redan.write("redan.toml", "");
    redan.process.logged("there are no routes").await;
    fs::remove_file(redan.path("redan.toml")).unwrap();
    redan.process.logged("cannot read the file").await;
    assert_eq!(redan.metric("redan_config_last_reload_successful").await, 0);
    assert_eq!(get(redan.http, "/").await.status, 200);

    redan.save(&good);
    until("recovery", async || {
        redan.status().await["config_error"].is_null()
    })
    .await;
    let mut file = File::create(redan.path("redan.toml")).unwrap();
    file.write_all(redan.expand(&good.replace("{*rest}", "only")).as_bytes())
        .unwrap();
    // The pause is the scenario: a writer that stalls after a part that is valid by itself.
    tokio::time::sleep(Duration::from_millis(700)).await;
    assert_eq!(redan.generation().await, 1);
    file.write_all(b"[[route]]\npath = '/{*rest}'\nupstream = 'app'\n")
        .unwrap();
    drop(file);
    redan.accepted(2).await;
    assert_eq!(get(redan.http, "/").await.status, 200);
}

#[tokio::test]
async fn a_key_that_needs_a_restart_is_reported_and_the_rest_applies() {
    let (one, two) = (Origin::saying("one").await, Origin::saying("two").await);
    let redan = site(&single_route(&one)).run().await;
    redan
        .reload(&format!(
            "[server]\nlisten_http = '$HTTP'\nworkers = 3\n{}",
            single_route(&two)
        ))
        .await;
    // The nodes may have the new generation before the status has this.
    until("the report", async || {
        redan.status().await["restart_needed"][0] == "server.workers"
    })
    .await;
    until("the new route", async || {
        get(redan.http, "/").await.text() == "two"
    })
    .await;
}

#[tokio::test]
async fn reloads_under_load_fail_no_request_and_leave_none_uninspected() {
    let origin = Origin::saying("ok").await;
    // Each round renames the upstream and the protected route, and changes the rules.
    let config = |round: u32| {
        let host = if round % 3 == 2 {
            "localhost"
        } else {
            "127.0.0.1"
        };
        format!(
            "[upstreams]\napp{round} = 'http://{host}:{}'
            [waf_profile.api]\ndeny_patterns = ['forbidden', 'round{round}']
            [[route]]\npath = '/api/{{*rest{round}}}'\nupstream = 'app{round}'\nwaf_profile = 'api'
            [[route]]\npath = '/{{*rest}}'\nupstream = 'app{round}'",
            origin.address.port()
        )
    };
    let redan = run(&single_route(&origin)).await;
    let round = Cell::new(0);
    let load = async |version| {
        let mut client = Client::connect(redan.http, version).await;
        while round.get() < 6 {
            let protected = round.get() > 1;
            assert_eq!(client.get("/api/x?q=fine").await.status, 200);
            assert_eq!(client.get("/?q=forbidden").await.status, 200);
            if protected {
                assert_eq!(client.get("/api/x?q=forbidden").await.status, 400);
            }
        }
    };
    let edits = async {
        for next in 1..=6 {
            redan.reload(&config(next)).await;
            round.set(next);
        }
    };
    tokio::join!(
        load(Version::Http1),
        load(Version::Http1),
        load(Version::Http2),
        edits
    );
    assert_eq!(get(redan.http, "/api/x?q=round6").await.status, 400);
    assert_eq!(get(redan.http, "/api/x?q=round5").await.status, 200);
}
