//! What a request costs among many routes or workers, and how long a change takes among many hosts.

use std::fmt::Write;
use std::fs;
use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, RootCertStore};
use tempfile::TempDir;

use crate::check::{self, Duty};
use crate::origin::Origin;
use crate::parts;
use crate::process::{coarse_cpu_time, peak_resident_kib};
use crate::proxy::{Proxy, RULE_FILE, Stage};
use crate::race::{Pace, Runner, figure, race, race_all, verdict};
use crate::through::{CONNECTIONS, Rotation, Through};
use crate::tls::Tls;
use crate::workload::{ASSET_4K, GET, GET_VARIED};

const MOST_GROWTH: f64 = 1.3;
const MOST_SECONDS: f64 = 2.0;
const PATIENCE: Duration = Duration::from_secs(120);
const PACE: Pace = Pace {
    runs: 80,
    slice: Duration::from_millis(40),
    patience: Duration::MAX,
};

#[derive(Args)]
pub struct Options {
    /// What to measure [default: all]
    parts: Vec<Part>,
    /// How many hosts, each with a route and a certificate
    #[arg(long, default_value_t = 2000)]
    hosts: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Part {
    Routes,
    Hosts,
    Workers,
}

pub fn run(options: &Options, stage: &Stage, origin: &Origin) -> Result<()> {
    parts::run(&options.parts, |part| match part {
        Part::Routes => routes(stage, origin),
        Part::Workers => workers(stage, origin),
        Part::Hosts => {
            println!(
                "| Hosts, each with a certificate | What | Result | Target |\n|--:|---|--:|---|"
            );
            [options.hosts / 10, options.hosts]
                .into_iter()
                .try_for_each(|count| hosts(count, stage))
        }
    })
}

fn route(path: &str) -> String {
    format!("[[route]]\npath = '{path}'\nupstream = 'origin'\n")
}

/// The workload's paths begin with its size, which is one of these numbers.
fn routes(stage: &Stage, origin: &Origin) -> Result<()> {
    let numbered = |first: usize, count| {
        String::from_iter((first..first + count).map(|n| route(&format!("/{n}/{{*rest}}"))))
    };
    let own = GET.response_bytes;
    let tables = [
        ("The only route", String::new()),
        ("One of 1,000", numbered(own - 500, 1000)),
        ("One of 10,000", numbered(0, 10_000)),
        (
            "The first of 10,000",
            numbered(own, 1) + &numbered(20_000, 9999),
        ),
        ("The last of 10,000", numbered(10_000, 9999)),
    ];
    let start = |(_, table): &(_, String)| {
        let proxy = Proxy::redan(
            stage,
            stage.cores.on_proxy_core(),
            &(table.clone() + &route("/{*rest}")),
        )?;
        check::verify(&GET, Duty::Forward, &proxy, origin)?;
        Ok(proxy)
    };
    let proxies = tables.iter().map(start).collect::<Result<Vec<_>>>()?;
    let side = |proxy| {
        Through::new(
            proxy,
            origin,
            CONNECTIONS,
            Rotation::new(&GET, Duty::Forward),
        )
    };
    let mut sides = proxies.iter().map(side).collect::<Result<Vec<_>>>()?;
    let series = race_all(
        PACE,
        &mut Vec::from_iter(sides.iter_mut().map(|side| side as &mut dyn Runner)),
    )?;
    println!(
        "| The route that matches | µs of CPU | Ratio | Target {MOST_GROWTH} |\n|---|--:|--:|---|"
    );
    for ((name, _), own) in tables.iter().zip(&series) {
        let (micros, ratio) = (figure(own.median()), own.over(&series[0]).median());
        println!(
            "| {name} | {micros} | {ratio:.2} | {} |",
            verdict(ratio <= MOST_GROWTH)
        );
    }
    Ok(())
}

/// With more workers than cores, one is often stopped while it holds a lock, and the others wait.
fn workers(stage: &Stage, origin: &Origin) -> Result<()> {
    println!("| µs of CPU | 2 workers | 8 workers | Ratio |\n|---|--:|--:|--:|");
    for (name, config, workload, duty) in [
        (
            "A plain route",
            include_str!("../setups/plain.toml"),
            &GET,
            Duty::Forward,
        ),
        (
            "The built-in WAF",
            include_str!("../setups/balanced.toml"),
            &GET_VARIED,
            Duty::Inspect,
        ),
        (
            "A hit",
            include_str!("../setups/cache.toml"),
            &ASSET_4K,
            Duty::ServeHits,
        ),
    ] {
        let [few, many] = [2, 8].map(|workers| -> Result<_> {
            let stage = Stage { workers, ..*stage };
            let proxy = Proxy::redan(&stage, stage.cores.on_both_cores(), config)?;
            check::verify(workload, duty, &proxy, origin)?;
            Ok(proxy)
        });
        let side = |proxy| Through::new(proxy, origin, 128, Rotation::new(workload, duty));
        let (few, many) = (few?, many?);
        let [few, many] = race(PACE, [&mut side(&few)?, &mut side(&many)?])?;
        let ratio = many.over(&few).median();
        let [few, many] = [few, many].map(|series| figure(series.median()));
        println!("| {name} | {few} | {many} | {ratio:.2} |");
    }
    Ok(())
}

/// A host's tables, and a client that trusts only its certificate.
#[allow(deprecated, reason = "these keys protect nothing")]
fn new_host(number: usize, folder: &Path) -> Result<(String, String, Arc<ClientConfig>)> {
    let name = format!("shop{number}.example.com");
    let issued = rcgen::generate_simple_self_signed([name.clone()])?;
    let [cert, key] = ["crt", "key"].map(|end| folder.join(format!("{number}.{end}")));
    fs::write(&cert, issued.cert.pem())?;
    fs::write(&key, issued.signing_key.serialize_pem())?;
    let mut tables = route("/{*rest}") + &format!("hosts = ['{name}']\n");
    writeln!(
        tables,
        "[[tls.certificates]]\ncert_path = {cert:?}\nkey_path = {key:?}"
    )?;
    let mut roots = RootCertStore::empty();
    roots.add(issued.cert.der().clone())?;
    let client =
        ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
    Ok((name, tables, client.into()))
}

fn hosts(count: usize, stage: &Stage) -> Result<()> {
    let (folder, tls) = (TempDir::new()?, Tls::new()?);
    let mut config = format!(
        "[waf_profile.own]\nmode = 'off'\nrules = '{RULE_FILE}'\n{}waf_profile = 'own'\n",
        route("/{*rest}")
    );
    for number in 0..count {
        config += &new_host(number, folder.path())?.1;
    }
    let stage = Stage {
        tls: Some(&tls),
        ..*stage
    };
    // It may use both cores, as the control plane and Envoy would.
    let proxy = Proxy::redan(&stage, stage.cores.on_both_cores(), &config)?;
    let envoy = proxy.workers[0];
    let started = coarse_cpu_time(proxy.id())? + coarse_cpu_time(envoy)?;
    println!(
        "| {count} | Seconds of CPU to start | {} | |",
        figure(started.as_secs_f64())
    );

    let time =
        |what: &str, change: &dyn Fn() -> Result<()>, has_applied: &dyn Fn() -> Result<bool>| {
            sleep(Duration::from_secs(2));
            ensure!(!has_applied()?, "{what} applied before it was made");
            let start = Instant::now();
            change()?;
            while !has_applied()? {
                ensure!(start.elapsed() < PATIENCE, "{what} did not apply");
                sleep(Duration::from_millis(20));
            }
            let seconds = start.elapsed().as_secs_f64();
            println!(
                "| {count} | Seconds until {what} applies | {} | {} |",
                figure(seconds),
                verdict(seconds <= MOST_SECONDS)
            );
            Ok(())
        };
    let append = |text: &str| {
        Ok(fs::write(
            proxy.config_file(),
            fs::read_to_string(proxy.config_file())? + text,
        )?)
    };
    let status = |host: &str, target: &str| {
        let request = format!("GET {target} HTTP/1.1\r\nhost: {host}\r\n\r\n");
        anyhow::Ok(proxy.connect()?.exchange(request.as_bytes())?.status)
    };

    let rule = "SecRuleEngine On\nSecRule ARGS new \"id:1,deny,status:402\"\n";
    time(
        "a rule",
        &|| Ok(fs::write(proxy.rule_file(), rule)?),
        &|| Ok(status("any.example.com", "/1/a?q=new")? == 402),
    )?;
    let moved = "[[route]]\npath = '/1/moved'\nhosts = ['shop7.example.com']\nredirect = '/new'\n";
    time("a route", &|| append(moved), &|| {
        Ok(status("shop7.example.com", "/1/moved")? / 100 == 3)
    })?;
    let (name, tables, client) = new_host(count, folder.path())?;
    let (_, certificate) = tables.split_at(tables.find("[[tls").unwrap_or(0));
    let is_served = || {
        let mut connection =
            ClientConnection::new(client.clone(), ServerName::try_from(name.clone())?)?;
        Ok(connection
            .complete_io(&mut TcpStream::connect(proxy.address)?)
            .is_ok())
    };
    time("a certificate", &|| append(certificate), &is_served)?;
    println!(
        "| {count} | Envoy's peak RSS, MiB | {} | |",
        peak_resident_kib(envoy)? >> 10
    );
    Ok(())
}
