use std::{env, fs, path::Path};

use super::*;

#[test]
fn generated_files_are_current() {
    let [rollout, policy, budget, notifier] = definitions();
    let mut files = vec![("docs/reference.md".to_owned(), reference::page(&rollout, &budget, &notifier))];
    for folder in ["crds", "charts/echelon/files/crds"] {
        files.push((format!("{folder}/progressiverollouts.yaml"), to_yaml(&rollout)));
        files.push((format!("{folder}/rolloutpolicies.yaml"), to_yaml(&policy)));
        files.push((format!("{folder}/rolloutbudgets.yaml"), to_yaml(&budget)));
        files.push((format!("{folder}/rolloutnotifiers.yaml"), to_yaml(&notifier)));
    }
    for (name, current) in files {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(&name);
        if env::var_os("UPDATE").is_some() {
            fs::write(&path, &current).unwrap();
        }
        let stored = fs::read_to_string(path).unwrap_or_default();
        assert!(stored == current, "{name} is stale: run UPDATE=1 cargo test --lib api::crd");
    }
}

#[test]
fn the_yaml_reads_back_as_the_definitions() {
    let read: Vec<Value> = serde_saphyr::from_multiple(&yaml()).unwrap();
    assert!(read == definitions());
}

fn each_field(schema: &Value, path: &str, visit: &mut impl FnMut(&str, &Value)) {
    let schema = schema.get("items").unwrap_or(schema);
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        visit(&path, field);
        each_field(field, &path, visit);
    }
}

#[test]
fn every_field_is_explained_and_none_has_a_default() {
    let mut fields = 0;
    for definition in definitions() {
        let root = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        each_field(root, "", &mut |path, field| {
            fields += 1;
            assert!(field["description"].is_string(), "{path} needs a doc comment");
            assert!(field.get("default").is_none(), "{path} would override a policy");
        });
    }
    assert!(fields > 200, "only {fields} fields were visited");
}

/// Client-side apply stores a copy in an annotation, and annotations are limited to 256 KiB.
#[test]
fn a_definition_is_small_enough_for_kubectl_apply() {
    assert!(definitions().iter().all(|definition| definition.to_string().len() < 200_000));
}
