//! A local Git repository that Argo CD reads by its `file://` URL.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use crate::{Sandbox, run};

/// Its branch is `main`. A commit is pushed as soon as it is made, but no app hears of it until
/// it is refreshed.
pub struct GitRepo {
    dir: PathBuf,
    sandbox: Arc<Sandbox>,
}

impl GitRepo {
    pub async fn create(sandbox: &Arc<Sandbox>, name: &str) -> Result<Self> {
        let repo = Self { dir: sandbox.folder(name)?, sandbox: sandbox.clone() };
        repo.git(&["init", "--initial-branch=main", "--template="]).await?;
        Ok(repo)
    }

    pub fn url(&self) -> String {
        format!("file://{}", self.dir.display())
    }

    /// Writes a file for the next commit. `contents` may be text or a JSON value.
    pub fn write(&self, path: &str, contents: impl Display) -> Result<()> {
        let path = self.dir.join(path);
        std::fs::create_dir_all(path.parent().unwrap_or(&self.dir))?;
        Ok(std::fs::write(path, contents.to_string())?)
    }

    pub fn remove(&self, path: &str) -> Result<()> {
        Ok(std::fs::remove_file(self.dir.join(path))?)
    }

    /// Commits every change, and returns the commit's SHA.
    pub async fn commit(&self, message: &str) -> Result<String> {
        self.git(&["add", "--all"]).await?;
        self.git(&["commit", "--allow-empty", "--message", message]).await?;
        self.head().await
    }

    pub async fn revert(&self, sha: &str) -> Result<String> {
        self.git(&["revert", "--no-edit", sha]).await?;
        self.head().await
    }

    /// Moves the branch back to `sha`.
    pub async fn force_push(&self, sha: &str) -> Result<()> {
        self.git(&["reset", "--hard", sha]).await.map(drop)
    }

    pub async fn head(&self) -> Result<String> {
        self.git(&["rev-parse", "HEAD"]).await
    }

    /// Runs any Git command, and returns what it printed.
    pub async fn git(&self, args: &[&str]) -> Result<String> {
        let mut command = self.sandbox.command("git");
        command
            .current_dir(&self.dir)
            .args(["-c", "user.name=developer", "-c", "user.email=developer@example.invalid"])
            .args(["-c", "maintenance.auto=false"])
            .args(args);
        Ok(run(command, "").await?.success()?.trim().to_owned())
    }
}
