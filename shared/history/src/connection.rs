//! One connection, and the few things that the two databases spell differently.

use sqlx::pool::PoolConnection;
use sqlx::postgres::PgArguments;
use sqlx::sqlite::SqliteArguments;
use sqlx::{Arguments, AssertSqlSafe, Executor, Postgres, Sqlite, query_with};

use crate::sql::{DriverRow, Param, Row, Sql, SqlResult};

/// SQLite gets rows as lists of values, of this length or a smaller power of two. So it has few
/// different statements to prepare.
const MAX_SQLITE_ROWS: usize = 256;

pub(crate) struct Connection {
    driver: Option<DriverConnection>,
    /// It is in a transaction or a statement, so it must not go back to its pool.
    pub is_in_use: bool,
}

pub(crate) enum DriverConnection {
    Postgres(PoolConnection<Postgres>),
    Sqlite(PoolConnection<Sqlite>),
}

/// Closing a connection also rolls its transaction back.
impl Drop for Connection {
    fn drop(&mut self) {
        match self.driver.take().filter(|_| self.is_in_use) {
            Some(DriverConnection::Postgres(connection)) => drop(connection.detach()),
            Some(DriverConnection::Sqlite(connection)) => drop(connection.detach()),
            None => {}
        }
    }
}

impl Connection {
    pub fn new(driver: DriverConnection) -> Self {
        Self { driver: Some(driver), is_in_use: true }
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.driver, Some(DriverConnection::Postgres(_)))
    }

    fn driver(&mut self) -> &mut DriverConnection {
        self.driver.as_mut().expect("it is taken only on drop")
    }

    /// Runs statements that have no parameters.
    pub async fn script(&mut self, text: &'static str) -> SqlResult<()> {
        match self.driver() {
            DriverConnection::Postgres(connection) => connection.execute(text).await.map(drop),
            DriverConnection::Sqlite(connection) => connection.execute(text).await.map(drop),
        }
    }

    /// SQLite waits for its write lock only if a transaction asks for it at the start.
    pub async fn begin(&mut self) -> SqlResult<()> {
        self.script(if self.is_postgres() { "BEGIN" } else { "BEGIN IMMEDIATE" }).await
    }

    pub async fn commit(&mut self) -> SqlResult<()> {
        self.script("COMMIT").await
    }

    pub async fn run(&mut self, Sql { text, params }: Sql) -> SqlResult<Vec<Row>> {
        let mut pieces = text.split('?');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for ((number, param), piece) in (1..).zip(&params).zip(pieces) {
            text += &match (self.is_postgres(), param) {
                (true, Param::AnyOf(_)) => format!("= ANY(${number})"),
                (true, _) => format!("${number}"),
                (false, Param::AnyOf(_)) => {
                    "IN (SELECT unhex(value, '-') FROM json_each(?))".into()
                }
                (false, _) => "?".into(),
            };
            text += piece;
        }
        match self.driver() {
            DriverConnection::Postgres(connection) => {
                let mut arguments = PgArguments::default();
                params.into_iter().try_for_each(|param| bind_postgres(&mut arguments, param))?;
                fetch_postgres(connection, text, arguments).await
            }
            DriverConnection::Sqlite(connection) => fetch_sqlite(connection, text, params).await,
        }
    }

    /// Runs a statement in which `given` is a table of these rows. It may be run several times,
    /// each time with some of them.
    pub async fn run_with_rows(
        &mut self,
        columns: &str,
        rows: Vec<Vec<Param>>,
        statement: &str,
    ) -> SqlResult<Vec<Row>> {
        let Some(width) = rows.first().map(Vec::len) else { return Ok(Vec::new()) };
        match self.driver() {
            DriverConnection::Postgres(connection) => {
                let arrays: Vec<_> = (1..=width).map(|number| format!("${number}")).collect();
                let source = format!("SELECT * FROM unnest({})", arrays.join(", "));
                let text = format!("WITH given ({columns}) AS ({source}) {statement}");
                fetch_postgres(connection, text, as_arrays(rows, width)?).await
            }
            DriverConnection::Sqlite(connection) => {
                let row = format!("({})", vec!["?"; width].join(","));
                let (mut rows, mut results) = (rows.into_iter(), Vec::new());
                while let Some(exponent) = rows.len().min(MAX_SQLITE_ROWS).checked_ilog2() {
                    let values = vec![row.as_str(); 1 << exponent].join(",");
                    let text = format!("WITH given ({columns}) AS (VALUES {values}) {statement}");
                    let params = rows.by_ref().take(1 << exponent).flatten().collect();
                    results.extend(fetch_sqlite(connection, text, params).await?);
                }
                Ok(results)
            }
        }
    }

    /// `rest` may say what to do on a conflict, and what to return.
    pub async fn insert(
        &mut self,
        table: &str,
        columns: &str,
        rows: Vec<Vec<Param>>,
        rest: &str,
    ) -> SqlResult<Vec<Row>> {
        // Without the WHERE, SQLite would read ON CONFLICT as part of a join.
        let insert =
            format!("INSERT INTO {table} ({columns}) SELECT * FROM given WHERE true {rest}");
        self.run_with_rows(columns, rows, &insert).await
    }
}

