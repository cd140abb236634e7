//! What a button asks for. It is drafted once to show what it will do, and once more to be sent, by the command line's code.

use std::collections::BTreeMap;
use std::str::FromStr;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use sha2::{Digest, Sha256};
use url::form_urlencoded;

use crate::api::request::{Promotion, Return, Signature, Undo, Verb};
use crate::api::value::Budget;
use crate::cli::client::{Session, object_name, rollouts};
use crate::cli::commands::act::flags::{self, RequestFlags};
use crate::cli::commands::act::pause::Switch;
use crate::cli::commands::act::request::Draft;
use crate::cli::commands::act::{abort, approve, delivery, expedite, pause, promote, retry, rollback, skip, undo};
use crate::cli::output::Page;
use crate::quote::scrub;
use crate::view::Rollout;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Ask(Verb),
    Resume,
}

impl Action {
    pub fn all() -> impl Iterator<Item = Self> {
        Verb::ALL.into_iter().map(Self::Ask).chain([Self::Resume])
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|action| action.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ask(verb) => verb.name(),
            Self::Resume => "resume",
        }
    }
}

/// The fields of a form. None is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fields(BTreeMap<String, String>);

impl Fields {
    pub fn parse(body: &[u8]) -> Self {
        Self(form_urlencoded::parse(body).into_owned().filter(|(_, value)| !value.trim().is_empty()).collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn with(mut self, name: &str, value: Option<impl ToString>) -> Self {
        self.0.extend(value.map(|value| (name.to_owned(), value.to_string())));
        self
    }

    pub fn encoded(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish()
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        self.get(name).map(|text| text.parse().map_err(|_| anyhow!("the field {name} must be a number"))).transpose()
    }

    fn required(&self, name: &str) -> Result<&str> {
        self.get(name).with_context(|| format!("the request lacks the field {name}: reload the page"))
    }
}

/// A request about one run of one rollout, as the page showed it.
#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    pub action: Action,
    pub run: u32,
    pub fields: Fields,
}

pub enum Dialog {
    Question(Box<Question>),
    /// The controller's own words. What it has accepted may yet take time, or fail.
    Accepted(String),
    /// It was refused, or its fate is not known. The text says which.
    Unconfirmed(String),
}

pub struct Question {
    pub order: Order,
    pub rollout: Rollout,
    /// What the request will do and its fingerprint, or why it would be refused.
    pub intent: Result<(Page, String), String>,
    /// Why the user is asked again.
    pub remark: Option<String>,
}

impl Order {
    pub fn new(action: Action, rollout: &Rollout, run: u32) -> Self {
        let (namespace, name, uid) = (&*rollout.namespace, &*rollout.name, &*rollout.uid);
        let pairs = [
            ("action", action.name()),
            ("namespace", namespace),
            ("name", name),
            ("uid", uid),
            ("run", &run.to_string()),
        ];
        Self { action, run, fields: Fields(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).into()) }
    }

    pub fn with(self, name: &str, value: Option<impl ToString>) -> Self {
        Self { fields: self.fields.with(name, value), ..self }
    }

    /// Also reads the rollout, and refuses it unless it still has the run that the page showed.
    async fn read(session: &Session, fields: &Fields) -> Result<(Self, Rollout)> {
        let action = Action::named(fields.required("action")?).context("the field action names no request")?;
        let run = fields.number("run")?.context("the request names no run: reload the page")?;
        let name = |field| object_name(fields.required(field)?).map_err(|rule| anyhow!("the field {field}: {rule}"));
        let mut session = session.clone();
        session.namespace = name("namespace")?;
        let rollout = rollouts::get(&session, &name("name")?).await?;
        ensure!(
            rollout.uid == fields.required("uid")?,
            "rollout {} has been deleted and made again, so nothing was changed",
            rollout.name
        );
        flags::require_run(&rollout, run)?;
        Ok((Self { action, run, fields: fields.clone() }, rollout))
    }

