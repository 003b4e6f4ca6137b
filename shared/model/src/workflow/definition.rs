//! A workflow as it is stored: checked, and with an id on every step.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::references::{Reference, Segment, sole_secret};
use super::step::walk;
use super::steps::leaderboard;
use super::{
    Comparison, OldKey, Root, Settings, Step, StepType, Template, Trigger, WebhookOptions,
};
use crate::protocol::{Revision, StepId, TenantId, Uid, WorkflowId};

/// One revision of a workflow. Its credentials are in the clear, so it lives in memory only.
#[derive(Clone, Debug, PartialEq)]
pub struct Workflow {
    pub id: WorkflowId,
    pub tenant: TenantId,
    pub revision: Revision,
    pub status: WorkflowStatus,
    pub paused: bool,
    /// Its name as an agent's tool, from the first time that it was exposed.
    pub tool_name: Option<String>,
    pub definition: Definition,
    pub syntax_checks: SyntaxChecks,
    /// The webhook key that the present one has replaced, if it was to go on working for a while.
    pub old_key: Option<OldKey>,
}

/// Each code step whose source has been compiled, with its syntax error if it has one.
pub type SyntaxChecks = BTreeMap<Uid, Option<String>>;

impl Workflow {
    pub fn is_agent_runnable(&self) -> bool {
        self.status == WorkflowStatus::Deployed && self.definition.settings.expose_to_agents
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum WorkflowStatus {
    Draft,
    Deployed,
}

impl fmt::Display for WorkflowStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Definition {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trigger: Option<Trigger>,
    #[serde(default)]
    pub steps: Vec<Step>,
    #[serde(default)]
    pub settings: Settings,
    /// The uids of deleted steps and branches, oldest first, so that new ones do not get them.
    #[serde(skip)]
    pub retired_uids: Vec<Uid>,
}

impl Definition {
    pub fn webhook(&self) -> Option<&WebhookOptions> {
        self.trigger.as_ref()?.webhook()
    }

    /// Whether a condition searches by a regular expression, which can be slow on a short text too.
    pub fn has_patterns(&self) -> bool {
        self.comparisons().iter().any(|it| it.op == super::condition::Op::Matches)
    }

    pub fn has_step_of_type(&self, step_type: StepType) -> bool {
        fn is_in(steps: &[Step], step_type: StepType) -> bool {
            steps.iter().any(|step| {
                step.step_type == step_type || step.bodies().any(|it| is_in(it, step_type))
            })
        }
        // Each webhook call asks this, and `walk` would allocate.
        is_in(&self.steps, step_type)
    }

    /// Every step in reading order, each before those inside it.
    pub fn walk(&self) -> impl Iterator<Item = &Step> {
        walk(&self.steps)
    }

    pub fn find(&self, id: &str) -> Option<&Step> {
        self.walk().find(|step| step.id.as_str() == id)
    }

    pub fn find_by_uid(&self, uid: &Uid) -> Option<&Step> {
        self.walk().find(|step| step.uid == *uid)
    }

    pub fn has_side_effects(&self) -> bool {
        self.walk().any(Step::has_side_effect)
    }

    /// Whether a wait has a `prompt` or no `key`. Any other wait is for a program's signal.
    pub fn waits_for_a_person(&self) -> bool {
        let mut waits = self.walk().filter(|step| step.step_type == StepType::Wait);
        waits.any(|step| step.options.contains_key("prompt") || !step.options.contains_key("key"))
    }

    /// The leaderboards that steps name outright. Those given by a reference are known only in a run.
    pub fn leaderboard_ids(&self) -> Vec<(StepId, String)> {
        self.walk()
            .filter_map(|step| Some((step.id.clone(), leaderboard::literal_id(step)?.to_owned())))
            .collect()
    }

    /// The tenant's secrets that its steps and conditions refer to.
    pub fn secret_names(&self) -> BTreeSet<String> {
        self.names_in_references(|reference| match &reference.root {
            Root::Secret(name) => Some(name),
            _ => None,
        })
    }

    /// False if no step refers to the step or to a block around it, and the step is not the last.
    pub fn may_use_output_of(&self, id: &StepId) -> bool {
        let holds = |block: &Step| walk(std::slice::from_ref(block)).any(|step| step.id == *id);
        let is_source = |root: &Root| matches!(root, Root::Step(named) if self.find(named.as_str()).is_some_and(holds));
        self.walk().last().is_some_and(|last| last.id == *id)
            || self.templates().any(|template| template.roots().any(is_source))
    }

    /// Also counts the webhook's signing secret.
    pub fn uses_secret(&self, name: &str) -> bool {
        let signing =
            self.webhook().and_then(|it| it.signature.as_ref()?.secret.as_ref()?.reveal());
        signing.and_then(sole_secret).is_some_and(|used| used == name)
            || self.secret_names().contains(name)
    }

    /// Whether a step, or one of a model's tools, names the connection outright.
    pub fn uses_connection(&self, name: &str) -> bool {
        self.walk().any(|step| {
            let tools = step.options.get("tools").and_then(|tools| tools.as_array());
            step.connection_option().is_some_and(|(_, used)| used == name)
                || tools.is_some_and(|tools| tools.iter().any(|tool| tool["connection"] == name))
        })
    }

    /// The `X` of every `{{trigger.record.X}}`.
    pub fn record_fields(&self) -> BTreeSet<String> {
        self.names_in_references(|reference| match (&reference.root, reference.path.as_slice()) {
            (Root::Trigger, [Segment::Key(first), Segment::Key(field), ..])
                if first == "record" =>
            {
                Some(field)
            }
            _ => None,
        })
    }

    pub(super) fn comparisons(&self) -> Vec<Comparison> {
        let groups = self.walk().flat_map(Step::conditions);
        groups
            .flat_map(|group| group.comparisons().into_iter().cloned().collect::<Vec<_>>())
            .collect()
    }

    fn names_in_references(&self, name_in: fn(&Reference) -> Option<&String>) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for template in self.templates() {
            names.extend(
                template.uses().iter().filter_map(|found| name_in(found.reference)).cloned(),
            );
        }
        names
    }

    /// Those of its steps, conditions and settings.
    pub fn templates(&self) -> impl Iterator<Item = Template> {
        let options = self.walk().filter_map(|step| step.options_template().ok());
        let operands = self
            .comparisons()
            .into_iter()
            .flat_map(|each| [each.left].into_iter().chain(each.right));
        let operands = operands.filter_map(|operand| Template::parse(&operand).ok());
        let keys = self.settings.key_templates().unwrap_or_default();
        options.chain(operands).chain(keys.into_iter().map(|(_, key)| key))
    }

    /// Every step in reading order with its place in the definition, such as `steps[1].steps[0]`.
    pub fn walk_with_paths(&self) -> Vec<(String, &Step)> {
        fn collect<'a>(list: &str, steps: &'a [Step], found: &mut Vec<(String, &'a Step)>) {
            for (index, step) in steps.iter().enumerate() {
                let path = format!("{list}[{index}]");
                found.push((path.clone(), step));
                for (index, branch) in step.branches.iter().enumerate() {
                    collect(&format!("{path}.branches[{index}].steps"), &branch.steps, found);
                }
                for (name, list) in
                    [("steps", &step.steps), ("catch", &step.catch), ("undo", &step.undo)]
                {
                    collect(&format!("{path}.{name}"), list, found);
                }
            }
        }
        let mut found = Vec::new();
        collect("steps", &self.steps, &mut found);
        found
    }
}
