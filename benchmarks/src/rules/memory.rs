//! What forty profiles on one rule set take of a worker, as its automata warm up.

use anyhow::{Context, Result};

use super::bodies::{Bodies, CONTENTS, LAYOUTS};
use super::runner::Expect;
use super::{Bench, host, paranoia};
use crate::client::Connection;
use crate::process::largest_wasm_memory;
use crate::proxy::Proxy;
use crate::race::verdict;
use crate::workload::Request;
use crate::workload::{GET, JSON_1K, JSON_100K};

const PROFILES: u32 = 40;
const TARGET_MIB: f64 = 32.0;

pub fn measure(bench: &Bench) -> Result<()> {
    let stage = bench.stage;
    let start = |routes: &str| Proxy::redan(stage, stage.cores.on_proxy_core(), routes);
    let proxy = start(&bench.profiles(PROFILES))?;
    let floor = start(include_str!("../../setups/no-rules.toml"))?;
    let bodies = Bodies::new(&bench.crs)?;
    let report = |after: &str| -> Result<()> {
        let memory = largest_wasm_memory(proxy.workers[0])? as f64 / f64::from(1 << 20);
        println!(
            "| {after} | {memory:.1} | {TARGET_MIB}: {} | {} | {} |",
            verdict(memory <= TARGET_MIB),
            proxy.resident_kib()? / 1024,
            floor.resident_kib()? / 1024,
        );
        Ok(())
    };
    let mut connections = [
        Connection::open(proxy.address)?,
        Connection::open(floor.address)?,
    ];
    // The profiles take turns, and the floor gets the same requests.
    let mut send = |count: u32, expect: Expect, request: &dyn Fn(usize) -> Request| {
        (0..count).try_for_each(|index| {
            let profile = index % PROFILES;
            let mut request = request(index as usize);
            request.head = (request.head).replacen("store.example.com", &host(profile), 1);
            let bytes = request.to_bytes();
            connections[1].exchange(&bytes)?;
            let status = connections[0].exchange(&bytes)?.status;
            let expect = match expect {
                Expect::Pass if paranoia(profile) > 1 => Expect::Verdict,
                _ => expect,
            };
            expect.check(status).context(host(profile))
        })
    };

    println!(
        "### Memory with {PROFILES} profiles and one worker, in MiB\n\n\
         | After | The worker's Wasm memory | Target | Envoy's RSS | RSS without rules |\n\
         |---|--:|---|--:|--:|"
    );
    report("the start")?;
    send(2000, Expect::Pass, &|index| GET.request(index))?;
    send(2000, Expect::Pass, &|index| JSON_1K.request(index))?;
    send(PROFILES, Expect::Pass, &|index| JSON_100K.request(index))?;
    send(PROFILES, Expect::Block, &|index| JSON_1K.attack(index))?;
    report("ordinary requests and injections")?;
    for (_, content) in CONTENTS {
        for (_, layout) in LAYOUTS {
            let request = |index| bodies.request(content, layout, 10_000, index as u64);
            send(PROFILES, Expect::Verdict, &request)?;
        }
    }
    report("hostile forms of 10 KB too")
}
