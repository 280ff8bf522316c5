//! A page as a few lines of text, made from its accessibility tree.
//!
//! That tree already leaves out what is hidden, names each control as a person would, and includes shadow DOM.

use std::collections::HashMap;

use mcode_host::text::{one_line, plain};
use serde::Deserialize;
use serde_json::Value;

const WRAP_BYTES: usize = 300;
const MAX_NAME_BYTES: usize = 120;
const MAX_OPTIONS: usize = 15;
const MAX_INDENT: usize = 8;

const CONTROLS: &[&str] = &[
    "button",
    "link",
    "textbox",
    "searchbox",
    "checkbox",
    "radio",
    "switch",
    "combobox",
    "slider",
    "spinbutton",
    "tab",
    "menuitem",
    "menuitemcheckbox",
    "menuitemradio",
    "option",
    "DisclosureTriangle",
    "DisclosureTriangleGrouped",
    "Date",
    "DateTime",
    "InputTime",
    "ColorWell",
    "Canvas",
    "Video",
    "Audio",
];
const REGIONS: &[&str] = &[
    "dialog",
    "alertdialog",
    "alert",
    "navigation",
    "form",
    "region",
    "menu",
    "listbox",
    "tabpanel",
    "table",
    "grid",
    "Iframe",
];
const INLINE: &[&str] =
    &["strong", "emphasis", "code", "mark", "time", "subscript", "superscript", "deletion", "insertion", "Abbr"];
const CELLS: &[&str] = &["cell", "gridcell", "columnheader", "rowheader"];

/// Chrome's `backendNodeId`.
pub type NodeId = i64;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    node_id: String,
    ignored: bool,
    #[serde(default)]
    role: Attribute,
    #[serde(default)]
    name: Attribute,
    #[serde(default)]
    value: Attribute,
    #[serde(default)]
    properties: Vec<Property>,
    #[serde(default)]
    child_ids: Vec<String>,
    #[serde(rename = "backendDOMNodeId")]
    dom_node: Option<NodeId>,
}

#[derive(Default, Deserialize)]
struct Attribute {
    #[serde(default)]
    value: Value,
}

#[derive(Deserialize)]
struct Property {
    name: String,
    value: Attribute,
}

impl Attribute {
    fn text(&self) -> &str {
        crate::state::text(&self.value)
    }
}

impl Node {
    fn property(&self, name: &str) -> &Value {
        self.properties.iter().find(|property| property.name == name).map_or(&Value::Null, |found| &found.value.value)
    }

    fn has(&self, name: &str) -> bool {
        *self.property(name) == true || self.property(name) == "true"
    }

    fn is_control(&self) -> bool {
        CONTROLS.contains(&self.role.text()) || (self.has("focusable") && self.property("editable") == "richtext")
    }
}

/// The accessibility tree of each frame, root first, by the element that holds the frame.
pub type Frames = HashMap<Option<NodeId>, Vec<Node>>;

/// Gives each element of one document a number that stays the same for as long as the element lives.
#[derive(Default)]
pub struct Refs {
    numbers: HashMap<NodeId, u32>,
    /// The highest number given so far. It is not reset for a new document, so that a stale reference never
    /// means another element.
    last: u32,
}

impl Refs {
    pub fn node(&self, number: u32) -> Option<NodeId> {
        self.numbers.iter().find_map(|(node, known)| (*known == number).then_some(*node))
    }

    pub fn forget_document(&mut self) {
        self.numbers.clear();
    }

    pub fn number(&mut self, node: NodeId) -> u32 {
        *self.numbers.entry(node).or_insert_with(|| {
            self.last += 1;
            self.last
        })
    }
}

#[derive(Default)]
pub struct Outline {
    pub title: String,
    pub lines: Vec<String>,
    labels: Vec<Label>,
}

/// An element that a `text=` target can find.
struct Label {
    words: String,
    node: NodeId,
    kind: LabelKind,
}

/// The order is that of preference.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum LabelKind {
    Control,
    Text,
}

