//! What the status and the dashboard show of a step.

use testbed::Prometheus;
use testbed::wait::eventually;

use super::prelude::*;
use crate::metrics::{INSIDE, queries, sum};

#[test]
fn the_status_and_the_dashboard_show_pods_weight_analysis_and_time_left() {
    shared(async |test| {
        let steps = json!([{"setWeight": 25}, {"pause": {"duration": "1h"}}]);
        let app = Runs::Argo.app().with_steps(steps).with(canary(analysis("endless")));
        let fleet = Mixed::start_apart(test, &[("prod-1", app)], automatic()).await?;
        let prometheus = Prometheus::start(&test.bed.hub.sandbox, &[&fleet.echelon().address], json!({})).await?;
        fleet.release_to_first_steps("v2").await?;

        let mut queries = queries(&json!({}), &fleet.name)?;
        queries.retain(|name, _| name.starts_with(INSIDE));
        let expectations = [
            ("pods", "new", 1.0..=1.0),
            ("states and analysis", "true", 1.0..=1.0),
            ("time left", "", 3000.0..=3600.0),
            ("weight", "", 25.0..=25.0),
        ];
        assert_eq!(queries.len(), expectations.len(), "each query needs an expectation");
        for (panel, label, expected) in expectations {
            eventually(&format!("the panel {panel:?} shows the step"), || async {
                let now = chrono::Utc::now().timestamp() as f64;
                let shown = sum(&prometheus, &queries[&format!("{INSIDE}{panel}/A")], now, label).await?;
                ensure!(expected.contains(&shown), "it shows {shown}");
                Ok(())
            })
            .await?;
        }
        let status = fleet.status().await?;
        println!("{status}");
        for part in
            ["step 2 of 2", "weight 25%", " left", "1/1 ready on app:v2", "3/3 ready on app:v1", "analysis web-"]
        {
            ensure!(status.contains(part), "{part:?} is not in {status}");
        }
        Ok(())
    });
}
