//! `echelon plan` names the waves that the controller then makes.

use std::io::Write;

use serde_json::Value;
use testbed::manifests::stage;

use crate::prelude::*;

#[test]
fn the_controller_does_what_plan_says() {
    shared(async |test| {
        let in_region = |region| json!({"region": region});
        let one_each = json!({"clusters": {"topologyKey": "region", "maxClustersPerDomain": 1}});
        let rest =
            json!({"name": "rest", "maxClusters": 3, "clusters": {"selector": {"matchLabels": {"env": "prod"}}}});
        let spec = FleetSpec::default()
            .cluster("prod-1", in_region("us"))
            .cluster("prod-2", in_region("us"))
            .cluster("prod-3", in_region("eu"))
            .rollout(json!({"stages": [stage("prod", one_each), rest]}));
        let fleet = test.fleet(spec).await?;
        let mut file = tempfile::NamedTempFile::new()?;
        write!(file, "{}", fleet.record().await?.rollout())?;
        let path = file.path().to_string_lossy();
        let output = test.echelon().await?.cli(&["plan", "-f", &path, "-o", "json"]).await?;
        let plan: Value = serde_json::from_str(&output.stdout)?;

        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let waves = list(&plan["stages"]).into_iter().flat_map(|stage| list(&stage["waves"]));
        let order = ["prod-3", "prod-1", "prod-2"];
        let planned = order.map(|cluster| json!([fleet.full_name(cluster)]));
        assert_eq!(waves.collect::<Vec<_>>(), planned);
        assert_eq!(plan["leftOut"][0]["cluster"], fleet.full_name("canary"));

        fleet.release("v2").await?;
        fleet.until_runs("prod-2", "v2").await?;
        let seen = fleet.until_phase("Healthy").await?;
        seen.assert_sequence("v2", &order);
        seen.assert_untouched(&["canary"]);
        Ok(())
    });
}
