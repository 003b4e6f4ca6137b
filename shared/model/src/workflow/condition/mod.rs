//! A branch's `when`: as it is written, and compiled for evaluation.

mod compare;
mod pattern;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::compare::Fault;
use self::pattern::Pattern;
use super::references::holds_reference;
use super::{Root, Scope, Template, Unresolved, scalar};
use crate::protocol::{Error, Result};
pub(super) use compare::{Side, fault_in};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Group {
    #[serde(default)]
    pub operator: Operator,
    pub conditions: Vec<Clause>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operator {
    #[default]
    And,
    Or,
    Where,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Clause {
    Comparison(Comparison),
    Group(Group),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct Comparison {
    /// Usually a reference.
    pub left: Value,
    pub op: Op,
    /// Left out for exists, notExists, isEmpty and notEmpty.
    #[serde(
        default,
        deserialize_with = "scalar::present",
        skip_serializing_if = "Option::is_none"
    )]
    pub right: Option<Value>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignore_case: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Op {
    Eq,
    Ne,
    Gt,
    Gte,
    Lt,
    Lte,
    Contains,
    NotContains,
    StartsWith,
    EndsWith,
    Matches,
    In,
    Before,
    After,
    Exists,
    NotExists,
    IsEmpty,
    NotEmpty,
}

impl Op {
    /// It asks about `left` alone, which may be missing.
    pub fn is_unary(self) -> bool {
        matches!(self, Self::Exists | Self::NotExists | Self::IsEmpty | Self::NotEmpty)
    }
}

impl fmt::Display for Op {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl Group {
    /// Those of nested groups too.
    pub(super) fn comparisons(&self) -> Vec<&Comparison> {
        let mut comparisons = Vec::new();
        for clause in &self.conditions {
            match clause {
                Clause::Group(group) => comparisons.extend(group.comparisons()),
                Clause::Comparison(comparison) => comparisons.push(comparison),
            }
        }
        comparisons
    }

    pub(super) fn for_each_operand(&mut self, visit: &mut impl FnMut(&mut Value)) {
        for clause in &mut self.conditions {
            match clause {
                Clause::Group(group) => group.for_each_operand(visit),
                Clause::Comparison(comparison) => {
                    visit(&mut comparison.left);
                    comparison.right.iter_mut().for_each(&mut *visit);
                }
            }
        }
    }
}

/// Reads as `{{steps.total}} gt 100 AND (…)`.
impl fmt::Display for Group {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joint = if self.operator == Operator::Or { " OR " } else { " AND " };
        for (index, clause) in self.conditions.iter().enumerate() {
            formatter.write_str(if index == 0 { "" } else { joint })?;
            match clause {
                Clause::Group(group) => write!(formatter, "({group})")?,
                Clause::Comparison(Comparison { left, op, right, .. }) => {
                    write!(formatter, "{} {op}", scalar::to_text(left))?;
                    right.iter().try_for_each(|right| write!(formatter, " {right}"))?;
                }
            }
        }
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub struct Condition(Node);

#[derive(Clone, Debug)]
enum Node {
    All(Vec<Node>),
    Any(Vec<Node>),
    Test(Box<Test>),
}

#[derive(Clone, Debug)]
struct Test {
    left: Template,
    op: Op,
    /// `None` for an op that asks about `left` alone.
    right: Option<Template>,
    ignore_case: bool,
    /// The pattern of `matches`, when it is written out.
    pattern: Option<Pattern>,
}

impl Condition {
    pub fn compile(group: &Group) -> Result<Self> {
        Node::compile(group).map(Self)
    }

    /// Goes from left to right, and stops as soon as the answer is known.
    pub fn evaluate(&self, scope: &dyn Scope) -> Result<bool, Unresolved> {
        self.0.evaluate(scope)
    }

    pub fn roots(&self) -> impl Iterator<Item = &Root> {
        let mut roots = Vec::new();
        let mut open = vec![&self.0];
        while let Some(node) = open.pop() {
            match node {
                Node::All(nodes) | Node::Any(nodes) => open.extend(nodes.iter().rev()),
                Node::Test(test) => {
                    roots.extend(
                        test.left.roots().chain(test.right.iter().flat_map(Template::roots)),
                    );
                }
            }
        }
        roots.into_iter()
    }
}

impl Node {
    fn compile(group: &Group) -> Result<Self> {
        if group.conditions.is_empty() {
            return Err(Error::invalid(
                "conditions",
                "A group needs a condition, such as {\"left\": \"{{steps.total}}\", \"op\": \"gt\", \
                 \"right\": 100}. For a branch that runs when no other does, use `fallback: true`.",
            ));
        }
        let nodes = group.conditions.iter().enumerate().map(|(index, clause)| {
            match clause {
                Clause::Group(group) => Self::compile(group),
                Clause::Comparison(comparison) => {
                    Test::compile(comparison).map(Box::new).map(Self::Test)
                }
            }
            .map_err(|error| error.within(&format!("conditions[{index}]")))
        });
        let nodes = nodes.collect::<Result<_>>()?;
        Ok(if group.operator == Operator::Or { Self::Any(nodes) } else { Self::All(nodes) })
    }

    fn evaluate(&self, scope: &dyn Scope) -> Result<bool, Unresolved> {
        let (nodes, decisive) = match self {
            Self::Test(test) => return test.evaluate(scope),
            Self::All(nodes) => (nodes, false),
            Self::Any(nodes) => (nodes, true),
        };
        for node in nodes {
            if node.evaluate(scope)? == decisive {
                return Ok(decisive);
            }
        }
        Ok(!decisive)
    }
}

impl Test {
    fn compile(comparison: &Comparison) -> Result<Self> {
        let Comparison { left, op, right, ignore_case } = comparison;
        let left = Template::parse(left).map_err(|error| error.within("left"))?;
        let right = match right {
            _ if op.is_unary() => None,
            Some(right) => Some(right),
            None => {
                return Err(Error::invalid(
                    "right",
                    format!("`{op}` needs a `right` to compare with."),
                ));
            }
        };
        let pattern = right
            .filter(|right| *op == Op::Matches && !holds_reference(right))
            .map(|pattern| Pattern::new(&scalar::to_text(pattern), *ignore_case))
            .transpose()
            .map_err(|fault| Error::invalid("right", format!("This cannot be used: {fault}.")))?;
        let right =
            right.map(Template::parse).transpose().map_err(|error| error.within("right"))?;
        Ok(Self { left, op: *op, right, ignore_case: *ignore_case, pattern })
    }

    fn evaluate(&self, scope: &dyn Scope) -> Result<bool, Unresolved> {
        let answer = match &self.right {
            Some(right) => self.compare(&*self.left.view(scope)?, &*right.view(scope)?),
            None => self
                .compare(self.left.find(scope)?.as_deref().unwrap_or(&Value::Null), &Value::Null),
        };
        answer.map_err(|Fault(code, fault)| {
            let subject = self.left.as_reference().map(|reference| format!(" on {reference}"));
            let message = format!("In the condition{}, {fault}.", subject.unwrap_or_default());
            Unresolved::failed(code, message)
        })
    }
}
