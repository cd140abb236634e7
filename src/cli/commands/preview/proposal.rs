//! A rollout that is still in a file.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::Value;

use super::together::Ensemble;
use crate::api::decode;
use crate::api::spec::{ProgressiveRollout, RolloutPolicySpec};
use crate::api::strategy::Strategy;
use crate::api::validate::{self, FieldError, Policies};
use crate::argocd::Fleet;
use crate::cli::files::{Catalog, Document};
use crate::model::OlderRollout;
use crate::plan::{self, Itinerary};

#[derive(clap::Args)]
pub struct Manifests {
    /// A file with ProgressiveRollouts, their RolloutPolicies or RolloutBudgets; - is standard input
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// One rollout to take by itself. Without it, all rollouts and budgets of the files are taken together
    name: Option<String>,
}

pub struct Proposal {
    pub rollout: ProgressiveRollout,
    pub policy: Option<RolloutPolicySpec>,
    pub(super) document: Document,
    /// `None` if the policy is not in the files.
    policy_document: Option<Document>,
}

pub enum Subject {
    One(Box<Proposal>),
    Several(Ensemble),
}

impl Subject {
    pub fn pick(catalog: &Catalog, name: Option<&str>) -> Result<Self> {
        match if name.is_none() { Ensemble::pick(catalog)? } else { None } {
            Some(ensemble) => Ok(Self::Several(ensemble)),
            None => Ok(Self::One(Box::new(Proposal::pick(catalog, name)?))),
        }
    }

    pub fn proposals(&mut self) -> &mut [Proposal] {
        match self {
            Self::One(proposal) => std::slice::from_mut(proposal),
            Self::Several(ensemble) => &mut ensemble.proposals,
        }
    }
}

/// The one that speaks for all on the matter of their namespace.
pub fn with_a_namespace(proposals: &[Proposal]) -> Result<&Proposal> {
    let named = proposals.iter().find(|it| it.rollout.metadata.namespace.is_some());
    named.or(proposals.first()).ok_or_else(|| anyhow!("the files hold no ProgressiveRollout"))
}

impl Manifests {
    pub fn read(&self) -> Result<Subject> {
        Subject::pick(&read_catalog(&self.files)?, self.name.as_deref())
    }
}

pub fn read_catalog(files: &[PathBuf]) -> Result<Catalog> {
    let (catalog, errors) = Catalog::read(files);
    errors.into_iter().next().map_or(Ok(catalog), |error| Err(error.into()))
}

impl Proposal {
    pub fn pick(catalog: &Catalog, name: Option<&str>) -> Result<Self> {
        let rollouts = || catalog.documents().filter(|document| document.kind() == "ProgressiveRollout");
        let ours = || rollouts().filter(|document| document.group() == "echelon.dev");
        let names = || ours().map(|document| document.name().to_owned()).collect::<Vec<_>>().join(", ");
        let mut named = ours().filter(|document| name.is_none_or(|name| name == document.name()));
        let document = match (named.next(), named.next()) {
            (Some(only), None) => only,
            (Some(_), Some(_)) => bail!("the files hold several rollouts ({}): name one", names()),
            _ if ours().next().is_some() => {
                bail!("the files hold no rollout {}, only {}", name.unwrap_or_default(), names())
            }
            _ if rollouts().next().is_some() => {
                bail!("the ProgressiveRollout is another tool's: `echelon import` converts it")
            }
            _ => bail!("the files hold no ProgressiveRollout"),
        };
        Self::of(catalog, document)
    }

    pub fn of(catalog: &Catalog, document: Document) -> Result<Self> {
        let spec = decode::rollout(&document.value["spec"]).map_err(|errors| refusal(&document, None, errors))?;
        let wanted = spec.policy_ref.as_ref().map(|policy| policy.name.as_str());
        let policy_document = wanted.and_then(|name| catalog.find(&document, "RolloutPolicy", name));
        let read =
            |policy: &Document| decode::policy(&policy.value["spec"]).map_err(|errors| refusal(policy, None, errors));
        let policy = policy_document.as_ref().map(read);
        let mut rollout = ProgressiveRollout::new(document.name(), spec);
        rollout.metadata.namespace = document.namespace().map(str::to_owned);
        rollout.metadata.labels = Some(document.labels());
        Ok(Self { rollout, policy: policy.transpose()?, document, policy_document })
    }

    pub fn name(&self) -> &str {
        self.document.name()
    }

    /// The policy that the rollout names and the files do not hold.
    pub fn missing_policy(&self) -> Option<&str> {
        let wanted = self.rollout.spec.policy_ref.as_ref();
        wanted.filter(|_| self.policy.is_none()).map(|policy| policy.name.as_str())
    }

    pub fn strategy(&self) -> Result<Strategy> {
        if let Some(name) = self.missing_policy() {
            bail!("RolloutPolicy {name} was not found: give its file with another -f");
        }
        let policies = self.policy.as_ref().map(|policy| Policies { of_run: policy, current: policy });
        validate::resolve(&self.rollout.spec, policies)
            .map_err(|errors| refusal(&self.document, self.policy_document.as_ref(), errors))
    }

    /// An error if the rollout would govern nothing.
    pub fn itinerary(&self, strategy: &Strategy, fleet: &Fleet) -> Result<Itinerary> {
        ensure!(!fleet.apps.is_empty(), "the rollout's namespace has no Applications: name theirs with -n");
        let set = strategy.claim.set.as_ref();
        let known = set.and_then(|name| fleet.sets.get(name)).copied();
        let older = self.older_among(&fleet.rollouts);
        let itinerary =
            plan::itinerary(&self.rollout, self.policy.as_ref(), known, &fleet.apps, &fleet.clusters, &older)
                .map_err(|error| anyhow!(error))?;
        if itinerary.apps == 0 {
            let owner = set.map(|name| format!(" belongs to ApplicationSet {name} and")).unwrap_or_default();
            bail!(
                "none of the {} Applications{owner} matches {}: check sourceRef, applicationSelector and the namespace",
                fleet.apps.len(),
                strategy.claim.selector
            );
        }
        Ok(itinerary)
    }

    /// Those that keep the apps which this one claims too. Until it has been applied, it is the youngest.
    fn older_among(&self, rollouts: &[Value]) -> Vec<OlderRollout> {
        fn age(rollout: &Value) -> (Option<&str>, Option<&str>) {
            (rollout["metadata"]["creationTimestamp"].as_str(), rollout["metadata"]["name"].as_str())
        }
        let mut by_age = Vec::from_iter(rollouts);
        by_age.sort_by_key(|rollout| age(rollout));
        let claim = |rollout: &Value| {
            let claim = validate::claim(&decode::claim_only(&rollout["spec"]))?;
            Some(OlderRollout { name: age(rollout).1?.to_owned(), claim })
        };
        by_age.into_iter().take_while(|rollout| age(rollout).1 != Some(self.name())).filter_map(claim).collect()
    }
}

pub fn refusal(document: &Document, policy: Option<&Document>, errors: Vec<FieldError>) -> anyhow::Error {
    let first = errors.first().map(|error| document.blame(policy, error.clone()));
    let first = first.map(|(document, error)| document.locate(&error)).unwrap_or_default();
    match errors.len() {
        0 | 1 => anyhow!("{first}"),
        all => anyhow!("{first} (`echelon validate` lists all {all} errors)"),
    }
}
