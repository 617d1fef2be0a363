//! How much this process and its children may use.

use std::fs;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Context;
use rustix::process::{Resource, getrlimit};
use tempfile::TempDir;

/// For listeners, logs, event loops and health checks.
pub const SPARE_FILES: u64 = 256;

/// The hard limit, to which Envoy raises its soft one.
pub fn open_files() -> Option<u64> {
    getrlimit(Resource::Nofile).maximum
}

/// A proxied connection takes a second file for its upstream.
pub fn connections_within(open_files: u64) -> u64 {
    open_files.saturating_sub(SPARE_FILES) / 2
}

/// This heeds the affinity and a cgroup's quota.
pub fn cores() -> u64 {
    std::thread::available_parallelism().map_or(1, |count| count.get() as u64)
}

/// With the place that sets the limit.
pub fn memory_mib() -> Option<(u64, &'static str)> {
    available_mib(Path::new("/"))
}

fn available_mib(root: &Path) -> Option<(u64, &'static str)> {
    let info = fs::read_to_string(root.join("proc/meminfo")).ok()?;
    let total = info
        .lines()
        .find_map(|line| line.strip_prefix("MemTotal:"))?;
    let machine = total.trim_end_matches("kB").trim().parse::<u64>().ok()? >> 10;
    Some(match cgroup_bytes(root).map(|bytes| bytes >> 20) {
        Some(limit) if limit < machine => (limit, "in this cgroup"),
        _ => (machine, "in this machine"),
    })
}

/// The lowest limit of this process's cgroup and those above it, in version 2 or 1.
fn cgroup_bytes(root: &Path) -> Option<u64> {
    let groups = fs::read_to_string(root.join("proc/self/cgroup")).ok()?;
    let lowest = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, file) = match controllers {
            "" => ("sys/fs/cgroup", "memory.max"),
            "memory" => ("sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let limit = |group: &Path| {
            let text = fs::read_to_string(root.join(mount).join(group).join(file)).ok()?;
            text.trim().parse::<u64>().ok()
        };
        Path::new(path).ancestors().filter_map(limit).min()
    };
    groups.lines().filter_map(lowest).min()
}

/// A temporary folder that only this user can enter.
pub fn private_folder() -> anyhow::Result<TempDir> {
    tempfile::Builder::new()
        .prefix("redan-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir()
        .context("cannot create a temporary folder; set TMPDIR to a writable one")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_above_the_process_counts_in_either_version_of_cgroups() {
        for (own, folder, file) in [
            ("0::/pod/box\n", "sys/fs/cgroup/pod", "memory.max"),
            (
                "4:memory:/pod/box\n0::/\n",
                "sys/fs/cgroup/memory/pod",
                "memory.limit_in_bytes",
            ),
        ] {
            let root = tempfile::tempdir().unwrap();
            let write = |path: &str, text: &str| {
                let path = root.path().join(path);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, text).unwrap();
            };
            write("proc/meminfo", "MemTotal:        8388608 kB\n");
            write("proc/self/cgroup", own);
            write(&format!("{folder}/box/{file}"), "max\n");
            assert_eq!(available_mib(root.path()), Some((8192, "in this machine")));
            write(&format!("{folder}/{file}"), "536870912\n");
            assert_eq!(available_mib(root.path()), Some((512, "in this cgroup")));
        }
    }
}
