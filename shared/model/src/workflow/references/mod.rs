//! `{{references}}`: parsed once for a revision, and resolved against each run.

mod filter;
mod path;
mod root;
mod syntax;
mod template;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

pub(super) use filter::Filter;
pub use path::FieldPath;
pub(super) use path::Segment;
pub use root::Root;
pub(super) use syntax::{Part, parse_text};
pub use template::Template;
pub(super) use template::{TextForm, Use};

use crate::data::DataError;
use crate::data::document::parse_body;
use crate::payload::Payload;
use crate::protocol::arguments::{describe_type, did_you_mean, list};
use crate::protocol::{StepError, StepErrorCode, StepId};

/// Why a scope has no value for a root.
#[derive(Clone, Debug, PartialEq)]
pub enum Absent {
    /// `known` names the roots of the same kind that do have one.
    Missing { known: Vec<String> },
    /// A dry run did not perform this step.
    Simulated(StepId),
}

/// The values that a step can see.
pub trait Scope {
    fn lookup(&self, root: &Root) -> Result<Cow<'_, Value>, Absent>;

    /// The root's value, if it is large, is held as text, and is not gone through again for each pass of a loop.
    fn large_text(&self, _: &Root) -> Option<&Payload> {
        None
    }

    /// Reads a body that came as text. A scope that serves many references caches the result.
    fn parse_body(&self, text: &str) -> Result<Option<Arc<Value>>, DataError> {
        Ok(parse_body(text)?.map(Arc::new))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Unresolved {
    Failed(StepError),
    /// It needs the output of this simulated step.
    NeedsMock(StepId),
}

impl Unresolved {
    pub(super) fn failed(code: StepErrorCode, message: impl Into<String>) -> Self {
        Self::Failed(StepError::new(code, message))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Reference {
    pub root: Root,
    pub path: Vec<Segment>,
    pub filters: Vec<Filter>,
    /// Where the root is written in the text that holds the reference.
    pub root_span: Range<usize>,
}

impl Reference {
    pub fn resolve<'a>(&'a self, scope: &'a dyn Scope) -> Result<Cow<'a, Value>, Unresolved> {
        self.find(scope)?.ok_or_else(|| self.explain_missing(scope))
    }

    /// The value after its filters, or `None` if it is missing.
    pub fn find<'a>(&'a self, scope: &'a dyn Scope) -> Result<Option<Cow<'a, Value>>, Unresolved> {
        let selected = match scope.lookup(&self.root) {
            Ok(whole) if self.path.is_empty() => Some(whole),
            Ok(Cow::Borrowed(root)) => self.select(root, scope)?,
            Ok(Cow::Owned(root)) => {
                self.select(&root, scope)?.map(|it| Cow::Owned(it.into_owned()))
            }
            Err(Absent::Missing { .. }) => None,
            Err(Absent::Simulated(step)) => return Err(Unresolved::NeedsMock(step)),
        };
        filter::apply_all(&self.filters, selected)
            .map_err(|(code, fault)| Unresolved::failed(code, format!("In {self}, {fault}.")))
    }

    fn select<'a>(
        &self,
        root: &'a Value,
        scope: &dyn Scope,
    ) -> Result<Option<Cow<'a, Value>>, Unresolved> {
        if let Some(found) = path::select(root, &self.path) {
            return Ok(Some(Cow::Borrowed(found)));
        }
        let Some((depth, text)) = path::text_body_on(root, &self.path) else { return Ok(None) };
        match scope.parse_body(text) {
            Ok(Some(document)) => {
                Ok(path::select(&document, &self.path[depth..]).cloned().map(Cow::Owned))
            }
            Ok(None) | Err(DataError::Invalid(_)) => Ok(None),
            Err(DataError::TooLarge(clause)) => Err(Unresolved::failed(
                StepErrorCode::LimitExceeded,
                format!("In {self}, {clause}."),
            )),
        }
    }

    pub fn has_default(&self) -> bool {
        self.filters.iter().any(|filter| matches!(filter, Filter::Default(_)))
    }

    fn explain_missing(&self, scope: &dyn Scope) -> Unresolved {
        let cause = match scope.lookup(&self.root) {
            Err(_) if let Root::Secret(name) = &self.root => {
                let message = format!("{self} is missing. Set it with PUT /v1/secrets/{name}.");
                return Unresolved::failed(StepErrorCode::ReferenceMissing, message);
            }
            Ok(root) => self.explain_gap_in(&root, scope),
            Err(Absent::Missing { known }) if !known.is_empty() => {
                format!("{} has no value here. These have: {}.", self.root, list(&known))
            }
            Err(_) => format!("{} has no value here.", self.root),
        };
        Unresolved::failed(
            StepErrorCode::ReferenceMissing,
            format!("{self} is missing: {cause} If it may be absent, add | default(…)."),
        )
    }

    fn explain_gap_in(&self, root: &Value, scope: &dyn Scope) -> String {
        let (depth, parent) = path::descend(root, &self.path);
        match path::text_body_on(root, &self.path).map(|(_, text)| scope.parse_body(text)) {
            Some(Ok(Some(document))) => {
                let (inner_depth, parent) = path::descend(&document, &self.path[depth..]);
                self.explain_gap(depth + inner_depth, parent)
            }
            Some(Err(clause)) => format!("{} is text, and {clause}.", self.written_to(depth)),
            _ => self.explain_gap(depth, parent),
        }
    }

    /// Says what `parent`, which is `depth` segments along the path, has in place of the next one.
    pub fn explain_gap(&self, depth: usize, parent: &Value) -> String {
        let place = self.written_to(depth);
        match (parent, self.path.get(depth)) {
            (Value::Object(object), _) if object.is_empty() => format!("{place} has no keys."),
            (Value::Object(object), wanted) => {
                let keys: Vec<_> = object.keys().collect();
                let hint = match wanted {
                    Some(Segment::Key(key)) => did_you_mean(key, &keys),
                    _ => String::new(),
                };
                format!("{place} has the keys {}.{hint}", list(&keys))
            }
            (Value::Array(_) | Value::String(_), Some(Segment::Key(key))) if key == "length" => {
                format!("for a length, write {{{{{place} | length}}}}.")
            }
            (Value::Array(items), Some(Segment::Index(_))) => {
                format!("{place} is a list of {}.", items.len())
            }
            (other, _) => format!("{place} is {}.", describe_type(other)),
        }
    }

    /// The root and the first `depth` segments of the path.
    pub fn written_to(&self, depth: usize) -> String {
        path::join(self.root.to_string(), &self.path[..depth])
    }
}

/// Leaves out the filters, whose arguments may be private.
impl fmt::Display for Reference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{{{{{}}}}}", self.written_to(self.path.len()))
    }
}

