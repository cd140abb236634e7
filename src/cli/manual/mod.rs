//! Holds the manual against the product: its manifests, its commands, its links and the names that it has promised.
//!
//! `docs/contributing/writing.md` says how to write a page that these tests can check.

mod commands;
mod links;
mod manifests;
mod page;
mod promises;

use self::page::{Mistake, Page};

type Check = fn(&Page) -> Vec<Mistake>;

fn assert_manual_passes(check: Check) {
    let pages = Page::all();
    assert!(pages.len() > 20, "only {} pages were found", pages.len());
    let describe = |page: &Page| {
        let mistakes = check(page).into_iter();
        Vec::from_iter(mistakes.map(|Mistake { line, what }| format!("{}:{line}: {what}", page.path.display())))
    };
    let mistakes: Vec<_> = pages.iter().flat_map(describe).collect();
    assert!(mistakes.is_empty(), "\n{}", mistakes.join("\n"));
}

/// Each case is a page, and words of the one mistake that it has, or nothing if it has none.
fn assert_finds(check: Check, cases: &[(&str, &str)]) {
    for (text, words) in cases {
        let found: Vec<_> = check(&Page::parse("docs/planted.md", text)).into_iter().map(|it| it.what).collect();
        match found.as_slice() {
            [] => assert!(words.is_empty(), "{text:?} passed"),
            [what] if !words.is_empty() => assert!(what.contains(words), "{text:?}: {what}"),
            _ => panic!("{text:?}: {found:?}"),
        }
    }
}

#[test]
fn every_manifest_is_valid() {
    assert_manual_passes(manifests::check);
}

#[test]
fn every_command_and_flag_exists() {
    assert_manual_passes(commands::check);
}

#[test]
fn every_link_leads_somewhere() {
    assert_manual_passes(links::check);
}

#[test]
fn every_metric_and_annotation_that_it_shows_is_promised() {
    assert_manual_passes(promises::check);
}

#[test]
fn the_index_lists_every_page() {
    let pages = Page::all();
    let index = pages.iter().find(|page| page.path.ends_with("docs/README.md")).expect("docs/ has an index");
    let listed: Vec<_> = index.links.iter().map(|link| format!("docs/{}", link.text)).collect();
    let paths = pages.iter().map(|page| page.path.display().to_string());
    let missing: Vec<_> = paths.filter(|path| path.starts_with("docs/") && !listed.contains(path)).collect();
    assert_eq!(missing, ["docs/README.md"]);
}

#[test]
fn a_mistake_in_a_manifest_is_found() {
    let whole = "apiVersion: echelon.dev/v1alpha1\nkind: ProgressiveRollout\nmetadata: {name: web}";
    assert_finds(
        manifests::check,
        &[
            ("```yaml\nspec: {stages: [{name: a, bake: 5m}]}\n```", ""),
            ("```yaml\nspec: {stages: [{name: a, bake: 5M}]}\n```", "spec.stages[0].bake"),
            ("1. Step\n\n   ```yaml\n   spec: {pasued: true}\n   ```", "spec.pasued"),
            (&format!("```yaml\n{whole}\nspec: {{sourceRef: {{name: web}}}}\n```"), "spec.stages"),
            ("```yaml\nkind: ConfigMap\ndata: [\n```", "not YAML"),
            ("```yaml\n- name: canary\n```", "cannot be checked"),
            ("```\nspec: {}\n```", "language"),
            ("```json\n{\"a\": }\n```", "not JSON"),
        ],
    );
    if manifests::has_helm() {
        assert_finds(
            manifests::check,
            &[
                ("```yaml\n# values.yaml\nreplicas: 3\n```", ""),
                ("```yaml\n# values.yaml\nreplicsa: 3\n```", "replicsa"),
            ],
        );
    }
}

#[test]
fn a_mistake_in_a_command_is_found() {
    assert_finds(
        commands::check,
        &[
            ("```sh\necho | echelon promote web \\\n  --stage 'a b' > log  # --not-a-flag\n```", ""),
            ("```sh\ngit push && echelon rollbak web\n```", "rollbak"),
            ("```sh\nsource <(echelon completions csh)\n```", "csh"),
            ("```sh\nechelon promote web\n```", "--stage"),
            ("```console\n$ echelon status web -o tall\nechelon is not a command here\n```", "tall"),
            ("```sh\nscripts/dmeo\n```", "scripts/dmeo"),
            ("```sh\nechelon simulate -f examples/gone.yaml\n```", "examples/gone.yaml"),
            ("Run `echelon promote`, `rollback NAME [--prune[=false]]` or `undo`, with `--run N`.", ""),
            ("Run `echelon rollbak`.", "rollbak"),
            ("Run `echelon abort --prune`.", "--prune"),
            ("Run `abort NAME [--full]`.", "--full"),
            ("Add `--purne`.", "--purne"),
        ],
    );
}

#[test]
fn a_name_that_is_not_promised_is_found() {
    assert_finds(
        promises::check,
        &[
            ("`echelon.dev/pause-by`, `echelon.dev/VERB` and `rate(echelon_run_duration_seconds_sum[1h])`", ""),
            ("```sh\nkubectl label secret east echelon.dev/skipped=true\n```", "echelon.dev/skipped"),
            ("Alert on `echelon_rollout_stuck{rollout=\"web\"}`.", "echelon_rollout_stuck"),
        ],
    );
}

#[test]
fn a_broken_link_is_found() {
    assert_finds(
        links::check,
        &[
            ("# A `b`, c\n# A `b`, c\n[x](#a-b-c) [x](#a-b-c-1) [x](../examples) [x](reference.md#spec)", ""),
            ("[x](gone.md)", "gone.md"),
            ("![x](gone.svg)", "gone.svg"),
            ("[x](#gone)", "#gone"),
            ("| a |\n|---|\n| [x](reference.md#gone) |", "#gone"),
        ],
    );
}
