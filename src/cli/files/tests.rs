use serde_json::{Value, json};

use super::error::FileError;
use super::read::{MAX_MANIFEST_BYTES, parse};
use super::*;

const CLEAN: &str = "kind: A\nspec:\n  list:\n    - name: é\n      count: 3\n";

fn documents(bytes: impl Into<Vec<u8>>) -> Result<Vec<Document>, FileError> {
    let mut all = Vec::new();
    parse("f", &bytes.into(), &mut |document| all.push(document)).map(|()| all)
}

fn values(bytes: impl Into<Vec<u8>>) -> Vec<Value> {
    documents(bytes).unwrap().into_iter().map(|document| document.value).collect()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let want = json!({"kind": "A", "spec": {"list": [{"name": "é", "count": 3}]}});
    let marked = format!("\u{feff}{CLEAN}");
    let pretty = serde_json::to_string_pretty(&want).unwrap();
    let cases: [(&str, Vec<u8>); _] = [
        ("clean", CLEAN.into()),
        ("a byte order mark", marked.clone().into()),
        ("CRLF", CLEAN.replace('\n', "\r\n").into()),
        ("CR", CLEAN.replace('\n', "\r").into()),
        ("UTF-16 LE", utf16(&marked, u16::to_le_bytes)),
        ("UTF-16 BE", utf16(&marked, u16::to_be_bytes)),
        ("empty documents", format!("---\n# a\n---\n{CLEAN}...\n---\n").into()),
        ("a mark after cat", format!("---\n{marked}").into()),
        ("comments", CLEAN.replace('\n', " # a\n# b\n").into()),
        ("a long comment", (CLEAN.replace("list:\n", &format!("list:\n{}", "# a\n".repeat(5000)))).into()),
        ("JSON", pretty.clone().into()),
        ("JSON with tabs", pretty.replace("  ", "\t").into()),
        ("JSON with escapes", pretty.replace('é', "\\u00e9").into()),
        ("a JSON array", format!("[{want}]").into()),
        ("a List", format!("apiVersion: v1\nitems:\n- {want}\nkind: List\n").into()),
    ];
    for (form, bytes) in cases {
        assert_eq!(values(bytes), std::slice::from_ref(&want), "{form}");
    }
    assert_eq!(values(format!("{pretty}\n{want}{want}\n")).len(), 3);
    assert_eq!(values(r#"{"a": "\ud83d\ude00 \/"}"#), [json!({"a": "😀 /"})]);
    assert!(values("items: []\nkind: List\n").is_empty());
}

#[test]
fn scalars_and_anchors_mean_what_they_do_to_kubectl() {
    let text = "a: [yes, 'yes', !!str 1, 010, 1_000, 3.0, 0.5, 1e3, 25%, 1.2.3, 2027-11-25T00:00:00Z, ~, -inf]";
    let want = json!([true, "yes", "1", 8, 1000, 3, 0.5, 1000, "25%", "1.2.3", "2027-11-25T00:00:00Z", null, "-inf"]);
    assert_eq!(values(text)[0]["a"], want);
    let merged = values("a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nc: {p: 3, <<: [*a, *b]}\n");
    assert_eq!(merged[0]["c"], json!({"p": 3, "q": 1, "r": 2}));
}

#[test]
fn a_field_knows_its_line() {
    let text = format!("other: 1\n---\n{CLEAN}  labels:\n    a: x\n    a.b/c: x\n");
    let document = documents(text).unwrap().remove(1);
    let cases = [
        ("kind", 3),
        ("spec.list[0].count", 7),
        ("spec.list[0].absent", 6),
        ("spec.list[9]", 5),
        ("spec.labels.a.b/c", 10),
        ("absent", 3),
    ];
    for (path, line) in cases {
        assert_eq!(document.line_of(path), line, "{path}");
    }
    assert_eq!(documents("{\"a\": 1}\n{\n\"b\": 1}").unwrap()[1].line_of("b"), 3);
}

#[test]
fn a_bad_file_gets_its_line_and_the_cause() {
    let laughs = (1..30)
        .fold("a0: &a0 [x, x]\n".to_owned(), |text, n| format!("{text}a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
    let chain = (1..200).fold("a0: &a0 []\n".to_owned(), |text, n| format!("{text}a{n}: &a{n} [*a{}]\n", n - 1));
    let cases: [(Vec<u8>, &str); _] = [
        ("".into(), "f:1: is empty"),
        ("a:\u{a0}1\nb: 1\n".into(), "f:1: has a non-breaking space"),
        ("```yaml\na: 1\n```\n".into(), "f:1: has a Markdown fence"),
        ("a: 1\n  b: 1\n".into(), "f:2: has a key where none can stand"),
        ("# nothing\n---\n".into(), "f:1: is empty"),
        ("a:\n\tb: 1\n".into(), "f:2: is indented with a tab"),
        ("a: 1\nb: 2\na: 3\n".into(), "f:3: repeats the key \"a\" of line 1"),
        ("{\"a\": 1,\n\"a\": 2}".into(), "f:2: repeats the key"),
        ("a: 1\nb: {{ .Values.b }}\n".into(), "f:2: is an unrendered template"),
        ("{{- if .Values.on }}\na: 1\n{{- end }}\n".into(), "f:1: is an unrendered template"),
        ("a:\n  b: 1\n  {{- include \"x\" . }}\nc: 1\n".into(), "f:3: is an unrendered template"),
        ("a: 1\n<<<<<<< HEAD\nb: 1\n=======\n".into(), "f:2: has an unresolved merge conflict"),
        (b"a: 1\nb: caf\xe9\n".into(), "f:2: is not UTF-8"),
        (utf16(CLEAN, u16::to_le_bytes), "f:1: is not UTF-8"),
        (utf16("a: 1\n", u16::to_be_bytes), "f:1: is not UTF-8"),
        ("just words\n".into(), "f:1: is no Kubernetes object"),
        ("a: &a [*a]\n".into(), "f:1: has an alias inside"),
        (format!("a: {}", "[".repeat(100_000)).into(), "f:1: is nested deeper than the limit of 100"),
        (format!("a:\n{}x", "- ".repeat(100_000)).into(), "f:2: is nested deeper than the limit of 100"),
        (chain.into(), "f:101: is nested deeper"),
        (laughs.into(), "f:11: has aliases that expand to more than the limit of 16 MiB"),
    ];
    for (bytes, want) in cases {
        let error = documents(bytes).unwrap_err().to_string();
        assert!(error.starts_with(want), "{error:?} should start with {want:?}");
    }
}

#[test]
fn an_oversized_file_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(MAX_MANIFEST_BYTES + 1).unwrap();
    assert_eq!(Catalog::read(&[file.path()]).1[0].cause, "is larger than the limit of 32 MiB");
}

#[test]
fn no_damage_to_a_file_causes_a_panic() {
    let seed = format!("{CLEAN}---\nitems:\n- a: &a {{b: [1, \"2\"]}}\n  <<: *a\n  c: |\n    d\n");
    let noise = b"\n\t :-[]{}&*#|>'\"!<?,\\\xff\0";
    let mut random = fastrand::Rng::with_seed(1);
    let mut readable = 0;
    for _ in 0..3000 {
        let mut bytes = seed.clone().into_bytes();
        for _ in 0..random.usize(1..4) {
            let position = random.usize(..bytes.len());
            bytes[position] = noise[random.usize(..noise.len())];
        }
        readable += usize::from(documents(bytes).is_ok());
    }
    assert!((100..2900).contains(&readable), "{readable} files were readable");
}

#[test]
fn a_catalog_keeps_only_what_a_command_may_need_and_finds_it_by_namespace() {
    let set = |namespace| format!("---\nkind: ApplicationSet\nmetadata: {{name: web, namespace: {namespace}}}\n");
    let rollout = "---\nkind: ProgressiveRollout\nmetadata: {namespace: b}\n";
    let text = format!("a: 1\n---\nkind: ConfigMap\n{}{}{rollout}", set("a"), set("b"));
    let (catalog, all) = (Catalog::from_text(&text), documents(text).unwrap());
    assert_eq!(Vec::from_iter(catalog.documents()), all[2..]);
    assert_eq!(catalog.find(&all[4], "ApplicationSet", "web").as_ref(), Some(&all[3]));
    assert_eq!(catalog.find(&all[4], "RolloutPolicy", "web"), None);
}