    async fn draft(&self, session: &Session, rollout: &Rollout) -> Result<Draft> {
        let (fields, run) = (&self.fields, Some(self.run));
        let only = run.filter(|_| fields.has("only"));
        let switch = |switch: Switch, otherwise: &str| {
            ensure!(switch.changes(rollout), "{} is {otherwise}, so nothing was changed", rollout.name);
            pause::draft(session, rollout, run, switch)
        };
        let Action::Ask(verb) = self.action else { return switch(Switch::Resume, "not paused by a request") };
        let draft = match verb {
            Verb::Approve => approve::draft(session, rollout, run, fields.get("stage"), fields.get("cluster")).await,
            Verb::Promote => promote::draft(
                rollout,
                run,
                Promotion { stage: fields.required("stage")?.to_owned(), full: fields.has("full") },
            ),
            Verb::Pause => switch(only.map_or(Switch::Pause, Switch::PauseOnly), "paused already"),
            Verb::Abort => abort::draft(session, rollout, only),
            Verb::Retry => retry::draft(session, rollout).await,
            Verb::Skip => skip::draft_skip(session, rollout, run, fields.required("cluster")?).await,
            Verb::Unskip => skip::draft_unskip(rollout, run, fields.required("cluster")?),
            Verb::Expedite => {
                let revisions =
                    Vec::from_iter(fields.get("revision").unwrap_or_default().split_whitespace().map(str::to_owned));
                expedite::draft(session, rollout, fields.get("from").map(str::to_owned), &revisions).await
            }
            Verb::Rollback => {
                let (max_unavailable, prune) = (
                    fields.has("fast").then_some(Budget::Percent(100)),
                    fields.get("prune").map(|answer| answer == "yes"),
                );
                let way = Return { to: fields.number("to")?, max_unavailable, prune, only: only.is_some() };
                rollback::draft(session, rollout, run, way).await
            }
            Verb::Undo => {
                let cluster = fields.required("cluster")?.to_owned();
                undo::draft(session, rollout, &Undo { cluster, revision: None, dry_run: false }).await
            }
        }?;
        draft.request.check(rollout)?;
        Ok(draft)
    }

    fn reason(&self) -> Result<Option<String>> {
        match self.fields.get("reason").map(flags::reason) {
            Some(Err(rule)) => bail!("The reason is not taken: {rule}."),
            None if self.action == Action::Ask(Verb::Expedite) => bail!("An expedited run needs a reason."),
            reason => reason.transpose().map_err(Error::msg),
        }
    }

    fn question(self, rollout: Rollout, draft: Result<Draft>, remark: Option<String>) -> Dialog {
        let intent = draft.map(|draft| (fingerprint(&draft, &rollout), draft.intent)).map_err(|error| words(&error));
        let intent = intent.map(|(fingerprint, page)| (page, fingerprint));
        Dialog::Question(Box::new(Question { order: self, rollout, intent, remark }))
    }
}

/// Says what the request would do, and changes nothing.
pub async fn ask(session: &Session, fields: &Fields) -> Dialog {
    match Order::read(session, fields).await {
        Ok((order, rollout)) => {
            let draft = order.draft(session, &rollout).await;
            order.question(rollout, draft, None)
        }
        Err(error) => Dialog::Unconfirmed(words(&error)),
    }
}

/// Sends the request if it would still do what the user was shown, and waits for the controller's answer.
pub async fn send(session: &Session, fields: &Fields) -> Dialog {
    let sent = async {
        let (order, rollout) = Order::read(session, fields).await?;
        let draft = order.draft(session, &rollout).await?;
        if fields.get("shown") != Some(&fingerprint(&draft, &rollout)) {
            let remark = "Nothing was sent, because the request would now do something else. Read it again.";
            return Ok(order.question(rollout, Ok(draft), Some(remark.to_owned())));
        }
        let flags = match order.reason() {
            Ok(reason) => RequestFlags { run: Some(order.run), reason, yes: true, timeout: None },
            Err(error) => return Ok(order.question(rollout, Ok(draft), Some(words(&error)))),
        };
        let sent = delivery::store(session, &rollout, draft.request, delivery::whoami(session).await, &flags).await?;
        Ok(Dialog::Accepted(sent.answer().await?.message))
    };
    sent.await.unwrap_or_else(|error| Dialog::Unconfirmed(words(&error)))
}

/// The run's number does not tell all: a later step of the run may wait by now, or a brake may reach a newer run too.
/// So this covers the request itself and the sentence that describes it, but not the counts below that, which keep moving.
fn fingerprint(draft: &Draft, rollout: &Rollout) -> String {
    let request = draft.request.annotations(rollout.run_number(), &Signature::default());
    let sentence = draft.intent.passages().first().map(|(_, text)| text.plain());
    hex::encode(&Sha256::digest(format!("{request:?} {sentence:?}"))[..12])
}

fn words(error: &Error) -> String {
    scrub(&format!("{error:#}"))
}
