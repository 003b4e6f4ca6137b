//! Rendering an option straight to JSON text, so that a large value is passed on without being parsed.

use serde_json::Value;

use super::{MOST_RENDERED, Node, Renderer, Template};
use crate::json_text::{self, JsonText};
use crate::measure::Measure;
use crate::workflow::Object;
use crate::workflow::references::{Reference, Scope, Segment};

/// Each segment of a path goes through the text once. With more of them, parsing it is quicker.
const MOST_SEGMENTS: usize = 8;

impl Template {
    /// The other options, and the named one as text. It is `None` unless that option copies a part of
    /// a large value, and also if rendering fails: [`Self::render`] then says why.
    pub fn render_option_as_text(
        &self,
        name: &str,
        scope: &dyn Scope,
    ) -> Option<(Object, JsonText)> {
        let Node::Object(options) = &self.node else { return None };
        let (_, option) = options.iter().find(|(key, _)| key == name)?;
        let mut segments = None;
        option.visit_whole_references(&mut |reference| {
            if is_copied(reference, scope) {
                *segments.get_or_insert(0) += reference.path.len();
            }
        });
        if segments? > MOST_SEGMENTS || self.unset_credential.is_some() {
            return None;
        }
        let (mut renderer, mut text) = (Renderer { scope, room: MOST_RENDERED }, Vec::new());
        let measure = renderer.write(option, &mut text)?;
        let others = options.iter().filter(|(key, _)| key != name);
        let others = others.map(|(key, node)| Some((key.clone(), renderer.value(node).ok()?)));
        Some((
            others.collect::<Option<_>>()?,
            JsonText { text: String::from_utf8(text).ok()?, measure },
        ))
    }
}

/// A receiver must not read another value of a repeated key than the workflow's conditions have.
fn is_copied(reference: &Reference, scope: &dyn Scope) -> bool {
    reference.filters.is_empty()
        && scope.large_text(&reference.root).is_some_and(|it| !it.measure().may_repeat_keys)
}

impl Node {
    fn visit_whole_references(&self, visit: &mut impl FnMut(&Reference)) {
        match self {
            Self::Whole(reference) => visit(reference),
            Self::List(nodes) => nodes.iter().for_each(|node| node.visit_whole_references(visit)),
            Self::Object(entries) => {
                entries.iter().for_each(|(_, node)| node.visit_whole_references(visit))
            }
            Self::Literal(_) | Self::Text(..) => {}
        }
    }
}

impl Renderer<'_> {
    fn write(&mut self, node: &Node, text: &mut Vec<u8>) -> Option<Measure> {
        match node {
            Node::Whole(reference) if is_copied(reference, self.scope) => {
                self.copy(reference, text)
            }
            Node::List(nodes) => {
                self.write_all(*b"[]", nodes.iter().map(|node| (None, node)), text)
            }
            Node::Object(entries) => {
                self.write_all(*b"{}", entries.iter().map(|(key, node)| (Some(key), node)), text)
            }
            _ => write_value(&self.value(node).ok()?, text),
        }
    }

    fn write_all<'a>(
        &mut self,
        [open, close]: [u8; 2],
        entries: impl Iterator<Item = (Option<&'a String>, &'a Node)>,
        text: &mut Vec<u8>,
    ) -> Option<Measure> {
        let mut measure = Measure::EMPTY;
        text.push(open);
        for (index, (key, node)) in entries.enumerate() {
            text.extend((index > 0).then_some(b','));
            if let Some(key) = key {
                measure = measure.around(write_value(&key.as_str().into(), text)?);
                text.push(b':');
            }
            measure = measure.around(self.write(node, text)?);
        }
        text.push(close);
        Some(measure)
    }

    fn copy(&mut self, reference: &Reference, text: &mut Vec<u8>) -> Option<Measure> {
        let whole = self.scope.large_text(&reference.root)?;
        let mut keys = reference.path.iter().map(|segment| match segment {
            Segment::Key(key) => key.clone(),
            Segment::Index(index) => index.to_string(),
        });
        let first = keys.next().map_or(whole.text(), |key| whole.child_text(&key))?;
        let part = keys.try_fold(first, |parent, key| json_text::child(parent, &key))?;
        // An option that is null counts as left out.
        if part == "null" && text.is_empty() {
            return None;
        }
        self.spend(part.len()).ok()?;
        text.extend_from_slice(part.as_bytes());
        Some(whole.measure().of_part(part.len(), reference.path.len()))
    }
}

fn write_value(value: &Value, text: &mut Vec<u8>) -> Option<Measure> {
    serde_json::to_writer(text, value).ok().map(|()| Measure::of(value))
}