async fn fetch_postgres(
    connection: &mut PoolConnection<Postgres>,
    text: String,
    arguments: PgArguments,
) -> SqlResult<Vec<Row>> {
    let rows = query_with(AssertSqlSafe(text), arguments).fetch_all(&mut **connection).await?;
    Ok(rows.into_iter().map(DriverRow::Postgres).map(Row::new).collect())
}

async fn fetch_sqlite(
    connection: &mut PoolConnection<Sqlite>,
    text: String,
    params: Vec<Param>,
) -> SqlResult<Vec<Row>> {
    let mut arguments = SqliteArguments::default();
    for param in params {
        let added = match param {
            Param::Bool(value) => arguments.add(value),
            Param::Int(value) => arguments.add(value),
            Param::Text(value) => arguments.add(value),
            Param::Bytes(value) => arguments.add(value),
            Param::Uuid(value) => arguments.add(value),
            Param::AnyOf(ids) => arguments.add(serde_json::json!(ids).to_string()),
        };
        added.map_err(sqlx::Error::Encode)?;
    }
    let rows = query_with(AssertSqlSafe(text), arguments).fetch_all(&mut **connection).await?;
    Ok(rows.into_iter().map(DriverRow::Sqlite).map(Row::new).collect())
}

fn bind_postgres(arguments: &mut PgArguments, param: Param) -> SqlResult<()> {
    let added = match param {
        Param::Bool(value) => arguments.add(value),
        Param::Int(value) => arguments.add(value),
        Param::Text(value) => arguments.add(value),
        Param::Bytes(value) => arguments.add(value),
        Param::Uuid(value) => arguments.add(value),
        Param::AnyOf(ids) => arguments.add(ids),
    };
    added.map_err(sqlx::Error::Encode)
}

/// One array for each column.
fn as_arrays(mut rows: Vec<Vec<Param>>, width: usize) -> SqlResult<PgArguments> {
    let mut arguments = PgArguments::default();
    for column in 0..width {
        macro_rules! add_column {
            ($variant:ident) => {{
                let take = |row: &mut Vec<Param>| match &mut row[column] {
                    Param::$variant(value) => value.take(),
                    _ => unreachable!("a column has one type"),
                };
                arguments.add(rows.iter_mut().map(take).collect::<Vec<_>>())
            }};
        }
        let added = match rows[0][column] {
            Param::Bool(_) => add_column!(Bool),
            Param::Int(_) => add_column!(Int),
            Param::Text(_) => add_column!(Text),
            Param::Bytes(_) => add_column!(Bytes),
            Param::Uuid(_) | Param::AnyOf(_) => add_column!(Uuid),
        };
        added.map_err(sqlx::Error::Encode)?;
    }
    Ok(arguments)
}