impl Outline {
    pub fn new(frames: &Frames, refs: &mut Refs) -> Self {
        let trees =
            frames.iter().map(|(owner, nodes)| (*owner, nodes.iter().map(|n| (n.node_id.as_str(), n)).collect()));
        let mut writer = Writer {
            frames,
            trees: trees.collect(),
            refs,
            outline: Self::default(),
            line: String::new(),
            indent: 0,
            open_cells: 0,
        };
        let Some(root) = frames.get(&None).and_then(|nodes| nodes.first()) else { return writer.outline };
        writer.outline.title = one_line(root.name.text(), MAX_NAME_BYTES);
        // A page chooses how deep its tree is, so the walk keeps its own stack.
        let mut steps = vec![Step::Visit(None, root)];
        while let Some(step) = steps.pop() {
            writer.take(step, &mut steps);
        }
        writer.end_line();
        writer.outline
    }

    /// Returns the best matches for `words`. A whole match beats a partial one, and a control beats plain text.
    pub fn find(&self, words: &str) -> Vec<NodeId> {
        let words = normalized(words);
        let rank = |label: &Label| label.words.contains(&words).then(|| (label.words != words, label.kind));
        let Some(best) = self.labels.iter().filter_map(rank).min() else { return Vec::new() };
        self.labels.iter().filter(|label| rank(label) == Some(best)).map(|label| label.node).collect()
    }

    /// Whether `words` can be read on the page, even across elements.
    pub fn mentions(&self, words: &str) -> bool {
        normalized(&self.lines.join(" ")).contains(&normalized(words)) || !self.find(words).is_empty()
    }
}

fn normalized(words: &str) -> String {
    one_line(words, usize::MAX).to_lowercase()
}

/// What is left to do in the walk of the tree.
enum Step<'a> {
    /// A node, and the owner of its frame.
    Visit(Option<NodeId>, &'a Node),
    EndBlock,
    EndCell,
    EndRegion,
}

struct Writer<'a> {
    frames: &'a Frames,
    trees: HashMap<Option<NodeId>, HashMap<&'a str, &'a Node>>,
    refs: &'a mut Refs,
    outline: Outline,
    line: String,
    indent: usize,
    /// Inside a table cell, blocks do not break the row's line.
    open_cells: usize,
}

impl<'a> Writer<'a> {
    fn take(&mut self, step: Step<'a>, steps: &mut Vec<Step<'a>>) {
        match step {
            Step::Visit(frame, node) => self.visit(frame, node, steps),
            Step::EndBlock => self.end_block(),
            Step::EndCell => {
                self.open_cells -= 1;
                self.line.push_str(" | ");
            }
            Step::EndRegion => {
                self.end_line();
                self.indent -= 1;
            }
        }
    }

    fn visit(&mut self, frame: Option<NodeId>, node: &'a Node, steps: &mut Vec<Step<'a>>) {
        let role = node.role.text();
        let name = node.name.text();
        match role {
            _ if node.ignored || INLINE.contains(&role) => {}
            "StaticText" => return self.text(node),
            "LineBreak" => return self.end_block(),
            "ListMarker" | "InlineTextBox" => return,
            "image" if name.is_empty() => return,
            "image" => return self.write(&format!(" [image {}] ", quoted(name))),
            "progressbar" | "meter" => {
                return self.write(&format!(" [{role} {} = {}] ", quoted(name), node.value.value));
            }
            _ if node.is_control() => return self.control(frame, node),
            _ if CELLS.contains(&role) => {
                self.open_cells += 1;
                steps.push(Step::EndCell);
            }
            _ if REGIONS.contains(&role) => {
                self.end_line();
                self.mark_if_focusable(node);
                self.line += &format!("{} {}", role.to_lowercase(), quoted(name));
                self.line = format!("{}:", self.line.trim_end());
                self.end_line();
                self.indent += 1;
                steps.push(Step::EndRegion);
            }
            _ => {
                self.end_block();
                if role == "heading" {
                    let level = node.property("level").as_u64().unwrap_or(1).min(6) as usize;
                    self.line += &format!("{} ", "#".repeat(level));
                }
                self.mark_if_focusable(node);
                steps.push(Step::EndBlock);
            }
        }
        steps.extend(self.children(frame, node).into_iter().rev().map(|child| Step::Visit(frame, child)));
        if !node.ignored
            && let Some(owner) = node.dom_node
            && let Some(root) = self.frames.get(&Some(owner)).and_then(|nodes| nodes.first())
        {
            steps.push(Step::Visit(Some(owner), root));
        }
    }

