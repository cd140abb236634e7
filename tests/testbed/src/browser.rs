//! One page in a headless Chromium. `tests/browser/driver.js` does the driving, and has the commands.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::chart::ROOT;
use crate::harness::say_skipped;
use crate::wait::patience;
use crate::{Sandbox, folder_of};

const NAMES: [&str; 3] = ["chromium", "chromium-browser", "google-chrome"];

/// The browser ends when its driver's input does.
pub struct Browser {
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
    _driver: Child,
}

/// The browser's path, if it and its driver are installed.
fn find() -> Result<PathBuf> {
    let has_driver =
        folder_of("node").is_some() && Path::new(ROOT).join("tests/browser/node_modules/playwright-core").exists();
    ensure!(has_driver, "it needs Node.js and npm, with which scripts/test installs the browser's driver");
    NAMES.iter().find_map(|name| Some(folder_of(name)?.join(name))).context("it needs Chromium on PATH")
}

/// Gives `body` to `run` if there is a browser. Otherwise the test passes unrun, and says so; in CI it fails.
pub fn with_browser<Body>(run: fn(Body), body: Body) {
    let Err(lack) = find() else { return run(body) };
    assert!(std::env::var("CI").as_deref() != Ok("true"), "{lack}");
    say_skipped(&format!("{}, since {lack}", std::thread::current().name().unwrap_or("a test")));
}

impl Browser {
    pub fn start(sandbox: &Sandbox) -> Result<Self> {
        let mut command = Command::from(sandbox.command("node"));
        command.arg(format!("{ROOT}/tests/browser/driver.js")).arg(find()?).arg(patience().as_millis().to_string());
        let mut driver = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (input, output) = driver.stdin.take().zip(driver.stdout.take()).context("the driver has no pipes")?;
        Ok(Self { input, output: BufReader::new(output).lines(), _driver: driver })
    }

    /// A command's name, and its arguments.
    pub async fn call(&mut self, command: &[&str]) -> Result<Value> {
        self.input.write_all(format!("{}\n", json!(command)).as_bytes()).await?;
        let mut answer: Value =
            serde_json::from_str(&self.output.next_line().await?.context("the browser has ended")?)?;
        if let Some(error) = answer["error"].as_str() {
            bail!("{command:?}: {error}");
        }
        Ok(answer["value"].take())
    }

    pub async fn open(&mut self, url: &str) -> Result<()> {
        self.call(&["open", url]).await.map(drop)
    }

    /// Waits until an element that the selector matches shows the text.
    pub async fn sees(&mut self, selector: &str, text: &str) -> Result<()> {
        self.call(&["sees", selector, text]).await.map(drop)
    }

    /// Waits for the button of this name, and presses it.
    pub async fn push(&mut self, button: &str) -> Result<()> {
        self.call(&["click", "button", button]).await.map(drop)
    }

    pub async fn follow(&mut self, link: &str) -> Result<()> {
        self.call(&["click", "link", link]).await.map(drop)
    }

    /// The names of the buttons that would make a request.
    pub async fn requests_offered(&mut self) -> Result<Value> {
        self.call(&["evaluate", "[...document.querySelectorAll('[data-ask]')].map((it) => it.innerText)"]).await
    }

    /// Fails on a message in the console, or on a serious fault of accessibility at this width and in this colour scheme.
    pub async fn ensure_sound(&mut self, width: u32, scheme: &str) -> Result<()> {
        self.call(&["resize", &width.to_string(), scheme]).await?;
        for check in ["audit", "complaints"] {
            let faults = self.call(&[check]).await?;
            ensure!(faults == json!([]), "{} at {width} pixels, {scheme}: {faults:#}", self.call(&["url"]).await?);
        }
        Ok(())
    }
}
