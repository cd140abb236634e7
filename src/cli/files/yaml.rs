//! From YAML or JSON text to objects.
//!
//! It works on the parser's events, because a deserializer would give neither the line of each key
//! nor the items of a large List one at a time.

use std::collections::{BTreeMap, HashMap};

use serde::de::IgnoredAny;
use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle, ScanError, StrInput};

use super::lines::Lines;
use super::{Flaw, scalar};

const MAX_DEPTH: usize = 100;
/// Weight is about the bytes that a value takes in memory: its text, and this for each node.
const NODE_WEIGHT: usize = 32;
/// The API server stores no object above 1.5 MiB of JSON, which weighs less than this.
const MAX_OBJECT_WEIGHT: usize = 16 << 20;
/// What anchors and aliases may copy in one file, beyond the file's own size.
const MAX_COPIED_WEIGHT: usize = 16 << 20;

type Emit<'a> = &'a mut dyn FnMut(Value, Lines);

/// Hands over each document that is a map, and each item of a list or a List.
pub fn objects(text: &str, emit: Emit<'_>) -> Result<(), Flaw> {
    let (mut found, mut lines_before) = (false, 0);
    let mut copy_budget = MAX_COPIED_WEIGHT + text.len();
    for part in split_json(text) {
        let mut options = Options::default();
        options.set_emit_comments(false);
        let parser = Parser::new_from_str_with_options(part, options);
        let mut reader = Reader { parser, emit, lines_before, anchors: HashMap::new(), weight: 0, copy_budget };
        found |= reader.documents().map_err(|flaw| diagnose(text, flaw))?;
        copy_budget = reader.copy_budget;
        lines_before += part.matches('\n').count();
    }
    let empty = || Flaw { line: 1, cause: "is empty, or holds only comments".to_owned() };
    found.then_some(()).ok_or_else(empty)
}

/// JSON values that follow each other, as jq prints them, are not YAML until they are taken apart.
fn split_json(text: &str) -> Vec<&str> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut parts, mut start) = (Vec::new(), 0);
    while let Some(value) = values.next() {
        let part = text.get(start..values.byte_offset());
        match part.filter(|part| value.is_ok() && part.ends_with('}')) {
            Some(part) => parts.push(part),
            None => return vec![text],
        }
        start = values.byte_offset();
    }
    parts
}

#[derive(Clone, Default)]
struct Node {
    value: Value,
    lines: Lines,
    weight: usize,
    height: usize,
}

struct Reader<'text, 'emit> {
    parser: Parser<'text, StrInput<'text>>,
    emit: Emit<'emit>,
    lines_before: usize,
    anchors: HashMap<usize, Node>,
    /// Of the object being read.
    weight: usize,
    copy_budget: usize,
}

/// An event, and its line.
type Token<'text> = (Event<'text>, usize);

