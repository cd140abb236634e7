//! What a process has used, from Linux's /proc.

use std::time::Duration;

use anyhow::{Context, Result};

use crate::Process;

/// The kernel reports processor time in hundredths of a second, whatever its own tick.
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// User and system, of all threads.
    pub cpu: Duration,
    pub rss: u64,
    pub peak_rss: u64,
}

impl Usage {
    pub fn of(process: &Process) -> Result<Self> {
        let pid = process.pid();
        let pid = pid.with_context(|| format!("{} has ended:\n{}", process.name(), process.tail("", 20)))?;
        let read =
            |file| std::fs::read_to_string(format!("/proc/{pid}/{file}")).context("the benchmark needs Linux's /proc");
        let (stat, status) = (read("stat")?, read("status")?);
        let after_name = stat.rsplit_once(')').context("an odd /proc/PID/stat")?.1;
        let ticks = after_name.split_whitespace().skip(11).take(2).map(str::parse::<u32>);
        let bytes = |key| {
            let line = status.lines().find_map(|line| line.strip_prefix(key));
            let kibibytes = line.and_then(|line| line.split_whitespace().next()?.parse::<u64>().ok());
            kibibytes.map(|size| size << 10).context("an odd /proc/PID/status")
        };
        Ok(Self { cpu: TICK * ticks.sum::<Result<u32, _>>()?, rss: bytes("VmRSS:")?, peak_rss: bytes("VmHWM:")? })
    }
}

/// Waits until the process has used under a twentieth of a core for two seconds.
pub async fn until_quiet(process: &Process) -> Result<()> {
    const SPELL: Duration = Duration::from_secs(2);
    for _ in 0..300 {
        let before = Usage::of(process)?.cpu;
        tokio::time::sleep(SPELL).await;
        if Usage::of(process)?.cpu - before < SPELL / 20 {
            return Ok(());
        }
    }
    anyhow::bail!("{} never came to rest:\n{}", process.name(), process.tail("", 20))
}
