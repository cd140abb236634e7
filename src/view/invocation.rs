//! Commands for the user to copy.

use super::rollout::Rollout;
use crate::plan::shell_word;

/// How the user reached this cluster, so that a suggested command reaches the same one.
#[derive(Clone, Debug)]
pub struct Invocation {
    pub program: &'static str,
    pub kubeconfig: Option<String>,
    pub context: Option<String>,
    /// The context's, which needs no flag.
    pub namespace: String,
}

impl Invocation {
    pub fn command(&self, verb: &str, rollout: &Rollout, arguments: &[&str]) -> String {
        let namespace = Some(&rollout.namespace).filter(|own| **own != self.namespace);
        let flags =
            [("-n", namespace), ("--context", self.context.as_ref()), ("--kubeconfig", self.kubeconfig.as_ref())];
        let flags = flags.into_iter().filter_map(|(flag, value)| Some([flag, value?.as_str()]));
        let words = [verb, &rollout.name].into_iter().chain(arguments.iter().copied()).chain(flags.flatten());
        let words: Vec<_> = words.map(shell_word).collect();
        format!("{} {}", self.program, words.join(" "))
    }

    /// The same for the latest run, so that it is refused if it is pasted after another has begun.
    pub fn command_for_run(&self, verb: &str, rollout: &Rollout, arguments: &[&str]) -> String {
        let run = rollout.run_number().to_string();
        self.command(verb, rollout, &[arguments, &["--run", &run]].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::view::fixtures::{invocation, rollout};

    #[test]
    fn a_command_reaches_the_same_cluster_and_keeps_its_words() {
        let invocation = Invocation { context: Some("hub eu".into()), namespace: "default".into(), ..invocation() };
        let rollout = rollout(serde_json::json!({}));
        assert_eq!(
            invocation.command("approve", &rollout, &["--stage", "it's $(late)"]),
            r"echelon approve web --stage 'it'\''s $(late)' -n argocd --context 'hub eu'"
        );
    }
}
