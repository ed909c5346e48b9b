//! What a running server holds, as the kernel counts it.

use std::fs;

use runnev_testbed::server::Server;

use crate::faults::caps::size;

pub(super) const MIB: usize = 1 << 20;

/// How many bytes a test sends.
pub(super) fn volume() -> usize {
    size("RUNNEV_TEST_MEGABYTES", 40) * 1_000_000
}

/// A budget that is to the volume what its `default` is to the full 300 MB.
pub(super) fn scaled(default: usize) -> usize {
    default.min(volume() / 1_000_000 * default / 300)
}

pub(super) struct Usage(u32);

impl Usage {
    pub(super) fn of(server: &mut Server) -> Self {
        Self(server.process().child().id())
    }

    /// The most resident bytes that it has had. The count is rough, and can fall a little.
    pub(super) fn peak(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0)).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        let kib = line.unwrap().trim_end_matches("kB").trim();
        kib.parse::<usize>().unwrap() << 10
    }

    pub(super) fn sockets(&self) -> usize {
        let entries = fs::read_dir(format!("/proc/{}/fd", self.0)).unwrap();
        let targets = entries.filter_map(|entry| entry.ok()?.path().read_link().ok());
        targets
            .filter(|target| target.to_string_lossy().starts_with("socket:"))
            .count()
    }
}
