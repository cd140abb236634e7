//! The most that one rollout may govern.

use typed_index_collections::TiSlice;

use super::app::GovernedApp;
use super::position::AppIndex;

/// The largest fleet that has been simulated. Each plan reads every app.
const MAX_APPS: usize = 100_000;
/// A roster may hold three versions of each app's sources, and must still be read back.
const MAX_SOURCES_MIB: usize = 200;

pub fn check(apps: &TiSlice<AppIndex, GovernedApp<'_>>) -> Result<(), String> {
    let runs = apps.raw.chunk_by(|a, b| a.glance.sources == b.glance.sources);
    within(apps.len(), runs.filter_map(<[_]>::first).map(|app| app.glance.sources.json().len()).sum())
}

fn within(apps: usize, source_bytes: usize) -> Result<(), String> {
    let cure = "divide the apps among several rollouts with spec.applicationSelector";
    if apps > MAX_APPS {
        return Err(format!("it governs {apps} apps, and the limit is {MAX_APPS}: {cure}"));
    }
    if source_bytes > MAX_SOURCES_MIB << 20 {
        return Err(format!(
            "its apps' sources pass the limit of {MAX_SOURCES_MIB} MiB: move Helm values to files, or {cure}"
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_limit_is_named_once_it_is_passed() {
        assert_eq!(within(100_000, 200 << 20), Ok(()));
        assert!(within(100_001, 0).unwrap_err().contains("100001 apps, and the limit is 100000"));
        assert!(within(1, (200 << 20) + 1).unwrap_err().contains("limit of 200 MiB"));
    }
}