    fn children(&self, frame: Option<NodeId>, node: &Node) -> Vec<&'a Node> {
        node.child_ids.iter().filter_map(|id| self.trees.get(&frame)?.get(id.as_str()).copied()).collect()
    }

    fn text(&mut self, node: &Node) {
        self.add_label(node, LabelKind::Text);
        for (index, line) in plain(node.name.text()).split('\n').enumerate() {
            if index > 0 {
                self.end_block();
            }
            line.split_inclusive(' ').for_each(|word| self.write(mcode_host::text::head(word, 4 * WRAP_BYTES)));
        }
    }

    fn control(&mut self, frame: Option<NodeId>, node: &Node) {
        let Some(dom_node) = node.dom_node else { return };
        self.add_label(node, LabelKind::Control);
        let role = node.role.text();
        let name = node.name.text();
        let role = if CONTROLS.contains(&role) { role.to_lowercase() } else { "editable".to_owned() };
        let mut parts = vec![format!("e{}", self.refs.number(dom_node)), role, quoted(name)];
        match &node.value.value {
            Value::String(value) if !value.is_empty() => parts.push(format!("= {}", quoted(value))),
            Value::Number(value) => parts.push(format!("= {value}")),
            _ => {}
        }
        let states = ["checked", "pressed", "selected", "expanded", "disabled", "readonly", "required", "invalid"];
        parts.extend(states.into_iter().filter(|state| node.has(state)).map(str::to_owned));
        parts.push(self.options(frame, node));
        parts.retain(|part| !part.is_empty());
        // A field's label usually comes just before it, and would be said twice.
        if self.line.trim() == name.trim() {
            self.line.clear();
        }
        self.write(&format!(" [{}] ", parts.join(" ")));
    }

    /// The choices of a `<select>`.
    fn options(&self, frame: Option<NodeId>, select: &Node) -> String {
        let mut left = if select.role.text() == "combobox" { self.children(frame, select) } else { Vec::new() };
        let mut names = Vec::new();
        while let Some(node) = left.pop() {
            match node.role.text() {
                "option" => names.push(quoted(node.name.text())),
                _ => left.extend(self.children(frame, node).into_iter().rev()),
            }
        }
        match names.len() {
            0 => String::new(),
            count if count <= MAX_OPTIONS => format!("options: {}", names.join(", ")),
            count => format!("options: {} and {} more", names[..MAX_OPTIONS].join(", "), count - MAX_OPTIONS),
        }
    }

    /// Writes a reference for an element with a `tabindex`, which is interactive whatever its role.
    fn mark_if_focusable(&mut self, node: &Node) {
        let is_focusable = node.has("focusable") && node.role.text() != "RootWebArea";
        if is_focusable && let Some(dom_node) = node.dom_node {
            self.line += &format!("[e{}] ", self.refs.number(dom_node));
        }
    }

    fn add_label(&mut self, node: &Node, kind: LabelKind) {
        if let Some(dom_node) = node.dom_node {
            self.outline.labels.push(Label { words: normalized(node.name.text()), node: dom_node, kind });
        }
    }

    fn write(&mut self, piece: &str) {
        if self.line.len() > WRAP_BYTES {
            self.end_line();
        }
        self.line.push_str(piece);
    }

    fn end_block(&mut self) {
        if self.open_cells > 0 { self.line.push(' ') } else { self.end_line() }
    }

    fn end_line(&mut self) {
        let line = one_line(&std::mem::take(&mut self.line), usize::MAX);
        let line = line.trim_end_matches(" |");
        if !line.is_empty() {
            self.outline.lines.push(" ".repeat(self.indent.min(MAX_INDENT)) + line);
        }
    }
}

fn quoted(words: &str) -> String {
    let words = one_line(words, MAX_NAME_BYTES);
    if words.is_empty() { words } else { Value::from(words).to_string() }
}
