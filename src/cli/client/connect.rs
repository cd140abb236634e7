//! Finds the cluster as kubectl does, and turns what can go wrong into one line with its cure.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};

use crate::api::selector::is_object_name;
use crate::cli::process::program;
use crate::hub::Hub;
use crate::quote;
use crate::view::Invocation;

/// Long enough for a page of a large list, short enough that a dead server is not a hang.
const CALL_DEADLINE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, then ~/.kube/config, then the pod's account]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// The rollout's namespace [default: the context's]
    #[arg(short, long, global = true, value_name = "NAME", value_parser = object_name)]
    pub namespace: Option<String>,
}

/// A client of the cluster that holds the rollouts.
#[derive(Clone)]
pub struct Session {
    pub client: Client,
    /// From `-n`, or else from the context.
    pub namespace: String,
    pub invocation: Invocation,
    server: String,
}

impl Connection {
    pub async fn config(&self) -> Result<Config> {
        let file = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path),
            None => Kubeconfig::read(),
        };
        let file = match file {
            Ok(file) => file,
            Err(error) => return self.pod_config(&error).ok_or_else(|| unusable(&error)),
        };
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        Config::from_custom_kubeconfig(file, &options).await.map_err(|error| unusable(&error))
    }

    /// The pod's own account, but never in place of a cluster that the user asked for.
    fn pod_config(&self, error: &KubeconfigError) -> Option<Config> {
        let asked = self.kubeconfig.is_some()
            || self.context.is_some()
            || std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
        if asked || !is_absent(error) {
            return None;
        }
        Config::incluster().ok()
    }

    pub async fn open(&self) -> Result<Session> {
        let config = self.config().await?;
        let namespace = self.namespace.clone();
        let namespace = namespace.unwrap_or_else(|| config.default_namespace.clone());
        let invocation = Invocation {
            program: program(),
            kubeconfig: self.kubeconfig.as_ref().map(|it| it.display().to_string()),
            context: self.context.clone(),
            namespace: config.default_namespace.clone(),
        };
        let authority = config.cluster_url.authority().map_or("", |it| it.as_str());
        // What comes before an `@` is a password.
        let server = authority.rsplit('@').next().unwrap_or_default().to_owned();
        let client = Client::try_from(config).map_err(|error| {
            let cause = quote::cause(&error);
            anyhow!("cannot use the credentials for {server} ({cause}): log in again, or check the kubeconfig")
        })?;
        Ok(Session { client, namespace, invocation, server })
    }
}

impl Session {
    /// For a server that is inside this process.
    pub fn within(client: Client, server: &str) -> Self {
        let namespace = client.default_namespace().to_owned();
        let invocation =
            Invocation { program: program(), kubeconfig: None, context: None, namespace: namespace.clone() };
        Self { client, namespace, invocation, server: server.to_owned() }
    }

    /// Its host and port.
    pub fn server(&self) -> &str {
        &self.server
    }

    pub fn hub(&self) -> Hub {
        Hub::new(self.client.clone())
    }

    /// Makes one call under a deadline. `doing` completes "cannot …", and names the resource.
    pub async fn call<T>(&self, doing: &str, call: impl Future<Output = kube::Result<T>>) -> Result<T> {
        match tokio::time::timeout(CALL_DEADLINE, call).await {
            Ok(result) => result.map_err(|error| self.explain(doing, &error)),
            Err(_) => bail!(
                "cannot {doing}: {} did not answer in {}s; check the network and --context",
                self.server,
                CALL_DEADLINE.as_secs()
            ),
        }
    }

    pub fn explain(&self, doing: &str, error: &kube::Error) -> anyhow::Error {
        anyhow!("cannot {doing}: {}", diagnose(&self.server, error))
    }
}

fn diagnose(server: &str, error: &kube::Error) -> String {
    let kube::Error::Api(status) = error else {
        let cause = quote::cause(error);
        return match error {
            kube::Error::Auth(_) => format!("no credentials ({cause}); log in again"),
            kube::Error::SerdeError(_) => {
                format!("the answer does not decode ({cause}); use the controller's version of echelon")
            }
            _ => format!("no answer from {server} ({cause}); check the network and --context"),
        };
    };
    // A missing object is named in the answer. A missing kind is not.
    let named = status.details.as_ref().filter(|it| !it.name.is_empty());
    match (status.code, named) {
        (401, _) => format!("{server} does not accept your credentials; log in again"),
        (403, _) => format!("{}; ask for a Role that allows it", status.message),
        (404, Some(_)) => format!("{}; check the name and -n", status.message),
        (404, None) => format!(
            "echelon's CRDs are not installed on {server}; check --context, or run `echelon crd | kubectl apply --server-side -f -`"
        ),
        _ => status.message.clone(),
    }
}

fn is_absent(error: &KubeconfigError) -> bool {
    match error {
        KubeconfigError::FindPath => true,
        KubeconfigError::ReadConfig(error, _) => error.kind() == std::io::ErrorKind::NotFound,
        _ => false,
    }
}

fn unusable(error: &KubeconfigError) -> anyhow::Error {
    const CONTEXTS: &str = "pass --context with one of `kubectl config get-contexts`";
    match error {
        KubeconfigError::ReadConfig(_, path) if is_absent(error) => {
            anyhow!("no kubeconfig at {}: pass --kubeconfig FILE, or set KUBECONFIG", path.display())
        }
        KubeconfigError::FindPath => {
            anyhow!("no kubeconfig: pass --kubeconfig FILE, or set KUBECONFIG")
        }
        KubeconfigError::CurrentContextNotSet => {
            anyhow!("the kubeconfig has no current context: {CONTEXTS}")
        }
        KubeconfigError::LoadContext(name) => {
            anyhow!("the kubeconfig has no context {name:?}: {CONTEXTS}")
        }
        // The parser's own message quotes the lines around the fault, which may hold a token.
        KubeconfigError::Parse(_) => {
            anyhow!("the kubeconfig does not parse: `kubectl config view` shows where")
        }
        _ => {
            anyhow!(
                "the kubeconfig cannot be used ({}): check it with `kubectl config view`",
                quote::excerpt(&error.to_string())
            )
        }
    }
}

/// Refuses what cannot be an object's name, since a name becomes part of a URL.
pub fn object_name(text: &str) -> Result<String, &'static str> {
    is_object_name(text).then(|| text.to_owned()).ok_or("a name holds only lowercase letters, digits, '-' and '.'")
}
