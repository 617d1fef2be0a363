//! `redan serve` with many simulated Envoys: how long a rule change takes to reach them all.

mod client;

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum, value_parser};
use redan_differential::Crs;
use rustix::process::{Resource, getrlimit, setrlimit};
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

use self::client::{Arrival, Client, Habit};
use crate::process::{self, Running};
use crate::proxy::{RULE_FILE, Stage, free_addresses};
use crate::race::{median, verdict};

const TARGET_SECS: f64 = 5.0;
const TARGET_MIB: u64 = 512;
const GIVE_UP: Duration = Duration::from_secs(300);
/// Lets the last acknowledgements arrive before the next change.
const REST: Duration = Duration::from_secs(1);
const ROUTES_PER_HOST: u32 = 10;

#[derive(Args)]
pub struct Options {
    /// The services to measure [default: all]
    services: Vec<Service>,
    /// Version 4 of the Core Rule Set: the folder with crs-setup.conf.example and rules/
    #[arg(long, value_name = "FOLDER", env = "REDAN_CRS_DIR")]
    crs: PathBuf,
    /// Simulated Envoys, each with a connection of its own
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    clients: u32,
    /// Routes in the file, ten to a host and upstream
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    routes: u32,
    /// Rule changes without a stalled client, and as many with one
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    runs: u32,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Service {
    Ads,
    Ecds,
    DeltaEcds,
}

pub fn run(options: &Options, stage: &Stage) -> Result<()> {
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    println!(
        "### From saving a rule to {} clients, with {} routes\n\n\
         | Service | Modules | Sent to each | First client | All | All, one stalled | \
         Within {TARGET_SECS} s | Peak RSS | Under {TARGET_MIB} MiB | A ban, to all |\n\
         |---|---|--:|--:|--:|--:|---|--:|---|--:|",
        options.clients, options.routes
    );
    let services = match &options.services[..] {
        [] => Service::value_variants(),
        chosen => chosen,
    };
    for &service in services {
        for modules in [None, Some("/opt/redan")] {
            let row = runtime.block_on(measure(options, stage, service, modules));
            println!("{}", row.with_context(|| format!("measuring {service:?}"))?);
        }
    }
    Ok(())
}

async fn measure(
    options: &Options,
    stage: &Stage<'_>,
    service: Service,
    modules: Option<&str>,
) -> Result<String> {
    let mut fleet = Fleet::start(options, stage, service, modules).await?;
    fleet.join(Habit::Keeps);
    for number in 1..options.clients {
        fleet.join(Habit::Checks);
        // The port closes connections when too many are opening, and these clients do not try again.
        if number % 1000 == 0 {
            sleep(5 * REST).await;
        }
    }
    let (_, length) = fleet.receive().await?;

    let (mut first, mut all) = (Vec::new(), [Vec::new(), Vec::new()]);
    for _ in 0..options.runs {
        for (is_stalled, times) in [false, true].into_iter().zip(&mut all) {
            let stalled = is_stalled.then(|| fleet.client(Habit::Stalls).run(fleet.address));
            let stalled = stalled.map(tokio::spawn);
            sleep(REST).await;
            let saved = fleet.save_rule()?;
            let (arrivals, _) = fleet.receive().await?;
            first.push((arrivals[0] - saved).as_secs_f64());
            times.push((arrivals[arrivals.len() - 1] - saved).as_secs_f64());
            if let Some(stalled) = stalled {
                ensure!(
                    !stalled.is_finished(),
                    "the stalled client lost its connection"
                );
                stalled.abort();
            }
        }
    }
    let mut bans = Vec::new();
    for run in 0..options.runs {
        sleep(REST).await;
        bans.push(fleet.ban(run).await?);
    }
    let [flowing, stalled] = all.map(|times| median(&times));
    let peak = process::peak_resident_kib(fleet.redan.0.id())? / 1024;
    Ok(format!(
        "| {} | {} | {:.1} MB | {:.2} s | {flowing:.2} s | {stalled:.2} s | {} | {peak} MiB | {} | {:.2} s |",
        match service {
            Service::Ads => "ADS",
            Service::Ecds => "ECDS",
            Service::DeltaEcds => "ECDS, delta",
        },
        modules.map_or("inline", |_| "on the node"),
        length as f64 / 1e6,
        median(&first),
        verdict(flowing.max(stalled) <= TARGET_SECS),
        verdict(peak < TARGET_MIB),
        median(&bans),
    ))
}

struct Fleet {
    clients: JoinSet<Result<()>>,
    redan: Running,
    folder: TempDir,
    /// Holds a file that the configuration names.
    _crs: Crs,
    address: SocketAddr,
    admin: SocketAddr,
    service: Service,
    arrivals: (UnboundedSender<Arrival>, UnboundedReceiver<Arrival>),
    edition: u32,
}

impl Fleet {
    async fn start(
        options: &Options,
        stage: &Stage<'_>,
        service: Service,
        modules: Option<&str>,
    ) -> Result<Self> {
        let folder = TempDir::new()?;
        let [http, admin, address] = free_addresses()?;
        let mut config = format!("[admin]\nlisten = '{admin}'\n[xds]\nlisten = '{address}'\n");
        config.extend(modules.map(|folder| format!("modules = '{folder}'\n")));
        let gateway = matches!(service, Service::Ads).then_some((http, stage.origin));
        let crs = Crs::version_4(&options.crs)?;
        config += &policies(options, &crs, gateway);
        // In a folder of its own, as Redan watches it for changes.
        let path = folder.path().join("config/redan.toml");
        fs::create_dir(folder.path().join("config"))?;
        fs::write(&path, config)?;
        fs::write(path.with_file_name(RULE_FILE), rule(0))?;

        let log = folder.path().join("log");
        let mut command = stage.cores.on_proxy_core();
        command.arg(std::path::absolute(stage.redan)?);
        command.args(["serve", "--config"]).arg(path);
        let mut redan = Running(command.stderr(File::create(&log)?).spawn()?);
        let started = Instant::now();
        while TcpStream::connect(admin).await.is_err() {
            if redan.0.try_wait()?.is_some() || started.elapsed() > GIVE_UP {
                bail!("redan did not start:\n{}", fs::read_to_string(&log)?);
            }
            sleep(Duration::from_millis(50)).await;
        }
        Ok(Self {
            clients: JoinSet::new(),
            redan,
            folder,
            _crs: crs,
            address,
            admin,
            service,
            arrivals: unbounded_channel(),
            edition: 0,
        })
    }