pub(super) fn holds_reference(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains("{{"),
        Value::Array(items) => items.iter().any(holds_reference),
        Value::Object(object) => object.values().any(holds_reference),
        _ => false,
    }
}

/// The secret's name, if the text is exactly `{{secrets.NAME}}`.
pub(super) fn sole_secret(text: &str) -> Option<String> {
    match parse_text(text).ok()?.as_slice() {
        [Part::Reference(Reference { root: Root::Secret(name), path, filters, .. })]
            if path.is_empty() && filters.is_empty() =>
        {
            Some(name.clone())
        }
        _ => None,
    }
}

/// Makes the references in `value` follow steps whose ids have changed.
pub(super) fn follow_renames(value: &mut Value, new_id: &impl Fn(&StepId) -> Option<StepId>) {
    match value {
        Value::String(text) => {
            let (mut followed, mut copied) = (String::new(), 0);
            for part in parse_text(text).unwrap_or_default() {
                let Part::Reference(Reference { mut root, root_span, .. }) = part else { continue };
                if let Root::Step(id)
                | Root::LoopItem(Some(id))
                | Root::LoopIndex(Some(id))
                | Root::LoopPrevious(Some(id)) = &mut root
                    && let Some(renamed) = new_id(id)
                {
                    *id = renamed;
                    followed.extend([&text[copied..root_span.start], &root.to_string()]);
                    copied = root_span.end;
                }
            }
            text.replace_range(..copied, &followed);
        }
        Value::Array(items) => items.iter_mut().for_each(|item| follow_renames(item, new_id)),
        Value::Object(object) => object.values_mut().for_each(|item| follow_renames(item, new_id)),
        _ => {}
    }
}
