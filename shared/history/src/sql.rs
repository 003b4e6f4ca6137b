//! Statements and rows that are the same for both databases.

use flumen_model::protocol::{KeyId, LeaderboardId, MemberId, RunId, TenantId, WorkflowId};
use serde::de::{DeserializeOwned, IntoDeserializer};
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{Decode, Postgres, Row as _, Sqlite, Type};
use uuid::Uuid;

pub(crate) type SqlResult<T> = Result<T, sqlx::Error>;

/// A statement, with `?` for each parameter. Its text never holds anything that a user wrote.
#[derive(Clone, Default)]
pub(crate) struct Sql {
    pub text: String,
    pub params: Vec<Param>,
}

#[derive(Clone)]
pub(crate) enum Param {
    Bool(Option<bool>),
    Int(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
    Uuid(Option<Uuid>),
    /// Its `?` stands for the operator too, so `id ?` means that the id is one of these.
    AnyOf(Vec<Uuid>),
}

/// `sql!("a = ? AND b = ?", a, b)`.
macro_rules! sql {
    ($text:expr $(, $param:expr)* $(,)?) => {
        $crate::sql::Sql { text: $text.into(), params: $crate::sql::params![$($param),*] }
    };
}

macro_rules! params {
    ($($param:expr),* $(,)?) => { vec![$($crate::sql::Param::from($param)),*] };
}

pub(crate) use {params, sql};

impl Sql {
    pub fn then(mut self, more: Self) -> Self {
        self.text.push(' ');
        self.text.push_str(&more.text);
        self.params.extend(more.params);
        self
    }

    /// Adds `AND condition` if there is a value for its `?`.
    pub fn and(self, condition: &str, value: Option<impl Into<Param>>) -> Self {
        match value {
            Some(value) => self.then(sql!(format!("AND {condition}"), value.into())),
            None => self,
        }
    }

    /// Like `and`, but neither database can answer the condition from an index. It keeps them to
    /// the index that gives the order, whatever their statistics say.
    pub fn and_filter(self, condition: &str, value: Option<impl Into<Param>>) -> Self {
        self.and(&format!("CASE WHEN {condition} THEN 1 ELSE 0 END = 1"), value)
    }

    /// The rows of all the statements, each of which may have its own order and limit.
    pub fn union(selects: impl IntoIterator<Item = Self>) -> Self {
        selects.into_iter().enumerate().fold(Self::default(), |all, (index, select)| {
            let start = if index == 0 { "SELECT * FROM (" } else { "UNION ALL SELECT * FROM (" };
            all.then(sql!(start)).then(select).then(sql!(format!(") AS part{index}")))
        })
    }
}

impl Param {
    pub fn runs<'a>(ids: impl IntoIterator<Item = &'a RunId>) -> Self {
        Self::AnyOf(ids.into_iter().map(|id| id.0).collect())
    }
}

macro_rules! param_from {
    ($variant:ident, $convert:expr, $($from:ty),+) => {$(
        impl From<$from> for Param {
            fn from(value: $from) -> Self {
                Some(value).into()
            }
        }

        impl From<Option<$from>> for Param {
            fn from(value: Option<$from>) -> Self {
                Self::$variant(value.map::<_, fn($from) -> _>($convert))
            }
        }
    )+};
}

param_from!(Bool, |value| value, bool);
param_from!(Int, |value| i64::try_from(value).unwrap_or(i64::MAX), u64, usize);
param_from!(Int, |value| value, i64);
// PostgreSQL's text cannot hold a NUL.
param_from!(Text, |text| text.replace('\0', "\u{fffd}"), &str, String);
param_from!(Bytes, |bytes| bytes, Vec<u8>);
param_from!(Uuid, |id| id.0, KeyId, LeaderboardId, MemberId, RunId, TenantId, WorkflowId);

/// A row whose columns are read from left to right.
pub(crate) struct Row {
    row: DriverRow,
    next: usize,
}

pub(crate) enum DriverRow {
    Postgres(PgRow),
    Sqlite(SqliteRow),
}

impl Row {
    pub fn new(row: DriverRow) -> Self {
        Self { row, next: 0 }
    }

    pub fn take<T>(&mut self) -> SqlResult<T>
    where
        T: Type<Postgres> + for<'a> Decode<'a, Postgres> + for<'a> Decode<'a, Sqlite>,
    {
        self.next += 1;
        match &self.row {
            DriverRow::Postgres(row) => row.try_get(self.next - 1),
            DriverRow::Sqlite(row) => row.try_get_unchecked(self.next - 1),
        }
    }

    pub fn number(&mut self) -> SqlResult<u64> {
        self.take().map(i64::unsigned_abs)
    }

    /// Reads an enum from its serialized name.
    pub fn name<T: DeserializeOwned>(&mut self) -> SqlResult<T> {
        parse_name(self.take()?)
    }
}

pub(crate) fn parse_name<T: DeserializeOwned>(name: String) -> SqlResult<T> {
    T::deserialize(name.into_deserializer()).map_err(undecodable::<serde::de::value::Error>)
}

pub(crate) fn undecodable<E: std::error::Error + Send + Sync + 'static>(error: E) -> sqlx::Error {
    sqlx::Error::Decode(Box::new(error))
}

pub(crate) fn read_all<T>(
    rows: Vec<Row>,
    read: impl Fn(&mut Row) -> SqlResult<T>,
) -> SqlResult<Vec<T>> {
    rows.into_iter().map(|mut row| read(&mut row)).collect()
}
