//! Builds objects, with the line of each field, from the events of serde-saphyr's parser.
//!
//! serde-saphyr's deserializer is not used, because it reads unquoted values differently from kubectl.
//! For example, it takes the short commit `12e4567` for an infinite number. It also passes no state
//! into a document, which handing over the items of a large List one at a time needs.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle, ScanError, StrInput};

use super::scalar;
use crate::cli::files::error::LineError;
use crate::cli::files::lines::Lines;

const MAX_DEPTH: usize = 100;
/// Weight is about the bytes that a value takes in memory: its text, and this for each node.
const NODE_WEIGHT: usize = 32;
/// The API server stores no object above 1.5 MiB of JSON, which weighs less than this.
const MAX_OBJECT_WEIGHT: usize = 16 << 20;
/// What anchors and aliases may copy in one file, beyond the file's own size.
pub const MAX_COPIED_WEIGHT: usize = 16 << 20;

pub type Emit<'a> = &'a mut dyn FnMut(Value, Lines);

/// Hands over the objects of `text`, and takes what its aliases copy from `copy_budget`. False if
/// there is no document with anything in it.
pub fn objects(text: &str, lines_before: usize, copy_budget: &mut usize, emit: Emit<'_>) -> Result<bool, LineError> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let parser = Parser::new_from_str_with_options(text, options);
    Reader { parser, emit, lines_before, anchors: HashMap::new(), weight: 0, copy_budget }.documents()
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
    /// The weight so far of the object that is being read.
    weight: usize,
    copy_budget: &'emit mut usize,
}

/// An event, and its line.
type Token<'text> = (Event<'text>, usize);

impl<'text> Reader<'text, '_> {
    fn documents(&mut self) -> Result<bool, LineError> {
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

    fn items(&mut self) -> Result<(), LineError> {
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, _) => return Ok(()),
                token => self.object(token, false)?,
            };
        }
    }

    fn object(&mut self, token: Token<'text>, is_document: bool) -> Result<bool, LineError> {
        self.weight = 0;
        let Node { value, lines, .. } = self.node(token, usize::from(!is_document))?;
        match value {
            Value::Null => return Ok(false),
            // A List, whose items have been handed over.
            Value::Object(_) if is_document && value["items"].is_array() => {}
            Value::Object(_) => (self.emit)(value, lines),
            _ => {
                return fail(lines.line, "is no Kubernetes object, which has apiVersion and kind");
            }
        }
        Ok(true)
    }

    fn next(&mut self) -> Result<Token<'text>, LineError> {
        let at = |error: ScanError| {
            let (line, cause) = (self.lines_before + error.marker().line(), error.info());
            LineError::new(line, if cause.contains("recursion limit") { too_deep() } else { cause })
        };
        match self.parser.next_event().transpose().map_err(at)? {
            Some((event, span)) => Ok((event, self.lines_before + span.start.line())),
            None => fail(self.lines_before + 1, "ends too early"),
        }
    }

    fn node(&mut self, (event, line): Token<'text>, depth: usize) -> Result<Node, LineError> {
        if depth > MAX_DEPTH {
            return fail(line, too_deep());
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
            _ => return fail(line, "is not YAML"),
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

    fn alias(&mut self, anchor: usize, line: usize, depth: usize) -> Result<Node, LineError> {
        let Some(node) = self.anchors.get(&anchor).cloned() else {
            return fail(line, "has an alias inside its own anchor");
        };
        if depth + node.height > MAX_DEPTH {
            return fail(line, too_deep());
        }
        self.copy(node.weight, line)?;
        self.grow(node.weight, line)?;
        Ok(node)
    }

    fn sequence(&mut self, depth: usize) -> Result<Node, LineError> {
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

    fn mapping(&mut self, depth: usize) -> Result<Node, LineError> {
        let mut fields = BTreeMap::<String, (Value, Lines)>::new();
        let mut height = 0;
        loop {
            let (key, line) = match self.next()? {
                (Event::MappingEnd { .. }, _) => break,
                (Event::Scalar { value, .. }, line) => (value.into_owned(), line),
                (_, line) => return fail(line, "has a key that is not plain text"),
            };
            if let Some((_, first)) = fields.get(&key) {
                let key: String = key.chars().take(64).collect();
                return fail(line, format!("repeats the key {key:?} of line {}; keep one", first.line));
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

    fn grow(&mut self, weight: usize, line: usize) -> Result<(), LineError> {
        self.weight += weight;
        if self.weight > MAX_OBJECT_WEIGHT {
            return fail(line, "has an object that takes more than the limit of 16 MiB");
        }
        Ok(())
    }

    fn copy(&mut self, weight: usize, line: usize) -> Result<(), LineError> {
        let Some(left) = self.copy_budget.checked_sub(weight) else {
            return fail(line, "has aliases that expand to more than the limit of 16 MiB");
        };
        *self.copy_budget = left;
        Ok(())
    }
}

/// `<<: *a` or `<<: [*a, *b]`. A map's own keys win, then the earlier alias's.
fn merge(fields: &mut BTreeMap<String, (Value, Lines)>, from: Value, lines: Lines) -> Result<(), LineError> {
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
        _ => fail(lines.line, "can merge only a map with <<"),
    }
}

fn fail<T>(line: usize, cause: impl Into<String>) -> Result<T, LineError> {
    Err(LineError::new(line, cause))
}

fn too_deep() -> String {
    format!("is nested deeper than the limit of {MAX_DEPTH} levels")
}
