//! A process's memory, from `/proc`. All sizes are in bytes.

use std::{fs, io};

pub fn resident(pid: u32) -> io::Result<u64> {
    status(pid, "VmRSS:")
}

pub fn peak_resident(pid: u32) -> io::Result<u64> {
    status(pid, "VmHWM:")
}

/// Makes the peak start again from the present size.
pub fn reset_peak(pid: u32) -> io::Result<()> {
    fs::write(format!("/proc/{pid}/clear_refs"), "5")
}

/// The size of each Wasm VM's memory, which never shrinks. V8 follows each such memory with a
/// reserved range that reaches past all that a 32-bit address and offset can name.
pub fn wasm(pid: u32) -> io::Result<Vec<u64>> {
    let maps = fs::read_to_string(format!("/proc/{pid}/maps"))?;
    let parse = |line: &str| {
        let (start, rest) = line.split_once('-')?;
        let (end, rest) = rest.split_once(' ')?;
        let [start, end] = [start, end].map(|hex| u64::from_str_radix(hex, 16).ok());
        Some((end? - start?, rest.starts_with("rw")))
    };
    let ranges: Vec<_> = maps.lines().filter_map(parse).collect();
    let memory = |pair: &[(u64, bool)]| match *pair {
        [(size, true), (guard, false)] if guard > 4 << 30 && size % (64 << 10) == 0 => Some(size),
        _ => None,
    };
    Ok(ranges.windows(2).filter_map(memory).collect())
}

fn status(pid: u32, name: &str) -> io::Result<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix(name));
    let kib = line.and_then(|line| line.split_whitespace().next()?.parse::<u64>().ok());
    let kib = kib.ok_or_else(|| io::Error::other(format!("process {pid} has no {name}")))?;
    Ok(kib << 10)
}
