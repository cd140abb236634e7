//! What a button opens: what the request will do, its options and its reason, and then the controller's answer.

use maud::{Markup, html};

use super::widgets::{capitalised, prose};
use crate::api::request::Verb;
use crate::api::status::Outcome;
use crate::cli::commands::act::flags::LONGEST_REASON;
use crate::cli::commands::ui::offers;
use crate::cli::commands::ui::order::{Action, Dialog, Fields, Question};
use crate::view::wording;

/// What the button itself has fixed.
const FIXED: [&str; 9] = ["action", "namespace", "name", "uid", "run", "stage", "cluster", "only", "reach"];

pub fn draw(dialog: &Dialog) -> Markup {
    match dialog {
        Dialog::Question(question) => ask(question),
        Dialog::Accepted(message) => answer("good", "The controller accepted it", message),
        Dialog::Unconfirmed(message) => answer("bad", "Not confirmed", message),
    }
}

fn answer(tone: &str, title: &str, message: &str) -> Markup {
    html! {
        div #answer {
            h2 #dialog-title class=(tone) { (title) }
            p #dialog-text { (prose(&capitalised(message))) }
            div.buttons { button type="button" data-close data-first aria-describedby="dialog-title dialog-text" { "Close" } }
        }
    }
}

fn ask(question: &Question) -> Markup {
    let Question { order, intent, remark, .. } = question;
    let (label, needs_a_reason) = (offers::label(order), order.action == Action::Ask(Verb::Expedite));
    let is_drastic = matches!(order.action, Action::Ask(Verb::Abort | Verb::Rollback | Verb::Undo));
    html! {
        form #question {
            h2 #dialog-title { (label) }
            div #dialog-text .intent {
                @if let Some(remark) = remark { p.concern role="alert" { (remark) } }
                @match intent {
                    Ok((page, _)) => @for (label, text) in page.passages() {
                        @if label.width() == 0 { p { (text) } } @else { p.fact { span.faint { (label) } span { (text) } } }
                    },
                    Err(refusal) => p.concern role="alert" { (prose(&capitalised(refusal))) },
                }
            }
            div #options { (options(question)) }
            label {
                "Reason " span.faint { @if needs_a_reason { "(needed, and kept in the history)" } @else { "(kept in the history)" } }
                input #reason name="reason" value=[order.fields.get("reason")] maxlength=(LONGEST_REASON) required[needs_a_reason]
                    autocomplete="off" data-first aria-describedby="dialog-text";
            }
            div.buttons {
                button type="button" data-close { "Cancel" }
                button type="submit" class=(if is_drastic { "drastic" } else { "primary" }) disabled[intent.is_err()] { (label) }
            }
            @for name in FIXED { @if let Some(value) = order.fields.get(name) { input type="hidden" name=(name) value=(value); } }
            @if let Ok((_, fingerprint)) = intent { input type="hidden" name="shown" value=(fingerprint); }
        }
    }
}

/// The script asks for the dialog again when one changes, so the text above always describes what would be sent.
fn options(Question { order, rollout, .. }: &Question) -> Markup {
    let (fields, status) = (&order.fields, &rollout.status);
    match order.action {
        Action::Ask(Verb::Promote) if !status.workloads.is_empty() => {
            tick(fields, "full", "Also skip the in-cluster steps that remain")
        }
        Action::Ask(Verb::Rollback) => {
            let passed = status.history.iter().filter(|run| run.outcome == Some(Outcome::Succeeded));
            let runs = passed.map(|run| (run.number.to_string(), capitalised(&wording::run(run))));
            let pruning = [("yes", "Delete it"), ("no", "Keep it")].map(|(value, words)| (value.into(), words.into()));
            html! {
                (choice(fields, "to", "Return to", "The last good release", runs))
                (choice(fields, "prune", "What the release added", "As the spec says", pruning.into_iter()))
                (tick(fields, "fast", "A whole stage at a time"))
            }
        }
        Action::Ask(Verb::Expedite) => {
            let mut later = Vec::from_iter(status.stages.iter().map(|stage| (stage.name.clone(), stage.name.clone())));
            later.dedup();
            html! {
                (choice(fields, "from", "Begin at", "The first stage", later.into_iter().skip(1)))
                label { "Revision " span.faint { "(empty for the newest)" } input name="revision" value=[fields.get("revision")] autocomplete="off"; }
            }
        }
        _ => html! {},
    }
}

fn tick(fields: &Fields, name: &str, label: &str) -> Markup {
    html! { label.tick { input type="checkbox" name=(name) checked[fields.has(name)]; (label) } }
}

fn choice(
    fields: &Fields,
    name: &str,
    label: &str,
    usual: &str,
    others: impl Iterator<Item = (String, String)>,
) -> Markup {
    html! {
        label {
            (label)
            select name=(name) {
                option value="" { (usual) }
                @for (value, words) in others { option value=(value) selected[fields.get(name) == Some(&value)] { (words) } }
            }
        }
    }
}
