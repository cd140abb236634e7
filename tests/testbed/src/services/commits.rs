//! The commit statuses of GitHub and GitLab.

use serde_json::json;

use super::{Call, Judged, Services, answer, keys, link, one_of, require, string};

#[derive(Clone, Debug)]
pub struct CommitStatus {
    pub repository: String,
    pub sha: String,
    pub name: String,
    pub state: String,
    pub description: String,
}

impl CommitStatus {
    fn read(
        call: &Call<'_>,
        repository: &str,
        sha: &str,
        name_key: &str,
        states: &[&str],
        most: usize,
    ) -> Result<Self, String> {
        let body = &call.body;
        keys(body, &["state", name_key, "description", "target_url"])?;
        require(sha.len() == 40 && sha.bytes().all(|byte| byte.is_ascii_hexdigit()), "no commit has this name")?;
        body.get("target_url").map_or(Ok(()), |_| link(body, "target_url", 255))?;
        Ok(Self {
            repository: repository.to_owned(),
            sha: sha.to_owned(),
            name: string(body, name_key, 255)?.to_owned(),
            state: one_of(body, "state", states)?.to_owned(),
            description: string(body, "description", most)?.to_owned(),
        })
    }

    fn replaces(&self, other: &Self) -> bool {
        (&self.repository, &self.sha, &self.name) == (&other.repository, &other.sha, &other.name)
    }

    /// What a commit's page shows, as `state: description`.
    pub fn shown(all: &[Self], sha: &str) -> Option<String> {
        let last = all.iter().rfind(|status| status.sha == sha && !status.name.ends_with("/test"))?;
        Some(format!("{}: {}", last.state, last.description))
    }
}

impl Services {
    pub(super) fn github_status(&mut self, call: &Call<'_>, repository: &str, sha: &str) -> Judged {
        if !call.has_token {
            return Ok(answer(401, json!({"message": "Bad credentials"})));
        }
        if !self.repositories.contains(repository) {
            return Ok(answer(404, json!({"message": "Not Found"})));
        }
        let status =
            CommitStatus::read(call, repository, sha, "context", &["error", "failure", "pending", "success"], 140)?;
        require(
            [&status.description, &status.name].iter().all(|it| it.chars().all(|c| c.len_utf8() < 4)),
            "4-byte Unicode",
        )?;
        require(
            self.github.iter().filter(|it| status.replaces(it)).count() < 1000,
            "a commit and context take 1,000 statuses",
        )?;
        self.github.push(status);
        Ok(answer(201, json!({"id": self.github.len()})))
    }

    pub(super) fn gitlab_status(&mut self, call: &Call<'_>, project: &str, sha: &str) -> Judged {
        if !call.has_token {
            return Ok(answer(401, json!({"message": "401 Unauthorized"})));
        }
        if !self.repositories.contains(project) {
            return Ok(answer(404, json!({"message": "404 Project Not Found"})));
        }
        let status =
            CommitStatus::read(call, project, sha, "name", &["running", "success", "failed", "canceled"], 255)?;
        let before = self.gitlab.iter().rfind(|it| status.replaces(it));
        if status.state == "running" && before.is_some_and(|before| before.state == "running") {
            let message =
                r#"Cannot transition status via :run from :running (Reason(s): Status cannot transition via "run")"#;
            return Ok(answer(400, json!({"message": message})));
        }
        self.gitlab.push(status);
        Ok(answer(201, json!({"id": self.gitlab.len()})))
    }
}
