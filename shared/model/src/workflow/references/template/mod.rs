//! A JSON value whose strings may hold references. Rendering copies only what they select, and
//! never looks for references in it.

mod json_option;
mod url;

use std::borrow::Cow;

use serde_json::Value;

use super::{
    Filter, Part, Reference, Root, Scope, Segment, Unresolved, holds_reference, parse_text, path,
};
use crate::protocol::arguments::child_path;
use crate::protocol::{Error, Result, StepErrorCode};
use crate::workflow::Object;
use crate::workflow::scalar::to_text;

/// The bytes that references may put into one rendering. It stops a short template that names a
/// large value many times.
pub(super) const MOST_RENDERED: usize = 32 << 20;

/// What a value counts for besides its text, so that a list of small numbers is not free.
const VALUE_OVERHEAD: usize = 16;

/// How often one template may use the filters that go through a whole document. `MOST_RENDERED`
/// does not bound their time, because a `length` can follow each.
const MOST_SLOW_FILTERS: usize = 32;

#[derive(Clone, Debug)]
pub struct Template {
    node: Node,
    unset_credential: Option<String>,
}

/// How data is written into an option that is always text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::workflow) enum TextForm {
    Plain,
    Url,
    Html,
}

#[derive(Clone, Debug)]
enum Node {
    Literal(Value),
    /// A string that is one reference, which keeps the value's type.
    Whole(Reference),
    Text(Vec<Part>, TextForm),
    List(Vec<Node>),
    Object(Vec<(String, Node)>),
}

/// A reference, and where a template has it.
pub(in crate::workflow) struct Use<'a> {
    pub reference: &'a Reference,
    pub place: Vec<Segment>,
    /// The value is put there as it is, rather than into text.
    pub is_whole: bool,
}

impl Use<'_> {
    pub fn path(&self, template_path: &str) -> String {
        path::join(template_path.to_owned(), &self.place)
    }
}

impl Template {
    pub fn parse(value: &Value) -> Result<Self> {
        Self::new(Node::parse(value, None)?)
    }

    pub(in crate::workflow) fn parse_options<'a>(
        options: impl Iterator<Item = (&'a str, &'a Value, Option<TextForm>)>,
    ) -> Result<Self> {
        Self::new(Node::parse_object(options)?)
    }

    fn new(node: Node) -> Result<Self> {
        let template = Self { node, unset_credential: None };
        if template.filters().filter(|filter| filter.is_slow()).count() > MOST_SLOW_FILTERS {
            let message = format!(
                "One step can use parseJson, parseXml, parseCsv and csv {MOST_SLOW_FILTERS} times \
                 in all. Parse the text once in a `set` step, and refer to its output."
            );
            return Err(Error::invalid("", message));
        }
        Ok(template)
    }

    /// Whether it has a filter that a release which reads only format 1 lacks.
    pub fn uses_format_2_filters(&self) -> bool {
        self.filters().any(Filter::needs_format_2)
    }

    fn filters(&self) -> impl Iterator<Item = &Filter> {
        self.uses().into_iter().flat_map(|found| &found.reference.filters)
    }

    pub(in crate::workflow) fn with_unset_credential(self, path: Option<String>) -> Self {
        Self { unset_credential: path, ..self }
    }

    pub fn render(&self, scope: &dyn Scope) -> Result<Value, Unresolved> {
        if let Some(path) = &self.unset_credential {
            let message = format!(
                "The credential at options.{path} is unset, so nothing was sent. \
                 Update the step with its value, or with {{{{secrets.NAME}}}}."
            );
            return Err(Unresolved::failed(StepErrorCode::MissingSecret, message));
        }
        Renderer { scope, room: MOST_RENDERED }.value(&self.node)
    }

    pub fn roots(&self) -> impl Iterator<Item = &Root> {
        self.uses().into_iter().map(|found| &found.reference.root)
    }

    /// Like `render`, but copies nothing for a literal or a lone reference.
    pub(in crate::workflow) fn view<'a>(
        &'a self,
        scope: &'a dyn Scope,
    ) -> Result<Cow<'a, Value>, Unresolved> {
        match &self.node {
            Node::Literal(value) => Ok(Cow::Borrowed(value)),
            Node::Whole(reference) => reference.resolve(scope),
            _ => self.render(scope).map(Cow::Owned),
        }
    }

    /// Like `view`, but a missing value is `None`.
    pub(in crate::workflow) fn find<'a>(
        &'a self,
        scope: &'a dyn Scope,
    ) -> Result<Option<Cow<'a, Value>>, Unresolved> {
        if let Node::Whole(reference) = &self.node {
            return reference.find(scope);
        }
        match self.view(scope) {
            Err(Unresolved::Failed(error)) if error.code == StepErrorCode::ReferenceMissing => {
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    pub(in crate::workflow) fn as_reference(&self) -> Option<&Reference> {
        match &self.node {
            Node::Whole(reference) => Some(reference),
            _ => None,
        }
    }

    pub(in crate::workflow) fn uses(&self) -> Vec<Use<'_>> {
        let mut found = Vec::new();
        self.node.collect_uses(&mut Vec::new(), &mut found);
        found
    }

    /// What is known of the result without a run: `null` for any value, `""` for any text.
    pub(in crate::workflow) fn shape(&self) -> Value {
        self.node.shape()
    }
}

