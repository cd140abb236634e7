//! What notifiers cost a release, whatever their sinks do.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::app_controller::{AppController, Pace};
use super::objects::Service;
use super::report::{Table, mebibytes, median, seconds};
use super::usage::Usage;
use super::world::{Server, World};
use crate::services::{Mood, ServiceHost};

/// A Slack bot and a webhook. What a sink in trouble has not taken stays queued for the next row.
pub async fn notify(binary: &Path, clusters: usize) -> Result<Table> {
    let (world, service) = (World::start(Server::Real, clusters).await?, Service::new("web", clusters));
    world.add(&service, false).await?;
    let ([argo], _watch) = AppController::start(&world.api, [&service], Pace::USUAL).await?;
    let host = ServiceHost::start().await?;
    let subject = world.start_echelon(binary, &["--allow-notify-url", &host.url], vec![service.rollout()]).await?;
    let mut table = Table::default();
    let moods = [None, Some(Mood::Up), Some(Mood::Down), Some(Mood::Busy(30)), Some(Mood::Silent)];
    for (number, mood) in (1..).zip(moods) {
        if mood == Some(Mood::Up) {
            for sink in ["slack", "webhook"] {
                host.add_notifier(&world.api, sink, sink, &json!({})).await?;
            }
            // A notifier sends nothing of the second in which it was made.
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        }
        host.services().mood = mood.unwrap_or_default();
        let (calls, posts) = {
            let services = host.services();
            (services.calls.len(), services.slack.len())
        };
        let release = argo.release(number).await?;
        subject.until_succeeded(&service.name, number + 1).await?;
        if mood == Some(Mood::Up) {
            host.until("Slack shows the end", |it| it.slack.iter().any(|it| it.shown().contains("succeeded"))).await?;
        }
        let services = host.services();
        let writes = services.slack.iter().skip(posts).flat_map(|message| message.writes.windows(2));
        let gaps = Vec::from_iter(writes.filter_map(|pair| (pair[1].0 - pair[0].0).to_std().ok()));
        table.push([
            ("sinks", mood.map_or("none".to_owned(), |mood| format!("{mood:?}"))),
            ("wall", seconds(release.wall())),
            ("hand-off", median(release.hand_offs(release.ended()))),
            ("RSS", mebibytes(Usage::of(&subject.echelon.process)?.rss)),
            ("calls", (services.calls.len() - calls).to_string()),
            ("Slack posts", (services.slack.len() - posts).to_string()),
            ("edits", gaps.len().to_string()),
            ("least gap", gaps.into_iter().min().map(seconds).unwrap_or_default()),
        ]);
    }
    Ok(table)
}
