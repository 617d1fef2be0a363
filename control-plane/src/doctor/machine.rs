//! Open files, cores, memory and AES.

use redan_config::schema::{File, RouteMode};
use redan_config::text::{counted, number};

use super::{Check, Finding};
use crate::machine::{self, SPARE_FILES};

/// What a file without `max_connections` is measured against.
const USUAL_CONNECTIONS: u64 = 4000;
/// Less leaves Redan, Envoy and a few workers' filters no room for bodies.
const LEAST_MIB: u64 = 256;

pub fn examine(file: Option<&File>) -> Vec<Finding> {
    let server = file.map(|file| &file.server);
    let open_files = machine::open_files();
    vec![
        files(open_files, server.and_then(|server| server.max_connections)),
        cores(server.and_then(|server| server.workers)),
        memory(machine::memory_mib(), file.map_or(0, cache_mib)),
        aes(),
    ]
}

fn files(limit: Option<u64>, max_connections: Option<u32>) -> Finding {
    let Some(limit) = limit else {
        return Check::Files.fine("there is no limit on open files");
    };
    let room = machine::connections_within(limit);
    let wanted = max_connections.map_or(USUAL_CONNECTIONS, u64::from);
    let message = format!(
        "{} open files allow about {} connections",
        number(limit),
        number(room)
    );
    let remedy = format!(
        "Raise the hard limit to {} or more: LimitNOFILE= in systemd, --ulimit nofile= in Docker, or /etc/security/limits.conf.",
        2 * wanted + SPARE_FILES
    );
    match max_connections {
        _ if room >= wanted => Check::Files.fine(message),
        None => Check::Files.warning(message, remedy),
        Some(_) => Check::Files.failure(
            format!("{message}, and `max_connections` is {}", number(wanted)),
            format!("{remedy} Or lower `max_connections`."),
        ),
    }
}

fn cores(workers: Option<u16>) -> Finding {
    let cores = machine::cores();
    let usable = format!("{} usable", counted(cores, "core"));
    match workers.map(u64::from) {
        None => Check::Cores.fine(usable),
        Some(workers) if workers <= cores => {
            Check::Cores.fine(format!("{usable}, for {}", counted(workers, "worker")))
        }
        Some(workers) => Check::Cores.warning(
            format!("{usable}, for {workers} workers, each with its own copy of the filters"),
            format!("Set `workers = {cores}` in [server]."),
        ),
    }
}

/// The budget, if this machine's Envoy caches at all.
fn cache_mib(file: &File) -> u64 {
    let mut routes = file.route.iter().filter(|_| file.is_gateway());
    let caches = routes
        .any(|route| route.cache_profile.is_some() || matches!(route.mode, RouteMode::StaticCache));
    let usual = redan_cache_core::Config::default().max_memory_mb;
    match caches {
        true => file.cache.max_memory_mb.unwrap_or(usual).into(),
        false => 0,
    }
}

fn memory(available: Option<(u64, &str)>, cache: u64) -> Finding {
    let Some((mib, place)) = available else {
        return Check::Memory.warning(
            "the amount of memory is not known without /proc/meminfo",
            format!("Make sure that {} MiB are free.", number(cache + LEAST_MIB)),
        );
    };
    let mut message = format!("{} MiB {place}", number(mib));
    let mut remedy = format!("Give Redan {} MiB or more", number(cache + LEAST_MIB));
    if cache > 0 {
        message += &format!(", of which the cache may take {}", number(cache));
        remedy += ", or lower `max_memory_mb` in [cache]";
    }
    match mib.saturating_sub(cache) {
        0 => Check::Memory.failure(message, remedy + "."),
        1..LEAST_MIB => Check::Memory.warning(message, remedy + "."),
        _ => Check::Memory.fine(message),
    }
}

fn aes() -> Finding {
    #[cfg(target_arch = "x86_64")]
    let in_hardware = is_x86_feature_detected!("aes") && is_x86_feature_detected!("pclmulqdq");
    #[cfg(target_arch = "aarch64")]
    let in_hardware = std::arch::is_aarch64_feature_detected!("aes");
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let in_hardware = false;
    match in_hardware {
        true => Check::Aes.fine("the processor has AES instructions"),
        false => Check::Aes.warning(
            "no AES instructions were found, so TLS costs more CPU",
            "In a virtual machine, pass the host's processor through (-cpu host in QEMU).",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doctor::report::Level;

    #[test]
    fn the_cache_must_leave_room_for_the_rest() {
        let levels = [256, 257, 512].map(|cache| memory(Some((512, "")), cache).level);
        assert_eq!(levels, [Level::Ok, Level::Warn, Level::Fail]);
    }
}