impl<'text> Reader<'text, '_> {
    /// False if there is no document with anything in it.
    fn documents(&mut self) -> Result<bool, Flaw> {
        let mut found = false;
        loop {
            match self.next()? {
                (Event::StreamEnd { .. }, _) => return Ok(found),
                (Event::StreamStart { .. } | Event::DocumentStart { .. }, _) => {}
                (Event::DocumentEnd { .. }, _) => self.anchors.clear(),
                (Event::SequenceStart { .. }, _) => found |= self.items().map(|()| true)?,
                token => found |= self.object(token, true)?,
            }
        }
    }

    fn items(&mut self) -> Result<(), Flaw> {
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, _) => return Ok(()),
                token => self.object(token, false)?,
            };
        }
    }

    fn object(&mut self, token: Token<'text>, is_document: bool) -> Result<bool, Flaw> {
        self.weight = 0;
        let Node { value, lines, .. } = self.node(token, usize::from(!is_document))?;
        match value {
            Value::Null => return Ok(false),
            // A List, whose items have been handed over.
            Value::Object(_) if is_document && value["items"].is_array() => {}
            Value::Object(_) => (self.emit)(value, lines),
            _ => {
                return flaw(lines.line, "is no Kubernetes object, which has apiVersion and kind");
            }
        }
        Ok(true)
    }

    fn next(&mut self) -> Result<Token<'text>, Flaw> {
        let at = |error: ScanError| Flaw { line: self.lines_before + error.marker().line(), cause: error.info() };
        match self.parser.next_event().transpose().map_err(at)? {
            Some((event, span)) => Ok((event, self.lines_before + span.start.line())),
            None => flaw(self.lines_before + 1, "ends too early"),
        }
    }

    fn node(&mut self, (event, line): Token<'text>, depth: usize) -> Result<Node, Flaw> {
        if depth > MAX_DEPTH {
            return too_deep(line);
        }
        let anchor = event.anchor_id();
        let weight_before = self.weight;
        let mut node = match event {
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, line, depth),
            Event::Scalar { value, style, tag, .. } => {
                self.weight += value.len();
                let as_text = tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let value = match style {
                    ScalarStyle::Plain { .. } if !as_text => scalar::plain(&value),
                    _ => value.into_owned().into(),
                };
                Node { value, ..Node::default() }
            }
            Event::SequenceStart { .. } => self.sequence(depth)?,
            Event::MappingStart { .. } => self.mapping(depth)?,
            _ => return flaw(line, "is not YAML"),
        };
        self.grow(NODE_WEIGHT, line)?;
        node.lines.line = line;
        node.weight = self.weight.saturating_sub(weight_before);
        if let Some(anchor) = anchor {
            self.copy(node.weight, line)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, line: usize, depth: usize) -> Result<Node, Flaw> {
        let Some(node) = self.anchors.get(&anchor).cloned() else {
            return flaw(line, "has an alias inside its own anchor");
        };
        if depth + node.height > MAX_DEPTH {
            return too_deep(line);
        }
        self.copy(node.weight, line)?;
        self.grow(node.weight, line)?;
        Ok(node)
    }

    fn sequence(&mut self, depth: usize) -> Result<Node, Flaw> {
        let (mut list, mut values) = (Node::default(), Vec::new());
        loop {
            let item = match self.next()? {
                (Event::SequenceEnd { .. }, _) => {
                    return Ok(Node { value: values.into(), ..list });
                }
                token => self.node(token, depth + 1)?,
            };
            list.height = list.height.max(item.height + 1);
            list.lines.children.push((String::new(), item.lines));
            values.push(item.value);
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Node, Flaw> {
        let mut fields = BTreeMap::<String, (Value, Lines)>::new();
        let mut height = 0;
        loop {
            let (key, line) = match self.next()? {
                (Event::MappingEnd { .. }, _) => break,
                (Event::Scalar { value, .. }, line) => (value.into_owned(), line),
                (_, line) => return flaw(line, "has a key that is not plain text"),
            };
            if let Some((_, first)) = fields.get(&key) {
                let key: String = key.chars().take(64).collect();
                return flaw(line, format!("repeats the key {key:?} of line {}; keep one", first.line));
            }
            self.weight += key.len();
            let field = match self.next()? {
                (Event::SequenceStart { .. }, _) if depth == 0 && key == "items" => {
                    self.items()?;
                    Node { value: Value::Array(Vec::new()), ..Node::default() }
                }
                token => self.node(token, depth + 1)?,
            };
            height = height.max(field.height + 1);
            fields.insert(key, (field.value, Lines { line, ..field.lines }));
        }
        if let Some((merged, lines)) = fields.remove("<<") {
            merge(&mut fields, merged, lines)?;
        }
        let entries = fields.into_iter();
        let (values, children) = entries.map(|(key, (value, lines))| ((key.clone(), value), (key, lines))).unzip();
        Ok(Node { value: Value::Object(values), lines: Lines { line: 0, children }, weight: 0, height })
    }

    fn grow(&mut self, weight: usize, line: usize) -> Result<(), Flaw> {
        self.weight += weight;
        if self.weight > MAX_OBJECT_WEIGHT {
            return flaw(line, "has an object that takes more than the limit of 16 MiB");
        }
        Ok(())
    }

    fn copy(&mut self, weight: usize, line: usize) -> Result<(), Flaw> {
        let Some(left) = self.copy_budget.checked_sub(weight) else {
            return flaw(line, "has aliases that expand to more than the limit of 16 MiB");
        };
        self.copy_budget = left;
        Ok(())
    }
}

/// `<<: *a` or `<<: [*a, *b]`. A map's own keys win, then the earlier alias's.
fn merge(fields: &mut BTreeMap<String, (Value, Lines)>, from: Value, lines: Lines) -> Result<(), Flaw> {
    match from {
        Value::Object(mut values) => {
            for (key, lines) in lines.children {
                let value = values.remove(&key).unwrap_or_default();
                fields.entry(key).or_insert((value, lines));
            }
            Ok(())
        }
        Value::Array(maps) => {
            let mut maps = maps.into_iter().zip(lines.children);
            maps.try_for_each(|(map, (_, lines))| merge(fields, map, lines))
        }
        _ => flaw(lines.line, "can merge only a map with <<"),
    }
}

fn flaw<T>(line: usize, cause: impl Into<String>) -> Result<T, Flaw> {
    Err(Flaw { line, cause: cause.into() })
}

fn too_deep<T>(line: usize) -> Result<T, Flaw> {
    flaw(line, format!("is nested deeper than the limit of {MAX_DEPTH} levels"))
}

/// A parser names the place where it gave up. The usual causes are plain to see there, or just above.
fn diagnose(text: &str, flaw: Flaw) -> Flaw {
    if flaw.cause.contains("the limit of") {
        return flaw;
    }
    if flaw.cause.contains("recursion limit") {
        return too_deep::<()>(flaw.line).err().unwrap_or(flaw);
    }
    let nearby = (1..).zip(text.lines()).take(flaw.line).skip(flaw.line.saturating_sub(3));
    for (line, content) in nearby {
        let code = content.trim_start();
        let cause = if code.starts_with("{{") || code.starts_with("- {{") || code.contains(": {{") {
            "is an unrendered template; render it first, as in: helm template . | echelon validate -"
        } else if content.contains(":\u{a0}") || content.trim_start_matches([' ', '-']).starts_with('\u{a0}') {
            "has a non-breaking space, as text from a web page can; type a plain one"
        } else if code.starts_with("```") {
            "has a Markdown fence; remove the line"
        } else if code.starts_with("<<<<<<< ") {
            "has an unresolved merge conflict"
        } else if line == flaw.line && content.trim_start_matches([' ', '-']).starts_with('\t') {
            "is indented with a tab; YAML takes only spaces"
        } else {
            continue;
        };
        return Flaw { line, cause: cause.to_owned() };
    }
    if flaw.cause.starts_with("mapping values are not allowed") {
        let cause = "has a key where none can stand; check the indentation, and quote text that holds \": \"";
        return Flaw { cause: cause.to_owned(), ..flaw };
    }
    flaw
}
