//! A Markdown file, reduced to what can be checked.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

/// The root of the repository.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

#[derive(Default)]
pub struct Page {
    /// From the root.
    pub path: PathBuf,
    /// Each fenced block, with its language.
    pub blocks: Vec<(String, Passage)>,
    /// Code within a sentence or a table.
    pub spans: Vec<Passage>,
    /// Where links and images lead.
    pub links: Vec<Passage>,
    pub anchors: HashSet<String>,
}

pub struct Passage {
    pub line: usize,
    pub text: String,
}

pub struct Mistake {
    pub line: usize,
    pub what: String,
}

impl Passage {
    pub fn mistake(&self, what: impl Into<String>) -> Mistake {
        Mistake { line: self.line, what: what.into() }
    }
}

impl Page {
    /// The pages in the root, and all those under `docs/`.
    pub fn all() -> Vec<Self> {
        let (mut pages, mut folders) = (Vec::new(), vec![PathBuf::new()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(root().join(&folder)).unwrap() {
                let path = folder.join(entry.unwrap().file_name());
                if path.extension().is_some_and(|it| it == "md") {
                    pages.push(Self::read(&path));
                } else if path.starts_with("docs") && root().join(&path).is_dir() {
                    folders.push(path);
                }
            }
        }
        pages.sort_by(|a, b| a.path.cmp(&b.path));
        pages
    }

    pub fn read(path: &Path) -> Self {
        Self::parse(path, &fs::read_to_string(root().join(path)).unwrap())
    }

    pub fn parse(path: impl AsRef<Path>, source: &str) -> Self {
        let mut page = Self { path: path.as_ref().to_owned(), ..Self::default() };
        let passage = |offset: usize, text: &str| Passage {
            line: source[..offset].matches('\n').count() + 1,
            text: text.to_owned(),
        };
        // The text of the heading or the block that is open.
        let (mut text, mut language) = (String::new(), String::new());
        for (event, range) in Parser::new_ext(source, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    language = match kind {
                        CodeBlockKind::Fenced(language) => language.to_string(),
                        CodeBlockKind::Indented => String::new(),
                    };
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(passage(range.start, &dest_url));
                }
                Event::Text(more) => text += &more,
                Event::Code(code) => {
                    text += &code;
                    page.spans.push(passage(range.start, &code));
                }
                Event::End(TagEnd::Heading(_)) => page.add_anchor(&text),
                Event::End(TagEnd::CodeBlock) => page.blocks.push((language.clone(), passage(range.start, &text))),
                _ => {}
            }
        }
        page
    }

    /// As GitHub makes it: a heading that repeats gets a number.
    fn add_anchor(&mut self, heading: &str) {
        let mut plain = heading.to_lowercase().replace(' ', "-");
        plain.retain(|c| c.is_alphanumeric() || matches!(c, '-' | '_'));
        let numbered = (1..).map(|number| format!("{plain}-{number}"));
        let free = [plain.clone()].into_iter().chain(numbered).find(|anchor| !self.anchors.contains(anchor));
        self.anchors.extend(free);
    }
}
