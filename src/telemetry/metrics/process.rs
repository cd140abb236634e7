//! What the process costs. Where there is no `/proc`, processor time and memory read 0.

use std::sync::{Arc, Mutex, PoisonError};

use prometheus::{Counter, IntGauge, Registry, Result};

use super::register;

/// Linux reports processor time in these, whatever its own clock does.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Clone)]
pub struct Process {
    /// Locked, or two scrapes at once would both add the same difference.
    cpu: Arc<Mutex<Counter>>,
    memory: IntGauge,
    tasks: IntGauge,
}

impl Process {
    pub fn new(registry: &Registry) -> Result<Self> {
        let gauge = |name, help| register(registry, IntGauge::new(name, help)?);
        let started = gauge("process_start_time_seconds", "When the process started.")?;
        started.set(chrono::Utc::now().timestamp());
        let cpu = Counter::new("process_cpu_seconds_total", "User and system processor time.")?;
        Ok(Self {
            cpu: Arc::new(Mutex::new(register(registry, cpu)?)),
            memory: gauge("process_resident_memory_bytes", "Resident memory.")?,
            tasks: gauge("echelon_tasks", "Asynchronous tasks that are alive.")?,
        })
    }

    pub fn measure(&self) {
        if let Some(seconds) = cpu_seconds() {
            let cpu = self.cpu.lock().unwrap_or_else(PoisonError::into_inner);
            cpu.inc_by((seconds - cpu.get()).max(0.0));
        }
        self.memory.set(resident_bytes().unwrap_or(0));
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let tasks = runtime.metrics().num_alive_tasks();
            self.tasks.set(tasks.try_into().unwrap_or(i64::MAX));
        }
    }
}

fn cpu_seconds() -> Option<f64> {
    let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
    // The program's name comes before the numbers, and may hold spaces. See proc_pid_stat(5).
    let (_, fields) = stat.rsplit_once(')')?;
    let user_and_system = fields.split_whitespace().skip(11).take(2);
    let ticks: Option<f64> = user_and_system.map(|ticks| ticks.parse::<f64>().ok()).sum();
    Some(ticks? / TICKS_PER_SECOND)
}

fn resident_bytes() -> Option<i64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    let kibibytes: i64 = line.split_whitespace().next()?.parse().ok()?;
    kibibytes.checked_mul(1024)
}
