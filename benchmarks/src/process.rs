//! Starts processes on a chosen core, and reads their CPU time and memory from `/proc`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use redan_harness::memory;
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, prlimit, setrlimit};

/// The proxy has one core to itself. The load and the origin share another.
#[derive(Clone, Copy)]
pub struct Cores {
    pub proxy: usize,
    pub load: usize,
}

impl Cores {
    /// Chooses the cores, and moves this thread, with all that it starts later, to the load's.
    #[cfg(target_os = "linux")]
    pub fn claim() -> Result<Self> {
        use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

        let allowed = sched_getaffinity(None)?;
        let mut cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
        let (Some(load), Some(proxy)) = (cores.next(), cores.next()) else {
            bail!("the benchmark needs two cores");
        };
        let mut own = CpuSet::new();
        own.set(load);
        sched_setaffinity(None, &own)?;
        Ok(Self { proxy, load })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn claim() -> Result<Self> {
        bail!("the benchmark needs Linux, to pin processes and read their CPU time")
    }

    pub fn on_proxy_core(self) -> Command {
        on_cores(&self.proxy.to_string())
    }

    pub fn on_both_cores(self) -> Command {
        on_cores(&format!("{},{}", self.proxy, self.load))
    }
}

fn on_cores(list: &str) -> Command {
    let mut command = Command::new("taskset");
    command.args(["--cpu-list", list]);
    command
}

/// A child that is asked to stop, and waited for, when dropped.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
            let _ = self.0.wait();
        }
    }
}

pub fn children(parent: u32) -> Result<Vec<u32>> {
    let mut found = Vec::new();
    for entry in fs::read_dir("/proc")? {
        if let Ok(pid) = entry?.file_name().to_string_lossy().parse()
            && status_field(pid, "PPid:").is_ok_and(|ppid| ppid == u64::from(parent))
        {
            found.push(pid);
        }
    }
    Ok(found)
}

pub fn command_line(pid: u32) -> Result<String> {
    Ok(fs::read_to_string(format!("/proc/{pid}/cmdline"))?)
}

/// The time that all threads have run.
pub fn cpu_time(pid: u32) -> Result<Duration> {
    threads(pid)?.iter().map(|thread| run_time(thread)).sum()
}

/// The same in ticks of 10 ms, with the threads that have ended.
pub fn coarse_cpu_time(pid: u32) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, fields) = stat.rsplit_once(") ").context("an unknown form of stat")?;
    let ticks = fields.split(' ').skip(11).take(2).map(first_number);
    Ok(Duration::from_millis(10 * ticks.sum::<Result<u64>>()?))
}

/// The time that each thread has run whose name starts so.
pub fn thread_times(pid: u32, name: &str) -> Result<Vec<Duration>> {
    let mut times = Vec::new();
    for thread in threads(pid)? {
        if fs::read_to_string(thread.join("comm"))?.starts_with(name) {
            times.push(run_time(&thread)?);
        }
    }
    Ok(times)
}

fn threads(pid: u32) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(format!("/proc/{pid}/task"));
    let entries = entries.with_context(|| format!("process {pid} has ended"))?;
    entries.map(|entry| Ok(entry?.path())).collect()
}

/// `schedstat` counts nanoseconds; `stat` only 10 ms ticks.
fn run_time(thread: &Path) -> Result<Duration> {
    let schedstat = fs::read_to_string(thread.join("schedstat"))?;
    Ok(Duration::from_nanos(first_number(&schedstat)?))
}

pub fn resident_kib(pid: u32) -> Result<u64> {
    Ok(memory::resident(pid)? >> 10)
}

pub fn peak_resident_kib(pid: u32) -> Result<u64> {
    Ok(memory::peak_resident(pid)? >> 10)
}

pub fn largest_wasm_memory(pid: u32) -> Result<u64> {
    (memory::wasm(pid)?.into_iter().max()).context("Envoy has no Wasm memory")
}

/// Has the kernel refuse a running process the memory that would take its RSS past `mib`. The limit is
/// on writable addresses, of which V8 has already reserved 512 MiB for each VM's code.
pub fn cap_memory(pid: u32, mib: u64) -> Result<()> {
    ensure!(
        peak_resident_kib(pid)? <= mib << 10,
        "it took more than {mib} MiB to start"
    );
    let kib = status_field(pid, "VmData:")? + (mib << 10) - resident_kib(pid)?;
    let [current, maximum] = [Some(kib << 10); 2];
    let pid = Pid::from_raw(pid.try_into()?).context("no such process")?;
    prlimit(Some(pid), Resource::Data, Rlimit { current, maximum })?;
    Ok(())
}

/// Lets this process and its children open as many files as they may.
pub fn allow_many_files() -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let current = maximum;
    Ok(setrlimit(Resource::Nofile, Rlimit { current, maximum })?)
}

fn status_field(pid: u32, name: &str) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let value = status.lines().find_map(|line| line.strip_prefix(name));
    first_number(value.with_context(|| format!("process {pid} has no {name}"))?)
}

fn first_number(text: &str) -> Result<u64> {
    Ok(text.split_whitespace().next().unwrap_or_default().parse()?)
}
