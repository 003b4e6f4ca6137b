//! How much memory the process may use.

use std::path::Path;

/// The lowest limit of the process's cgroup and those above it, in bytes, if there is one.
pub fn memory_limit() -> Option<usize> {
    let groups = std::fs::read_to_string("/proc/self/cgroup").ok()?;
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max"),
            "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group: &Path| {
            let path = format!("{mount}{}/{file}", group.display());
            std::fs::read_to_string(path).ok()?.trim().parse::<usize>().ok()
        };
        Path::new(group).ancestors().filter_map(read).min()
    });
    // Version 1 of cgroups writes "no limit" as a number near 2^63.
    limits.min().filter(|limit| (*limit as u64) < 1 << 50)
}