impl Node {
    fn parse(value: &Value, form: Option<TextForm>) -> Result<Self> {
        match value {
            Value::String(text) if holds_reference(value) => {
                let parts = parse_text(text)?;
                if form != Some(TextForm::Url) {
                    url::refuse_raw(&parts)?;
                }
                Ok(match (parts.as_slice(), form) {
                    ([Part::Reference(reference)], None) => Self::Whole(reference.clone()),
                    _ => Self::Text(parts, form.unwrap_or(TextForm::Plain)),
                })
            }
            Value::Array(items) if holds_reference(value) => {
                let parse = |(index, item)| {
                    Self::parse(item, None).map_err(|error| error.within(&format!("[{index}]")))
                };
                items.iter().enumerate().map(parse).collect::<Result<_>>().map(Self::List)
            }
            Value::Object(object) if holds_reference(value) => {
                Self::parse_object(object.iter().map(|(key, value)| (key.as_str(), value, None)))
            }
            _ => Ok(Self::Literal(value.clone())),
        }
    }

    fn parse_object<'a>(
        entries: impl Iterator<Item = (&'a str, &'a Value, Option<TextForm>)>,
    ) -> Result<Self> {
        entries
            .map(|(key, value, form)| match Self::parse(value, form) {
                Ok(node) => Ok((key.to_owned(), node)),
                Err(error) => Err(error.within(&child_path("", key))),
            })
            .collect::<Result<_>>()
            .map(Self::Object)
    }

    fn collect_uses<'a>(&'a self, place: &mut Vec<Segment>, found: &mut Vec<Use<'a>>) {
        let mut enter = |segment, node: &'a Self| {
            place.push(segment);
            node.collect_uses(place, found);
            place.pop();
        };
        match self {
            Self::Literal(_) => {}
            Self::List(nodes) => {
                (0..).zip(nodes).for_each(|(index, node)| enter(Segment::Index(index), node))
            }
            Self::Object(entries) => {
                entries.iter().for_each(|(key, node)| enter(Segment::Key(key.clone()), node))
            }
            Self::Whole(reference) => {
                found.push(Use { reference, place: place.clone(), is_whole: true })
            }
            Self::Text(parts, _) => found.extend(parts.iter().filter_map(|part| match part {
                Part::Reference(reference) => {
                    Some(Use { reference, place: place.clone(), is_whole: false })
                }
                Part::Text(_) => None,
            })),
        }
    }

    fn shape(&self) -> Value {
        match self {
            Self::Literal(value) => value.clone(),
            Self::Whole(_) => Value::Null,
            Self::Text(..) => Value::String(String::new()),
            Self::List(nodes) => nodes.iter().map(Self::shape).collect(),
            Self::Object(entries) => {
                entries.iter().map(|(key, node)| (key, node.shape())).collect()
            }
        }
    }
}

struct Renderer<'a> {
    scope: &'a dyn Scope,
    room: usize,
}

impl Renderer<'_> {
    fn value(&mut self, node: &Node) -> Result<Value, Unresolved> {
        match node {
            Node::Literal(value) => Ok(value.clone()),
            Node::Whole(reference) => {
                let value = reference.resolve(self.scope)?;
                self.spend(weight(&value))?;
                Ok(value.into_owned())
            }
            Node::Text(parts, form) => self.text(parts, *form).map(Value::String),
            Node::List(nodes) => nodes.iter().map(|node| self.value(node)).collect(),
            Node::Object(entries) => {
                let mut object = Object::with_capacity(entries.len());
                for (key, node) in entries {
                    object.insert(key.clone(), self.value(node)?);
                }
                Ok(Value::Object(object))
            }
        }
    }

    fn text(&mut self, parts: &[Part], form: TextForm) -> Result<String, Unresolved> {
        let mut text = String::new();
        for (position, part) in parts.iter().enumerate() {
            let reference = match part {
                Part::Reference(reference) => reference,
                Part::Text(literal) => {
                    text.push_str(literal);
                    continue;
                }
            };
            let value = reference.resolve(self.scope)?;
            let data = to_text(&value);
            let before = text.len();
            match form {
                TextForm::Url if position > 0 => {
                    url::append(&mut text, reference, &data, &parts[position + 1..])?;
                }
                TextForm::Html => text.push_str(&html_escape::encode_quoted_attribute(&data)),
                TextForm::Url | TextForm::Plain => text.push_str(&data),
            }
            self.spend(text.len() - before)?;
        }
        Ok(text)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Unresolved> {
        self.room = self.room.checked_sub(bytes).ok_or_else(|| {
            Unresolved::failed(
                StepErrorCode::LimitExceeded,
                too_large("The data that the references bring in") + ".",
            )
        })?;
        Ok(())
    }
}

fn weight(value: &Value) -> usize {
    VALUE_OVERHEAD
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(weight).sum(),
            Value::Object(object) => {
                object.iter().map(|(key, value)| key.len() + weight(value)).sum()
            }
            _ => 0,
        }
}

pub(super) fn too_large(subject: &str) -> String {
    format!("{subject} is over the limit on one step's rendered options ({MOST_RENDERED} bytes)")
}
