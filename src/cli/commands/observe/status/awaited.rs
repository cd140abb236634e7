//! The rollouts that a rollout waits for, down to the cause.

use crate::cli::client::{Selection, Session};
use crate::cli::output::{Line, Page, Tone};
use crate::view::wording::count;
use crate::view::{Awaited, Rollout, awaited_by, chain};

/// Of a longer queue, the middle is only counted.
const SHOWN: usize = 4;

/// Empty if the others cannot be read: the rollout's own message names the first of them.
pub async fn read(session: &Session, rollout: &Rollout) -> Vec<Awaited> {
    if awaited_by(rollout).is_none() {
        return Vec::new();
    }
    chain(rollout, &Selection::default().list(session).await.unwrap_or_default(), &session.invocation)
}

pub fn draw(chain: &[Awaited], label: impl Fn(&str) -> Line, page: &mut Page) {
    for (position, it) in chain.iter().enumerate() {
        if position < SHOWN - 1 || position + 1 == chain.len() {
            let text = Line::toned(Tone::Strong, &it.name).and(format!(" is {}: {}", it.phase, it.message));
            page.hanging(label(if position == 0 { "Because" } else { "" }), text);
        } else if position == SHOWN - 1 {
            let hidden = count(chain.len() - SHOWN, "more rollout");
            page.hanging(label(""), Line::toned(Tone::Faint, format!("then {hidden}, and at last")));
        }
    }
}
