//! The value of `FLUMEN_HISTORY`.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use sqlx::postgres::PgConnectOptions;

#[derive(Clone)]
pub enum HistoryUrl {
    Postgres(Box<PgConnectOptions>),
    Sqlite(PathBuf),
}

impl FromStr for HistoryUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().split_once(':') {
            Some(("postgres" | "postgresql", _)) => match text.trim().parse() {
                Ok(options) => Ok(Self::Postgres(Box::new(options))),
                Err(error) => Err(error.to_string()),
            },
            // Each connection to `:memory:` would get a database of its own.
            Some(("sqlite", path)) if !matches!(path, "" | "//" | ":memory:") => {
                Ok(Self::Sqlite(path.strip_prefix("//").unwrap_or(path).into()))
            }
            _ => {
                Err("write postgres://USER:PASSWORD@HOST/DATABASE, or sqlite:PATH of a file".into())
            }
        }
    }
}

/// It leaves out the password.
impl fmt::Debug for HistoryUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Postgres(options) => {
                let (host, port) = (options.get_host(), options.get_port());
                write!(
                    formatter,
                    "postgres://{host}:{port}/{}",
                    options.get_database().unwrap_or("")
                )
            }
            Self::Sqlite(path) => write!(formatter, "sqlite:{}", path.display()),
        }
    }
}
