//! A rollout among the others: whom it waits for, who waits for it, and the budgets that they share.

use maud::{Markup, html};

use crate::api::spec::ProgressiveRolloutSpec;
use crate::cli::commands::ui::address::Key;
use crate::cli::commands::ui::screens::Scene;
use crate::cli::commands::ui::screens::widgets::{cluster_link, phase, prose, rollout_link, roughly, without_command};
use crate::cli::commands::ui::watch::Entry;
use crate::store::Budget;
use crate::view::wording::{count, some_of};
use crate::view::{self, Rollout};

fn neighbours<'a>(scene: &'a Scene, entry: &'a Entry) -> impl Iterator<Item = &'a Rollout> {
    scene.board.rollouts.values().map(|it| &it.rollout).filter(|it| it.namespace == entry.rollout.namespace)
}

fn link(scene: &Scene, entry: &Entry, name: &str) -> Markup {
    rollout_link(scene, &Key::new(&entry.rollout.namespace, name))
}

/// The rollout that it waits for, the one that this waits for, and so on to the cause.
pub fn chain(scene: &Scene, entry: &Entry) -> Markup {
    let chain = view::chain(&entry.rollout, &Vec::from_iter(neighbours(scene, entry)), &scene.invocation);
    html! {
        @for it in chain {
            p { "Because " (link(scene, entry, &it.name)) " is " (it.phase) ": " (prose(&without_command(&it.message))) }
        }
    }
}

pub fn draw(scene: &Scene, entry: &Entry) -> Markup {
    let own = &entry.rollout;
    let spec = own.decoded_spec().unwrap_or_default();
    let dependencies = spec.dependencies().map(|name| ("On each cluster, it waits for", name));
    let after = spec.after.iter().map(|after| ("It follows all of", after.rollout.as_str()));
    // Few specs name another rollout, and only those are decoded.
    let waiting =
        neighbours(scene, entry).filter(|it| ["dependsOn", "after"].iter().any(|field| it.spec.get(field).is_some()));
    let names_it = |spec: ProgressiveRolloutSpec| spec.awaited().any(|name| name == own.name);
    let dependents = waiting.filter(|it| it.decoded_spec().is_ok_and(names_it)).map(|it| ("It goes before", &*it.name));
    let relations = Vec::from_iter(dependencies.chain(after).chain(dependents));
    let budgets = scene
        .board
        .budgets
        .values()
        .filter(|it| it.namespace == own.namespace && it.shared.rollouts.matches(&own.labels));
    let budgets = Vec::from_iter(budgets);
    html! {
        @if !relations.is_empty() || !budgets.is_empty() {
            ul.items {
                @for (words, name) in relations {
                    li {
                        p { (words) " " (link(scene, entry, name)) }
                        @match scene.board.rollouts.get(&Key::new(&own.namespace, name)) {
                            Some(other) => (phase(other)),
                            None => span.faint { "not found" },
                        }
                    }
                }
                @for it in budgets { li { (budget(scene, entry, it)) } }
            }
        }
    }
}

fn budget(scene: &Scene, entry: &Entry, budget: &Budget) -> Markup {
    html! {
        div {
            p { "Budget " b { (budget.shared.name) } ": " (prose(&budget.status.message)) }
            @for holder in &budget.status.holders {
                p.faint {
                    (link(scene, entry, &holder.rollout)) " holds " (count(holder.changing as usize, "cluster")) ", such as "
                    (some_of(holder.clusters.get(..3).unwrap_or(&holder.clusters), 3))
                }
            }
            @for waiter in &budget.status.waiters {
                p.faint {
                    (link(scene, entry, &waiter.rollout)) " has waited " (roughly(scene.now - waiter.since)) " for "
                    (cluster_link(&waiter.cluster)) ", behind " (waiter.behind)
                }
            }
        }
    }
}
