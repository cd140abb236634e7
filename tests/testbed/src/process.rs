//! Programs: long-lived ones that can be stopped and started again, and ones run to their end.

use std::fs::File;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
pub use nix::sys::signal::Signal;
use nix::unistd::Pid;
use tokio::io::AsyncWriteExt;

use crate::Sandbox;
use crate::wait::{eventually, patience, until};

/// A server in a sandbox, with its output in a log. Dropping it kills it.
pub struct Process {
    name: String,
    log: PathBuf,
    command: Mutex<Command>,
    child: Mutex<Option<Child>>,
    _sandbox: Arc<Sandbox>,
}

impl Process {
    /// Starts `command`, which should come from [`Sandbox::command`].
    pub fn spawn(sandbox: &Arc<Sandbox>, name: &str, command: Command) -> Result<Self> {
        let process = Self {
            name: name.to_owned(),
            log: sandbox.log_path(name),
            command: Mutex::new(command),
            child: Mutex::new(None),
            _sandbox: sandbox.clone(),
        };
        process.start()?;
        Ok(process)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Starts it again, on the same ports and files, unless it is running.
    pub fn start(&self) -> Result<()> {
        if self.is_running() {
            return Ok(());
        }
        let log = File::options().create(true).append(true).open(&self.log)?;
        let mut command = self.command.lock().unwrap();
        let child = command.stdout(log.try_clone()?).stderr(log).spawn();
        *self.child.lock().unwrap() = Some(child.with_context(|| format!("starting {}", self.name))?);
        Ok(())
    }

    /// SIGKILL; it is gone when this returns.
    pub fn kill(&self) {
        if let Some(child) = self.child.lock().unwrap().as_mut() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    pub fn restart(&self) -> Result<()> {
        self.kill();
        self.start()
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        let pid = self.pid().with_context(|| format!("{} is not running", self.name))?;
        Ok(nix::sys::signal::kill(Pid::from_raw(pid.try_into()?), signal)?)
    }

    /// The process id, while it runs.
    pub fn pid(&self) -> Option<u32> {
        let mut child = self.child.lock().unwrap();
        let child = child.as_mut()?;
        matches!(child.try_wait(), Ok(None)).then(|| child.id())
    }

    /// How many TCP connections it has open to the port of a loopback URL. Linux only.
    pub fn connections_to(&self, url: &str) -> usize {
        let port = url.rsplit(':').next().and_then(|port| port.parse::<u16>().ok());
        let (pid, remote) = (self.pid().unwrap_or(0), format!(":{:04X}", port.unwrap_or(0)));
        let files = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten();
        let files: Vec<_> = files.filter_map(|file| file.ok()?.path().read_link().ok()).collect();
        let table = std::fs::read_to_string(format!("/proc/{pid}/net/tcp")).unwrap_or_default();
        let is_one = |row: &&str| {
            let columns: Vec<_> = row.split_whitespace().collect();
            columns[2].ends_with(&remote) && files.contains(&format!("socket:[{}]", columns[9]).into())
        };
        table.lines().filter(is_one).count()
    }

    pub fn is_running(&self) -> bool {
        self.pid().is_some()
    }

    /// Waits for it to end by itself.
    pub async fn exited(&self) -> Result<ExitStatus> {
        until(&format!("{} exits", self.name), || !self.is_running()).await?;
        let mut child = self.child.lock().unwrap();
        Ok(child.as_mut().context("never started")?.wait()?)
    }

    /// Waits until `probe` succeeds, and gives up at once if the process dies.
    pub async fn until_ready<F>(&self, probe: impl FnMut() -> F) -> Result<()>
    where
        F: Future<Output = Result<()>>,
    {
        let what = format!("{} is ready", self.name);
        let outcome = tokio::select! {
            ready = eventually(&what, probe) => ready,
            Ok(status) = self.exited() => Err(anyhow::anyhow!("{} ended: {status}", self.name)),
        };
        outcome.with_context(|| format!("the log of {} ends:\n{}", self.name, self.tail("", 15)))
    }

    /// Waits until it accepts connections on `port`.
    pub async fn until_listening(&self, port: u16) -> Result<()> {
        self.until_ready(|| async move {
            tokio::net::TcpStream::connect(("127.0.0.1", port)).await?;
            Ok(())
        })
        .await
    }

    /// Everything it has printed, across restarts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// The last `count` lines of the log that contain `text`, cut to a readable width.
    pub fn tail(&self, text: &str, count: usize) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().filter(|line| line.contains(text)).collect();
        let last = lines.iter().skip(lines.len().saturating_sub(count));
        last.flat_map(|line| line.chars().take(400).chain(['\n'])).collect()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// What a finished command left.
#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Standard output, if it succeeded.
    pub fn success(self) -> Result<String> {
        ensure!(self.code == Some(0), "the command failed: {self:#?}");
        Ok(self.stdout)
    }

    /// Standard error, if it failed.
    pub fn failure(self) -> Result<String> {
        ensure!(self.code != Some(0), "the command succeeded: {self:#?}");
        Ok(self.stderr)
    }
}

/// Runs `command` to its end, with `input` on its standard input.
pub async fn run(command: Command, input: &str) -> Result<Output> {
    let program = command.get_program().display().to_string();
    let mut child = tokio::process::Command::from(command)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .with_context(|| format!("starting {program}"))?;
    let mut stdin = child.stdin.take().context("no standard input")?;
    // A program may exit without reading; its exit code tells the story.
    let feed = async move { stdin.write_all(input.as_bytes()).await.ok() };
    let finish = tokio::time::timeout(patience(), child.wait_with_output());
    let (_, Ok(output)) = tokio::join!(feed, finish) else {
        bail!("{program} did not finish");
    };
    let output = output?;
    Ok(Output {
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    })
}
