//! A temporary folder and a process group that end with this process, however it ends.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};

const PROGRAMS: [&str; 11] = [
    "etcd",
    "etcdctl",
    "kube-apiserver",
    "kube-controller-manager",
    "kubectl",
    "redis-server",
    "argocd",
    "helm",
    "kustomize",
    "git",
    "openssl",
];

/// The programs that a bed needs and `PATH` lacks.
pub fn missing_programs() -> Vec<&'static str> {
    PROGRAMS.into_iter().filter(|name| folder_of(name).is_none()).collect()
}

/// The folder of `PATH` that holds a program.
pub fn folder_of(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).find(|dir| dir.join(program).is_file())
}

/// No destructor runs on SIGKILL, or for a static, but the kernel always closes our end of a
/// pipe. This script waits for that. It tries again because a dying process may still write.
const SWEEPER: &str = r#"
trap '' INT TERM HUP
read -r _
kill -s KILL -- "-$1" 2>/dev/null
for _ in 1 2 3 4 5; do rm -rf "$2" 2>/dev/null && exit; sleep 1; done
"#;

/// Owns the files and processes of one bed.
pub struct Sandbox {
    dir: PathBuf,
    logs: PathBuf,
    group: i32,
    /// Leads the process group, so that the group outlives any one program.
    leader: Child,
    sweeper: Child,
    names: AtomicUsize,
}

impl Sandbox {
    /// Logs go with the folder, unless `TESTBED_LOGS` names a place to keep them.
    pub fn new() -> Result<Arc<Self>> {
        // Fails only if a provider is installed already.
        #[allow(deprecated, reason = "ring is enough for loopback, and is what echelon builds")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let dir = tempfile::Builder::new().prefix("testbed-").tempdir()?;
        let leader = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::null()).process_group(0).spawn()?;
        let group = i32::try_from(leader.id())?;
        // It inherits standard error: whoever reads our output to its end waits for the sweep.
        let sweeper = Command::new("sh")
            .args(["-c", SWEEPER, "testbed-sweeper", &group.to_string()])
            .arg(dir.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .process_group(0)
            .spawn()?;
        let dir = dir.keep();
        let logs = match std::env::var_os("TESTBED_LOGS") {
            Some(kept) => Path::new(&kept).join(dir.file_name().unwrap_or_default()),
            None => dir.join("logs"),
        };
        std::fs::create_dir_all(&logs)?;
        Ok(Arc::new(Self { dir, logs, group, leader, sweeper, names: AtomicUsize::new(0) }))
    }

    /// A new path, ending in `name`, that nothing else in the sandbox uses.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(self.unique(name))
    }

    /// A new, empty folder.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let path = self.path(name);
        std::fs::create_dir(&path)?;
        Ok(path)
    }

    /// A new file that holds `contents`.
    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path(name);
        std::fs::write(&path, contents).with_context(|| format!("writing {}", path.display()))?;
        Ok(path)
    }

    pub(crate) fn log_path(&self, name: &str) -> PathBuf {
        self.logs.join(self.unique(&format!("{name}.log")))
    }

    /// A command that dies with the sandbox. Of the caller's environment it sees only `PATH`,
    /// so that no real kubeconfig, proxy or Git setting can reach it.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .env("HOME", &self.dir)
            .env("TMPDIR", &self.dir)
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .stdin(Stdio::null())
            .process_group(self.group);
        command
    }

    fn unique(&self, name: &str) -> String {
        format!("{}-{name}", self.names.fetch_add(1, Ordering::Relaxed))
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // `wait` closes the child's standard input first.
        let _ = self.sweeper.wait();
        let _ = self.leader.wait();
    }
}

/// A background task that ends when this is dropped.
pub struct Task(tokio::task::JoinHandle<()>);

impl Task {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use nix::sys::signal::{Signal, killpg};
    use nix::unistd::Pid;

    use super::*;

    const OWNER: &str = "TESTBED_PLAY_OWNER";

    /// The test runs itself as the sandbox's owner. The owner's programs hold its standard output,
    /// and the sweeper its standard error, so both end only when all of them are gone.
    #[test]
    fn nothing_outlives_an_owner_that_is_interrupted_or_killed() -> Result<()> {
        if std::env::var_os(OWNER).is_some() {
            let sandbox = Sandbox::new()?;
            let mut with_grandchild = sandbox.command("sh");
            with_grandchild.args(["-c", "sleep 60 & echo \"in $HOME\"; wait; echo survived"]).status()?;
            return Ok(());
        }
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            let mut owner = Command::new(std::env::current_exe()?)
                .args(["nothing_outlives_an_owner", "--nocapture"])
                .env(OWNER, "1")
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .process_group(0)
                .spawn()?;
            let mut lines = BufReader::new(owner.stdout.take().context("no output")?).lines().map_while(Result::ok);
            let dir = lines.find_map(|line| Some(PathBuf::from(line.split_once("in ")?.1))).context("no folder")?;
            assert!(dir.is_dir());

            // To the whole group, as a terminal or a CI runner sends it.
            killpg(Pid::from_raw(owner.id().try_into()?), signal)?;
            assert_eq!(lines.collect::<Vec<_>>(), [""; 0], "after {signal}");
            owner.wait_with_output()?;
            assert!(!dir.exists(), "after {signal}");
        }
        Ok(())
    }
}
