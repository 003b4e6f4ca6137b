//! One entry of the table: what an operation is called, who may call it, and what it does.

use std::sync::OnceLock;

use actix_web::http::Method;
use flumen_model::limits::Limits;
use flumen_model::protocol::{Error, Permission, Result};
use flumen_model::workflow::Edit;
use futures::FutureExt;
use futures::future::BoxFuture;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Map, Value};

use super::arguments::{Arguments, merge_schemas};
use super::call::Context;
use super::idempotency::IdempotencyArgument;

pub(crate) struct Operation {
    pub name: &'static str,
    pub method: Method,
    pub path: &'static str,
    /// Any one of them admits a caller.
    pub permissions: &'static [Permission],
    pub toolset: Toolset,
    pub effect: Effect,
    pub description: &'static str,
    pub describe_result: fn(&mut SchemaGenerator) -> Schema,
    own_schema: fn() -> Value,
    input_schema: OnceLock<Value>,
    pub(super) handler: Handler,
    pub(super) on_repeat: OnRepeat,
    pub(super) long_reply: LongReply,
    pub(super) edit_reader: Option<EditReader>,
}

pub(super) type Route = (Method, &'static str);

/// Checks and reads an operation's arguments where they stand in a list of edits.
pub(super) type EditReader = Box<dyn Fn(Value, &Limits) -> Result<Edit> + Send + Sync>;

pub(super) const ADMIN: &[Permission] = &[Permission::Admin];

#[derive(Serialize, JsonSchema)]
pub(super) struct Deleted {
    deleted: bool,
}

impl Deleted {
    pub fn after<Outcome>(_: Outcome) -> Self {
        Self { deleted: true }
    }
}

type Handler =
    Box<dyn Fn(Context, Map<String, Value>) -> BoxFuture<'static, Result<Value>> + Send + Sync>;

/// The smallest set of MCP tools that has the operation.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Toolset {
    Builder,
    Full,
    RestOnly,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    ReadOnly,
    Write,
    /// It deletes, or it sets off effects in the world.
    Destructive,
}

/// How a repeated idempotency key is answered.
#[derive(Clone, Copy)]
pub(super) enum OnRepeat {
    SavedReply,
    /// With the first answer, once this has taken a minted key out of it.
    RedactedReply(fn(&mut Value)),
    /// The handler takes the key and decides.
    HandlerDecides,
}

/// What becomes of a reply that is too long for a model.
#[derive(Clone, Copy)]
pub(super) enum LongReply {
    /// It is cut and says how to get the `rest`, unless the call has one of these arguments.
    Truncate { hint: &'static str, unless: &'static [&'static str] },
    /// Part of it would be of no use.
    Keep,
}

impl Operation {
    /// A GET is read-only, a DELETE destructive, the rest write.
    pub(super) fn new<In, Out, Running>(
        name: &'static str,
        (method, path): Route,
        handler: impl Fn(Context, In) -> Running + Send + Sync + 'static,
        description: &'static str,
    ) -> Self
    where
        In: Arguments + Send + 'static,
        Out: Serialize + JsonSchema,
        Running: Future<Output = Result<Out>> + Send + 'static,
    {
        let handler = move |context, arguments| {
            let running = In::decode(arguments).map(|arguments| handler(context, arguments));
            async { serde_json::to_value(running?.await?).map_err(Error::internal) }.boxed()
        };
        let effect = match method {
            Method::GET => Effect::ReadOnly,
            Method::DELETE => Effect::Destructive,
            _ => Effect::Write,
        };
        Self {
            name,
            method,
            path,
            permissions: &[Permission::WorkflowBuilder],
            toolset: Toolset::Builder,
            effect,
            description,
            describe_result: SchemaGenerator::subschema_for::<Out>,
            own_schema: In::schema,
            input_schema: OnceLock::new(),
            handler: Box::new(handler),
            on_repeat: OnRepeat::SavedReply,
            long_reply: LongReply::Truncate {
                hint: "The REST API cuts nothing.",
                unless: &["limit"],
            },
            edit_reader: None,
        }
    }

    pub(super) fn read_only(self) -> Self {
        Self { effect: Effect::ReadOnly, ..self }
    }

    pub(super) fn destructive(self) -> Self {
        Self { effect: Effect::Destructive, ..self }
    }

    /// A tool only at `?toolset=full`.
    pub(super) fn full_toolset_only(self) -> Self {
        Self { toolset: Toolset::Full, ..self }
    }

    /// No tool, and open to keys with any of `permissions`.
    pub(super) fn rest_only(self, permissions: &'static [Permission]) -> Self {
        Self { toolset: Toolset::RestOnly, permissions, ..self }
    }

    pub(super) fn on_repeat(self, on_repeat: OnRepeat) -> Self {
        Self { on_repeat, ..self }
    }

    pub(super) fn long_reply(self, long_reply: LongReply) -> Self {
        Self { long_reply, ..self }
    }

    pub(super) fn readable_as_edit(self, reader: EditReader) -> Self {
        Self { edit_reader: Some(reader), ..self }
    }

    /// All its arguments as one object, wherever REST carries them.
    pub fn input_schema(&self) -> &Value {
        self.input_schema.get_or_init(|| match self.effect {
            Effect::ReadOnly => (self.own_schema)(),
            _ => merge_schemas((self.own_schema)(), IdempotencyArgument::schema()),
        })
    }

    pub fn takes_body(&self) -> bool {
        !matches!(self.method, Method::GET | Method::DELETE)
    }
}

/// A method and a path under the builder's base, `B`; under a workflow, `W`; or under a step, `N`.
macro_rules! route {
    ($method:ident B $($path:literal)*) => {
        route!($method "/v1/workflow-builder/data-workflows" $($path)*)
    };
    ($method:ident W $($path:literal)*) => { route!($method B "/{workflowId}" $($path)*) };
    ($method:ident N $($path:literal)*) => { route!($method W "/nodes/{nodeId}" $($path)*) };
    ($method:ident $($path:literal)+) => { (actix_web::http::Method::$method, concat!($($path),+)) };
}

pub(super) use route;