    fn client(&self, habit: Habit) -> Client {
        Client {
            id: format!("node-{}", self.clients.len()),
            service: self.service,
            habit,
            arrivals: self.arrivals.0.clone(),
        }
    }

    fn join(&mut self, habit: Habit) {
        self.clients.spawn(self.client(habit).run(self.address));
    }

    /// The seconds until every client has acknowledged it.
    async fn ban(&self, number: u32) -> Result<f64> {
        let address = std::net::Ipv4Addr::from(number + 1);
        let ban = serde_json::json!({"addresses": [address], "timeout_secs": 50});
        let (admin, started) = (self.admin, Instant::now());
        let report = spawn_blocking(move || crate::client::post(admin, "/bans", &ban)).await??;
        let reached = report["acknowledged"].as_array().map_or(0, Vec::len);
        ensure!(
            reached == self.clients.len(),
            "the ban reached {reached} clients"
        );
        Ok(started.elapsed().as_secs_f64())
    }

    fn save_rule(&mut self) -> Result<Instant> {
        self.edition += 1;
        fs::write(
            self.folder.path().join("config").join(RULE_FILE),
            rule(self.edition),
        )?;
        Ok(Instant::now())
    }

    /// Waits until every client has the rule that was saved last. Returns when each had it, and
    /// the resource's size.
    async fn receive(&mut self) -> Result<(Vec<Instant>, usize)> {
        let mut all = Vec::new();
        while all.len() < self.clients.len() {
            tokio::select! {
                arrival = timeout(GIVE_UP, self.arrivals.1.recv()) => {
                    all.extend(arrival.context("the rule did not reach every client")?);
                }
                Some(ended) = self.clients.join_next() => ended??,
            }
        }
        let kept = all.iter().find_map(|arrival| arrival.kept.as_ref());
        let (kept, marker) = (
            kept.context("no client kept the rules")?,
            marker(self.edition),
        );
        ensure!(
            kept.windows(marker.len())
                .any(|text| text == marker.as_bytes()),
            "what was sent lacks the new rule"
        );
        let same = |a: &Arrival| (a.length, a.checksum) == (kept.len(), all[0].checksum);
        ensure!(all.iter().all(same), "the clients received different bytes");
        Ok((all.iter().map(|arrival| arrival.at).collect(), kept.len()))
    }
}

fn marker(edition: u32) -> String {
    format!("edition-{edition}-of-the-rules")
}

fn rule(edition: u32) -> String {
    let marker = marker(edition);
    format!("SecRule ARGS:edition \"@streq {marker}\" \"id:10,phase:2,deny,msg:'{marker}'\"\n")
}

/// The whole rule set on every route. A gateway also has its listener's and its origin's address.
fn policies(options: &Options, crs: &Crs, gateway: Option<(SocketAddr, SocketAddr)>) -> String {
    let mut rules = crs.paths();
    rules.push(RULE_FILE.to_owned());
    let rules = serde_json::Value::from(rules);
    let mut text =
        format!("[waf_profile.crs]\nmode = 'off'\nrules = {rules}\n[cache_profile.pages]\n");
    for route in 0..options.routes {
        let host = route / ROUTES_PER_HOST;
        text += &format!(
            "[[route]]\nhosts = ['store{host}.example.com']\npath = '/section{route}/{{*rest}}'\n\
             waf_profile = 'crs'\ncache_profile = 'pages'\n"
        );
        text.extend(gateway.map(|_| format!("upstream = 'store{host}'\n")));
    }
    if let Some((http, origin)) = gateway {
        text += &format!("[server]\nlisten_http = '{http}'\n[upstreams]\n");
        let hosts = 0..options.routes.div_ceil(ROUTES_PER_HOST);
        text.extend(hosts.map(|host| format!("store{host} = 'http://{origin}'\n")));
    }
    text
}
