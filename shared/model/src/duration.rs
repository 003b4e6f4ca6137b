//! Durations as users write them: `500ms`, `30s`, `2h`, `7d`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Ten years. Sums of a time and a duration then stay exact in Lua and valid as timestamps.
const LONGEST: Span = Span::days(3650);

/// Milliseconds, and a name.
type Unit = (u64, &'static str);

const DAYS: Unit = (86_400_000, "d");
const HOURS: Unit = (3_600_000, "h");
const MILLIS: Unit = (1, "ms");
const UNITS: [&Unit; 5] = [&DAYS, &HOURS, &(60_000, "m"), &(1_000, "s"), &MILLIS];

/// Keeps the unit that it was written in, so that `60s` does not read back as `1m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span(pub Duration, &'static Unit);

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        let millis = millis(duration);
        let whole = UNITS.into_iter().find(|(size, _)| millis > 0 && millis.is_multiple_of(*size));
        Self(duration, whole.unwrap_or(&MILLIS))
    }
}

impl Span {
    pub const fn days(days: u64) -> Self {
        Self(Duration::from_secs(days * 86_400), &DAYS)
    }

    pub const fn hours(hours: u64) -> Self {
        Self(Duration::from_secs(hours * 3_600), &HOURS)
    }

    pub fn millis(self) -> u64 {
        millis(self.0)
    }
}

pub fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

pub fn millis_between(start: Timestamp, end: Timestamp) -> u64 {
    (end.as_millisecond() - start.as_millisecond()).max(0).unsigned_abs()
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match humantime::parse_duration(text) {
            Ok(duration) if duration <= LONGEST.0 => {
                let written = text.trim_start_matches(|letter: char| letter.is_ascii_digit());
                let unit = UNITS.into_iter().find(|(_, name)| *name == written);
                Ok(unit.map_or(duration.into(), |unit| Self(duration, unit)))
            }
            Ok(_) => Err(format!("{text:?} is longer than the longest duration, {LONGEST}")),
            Err(_) => Err(format!(
                "{text:?} is not a duration; write a number and a unit, such as 500ms, 30s, 2h or 7d"
            )),
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (size, unit) = self.1;
        write!(formatter, "{}{unit}", self.millis() / size)
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

impl JsonSchema for Span {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "examples": ["30s"] })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_written_as_they_are_read() {
        for text in ["0ms", "0s", "500ms", "60s", "90s", "24h", "7d"] {
            assert_eq!(text.parse::<Span>().unwrap().to_string(), text);
        }
        assert_eq!("1h 30m".parse::<Span>().unwrap().to_string(), "90m");
    }

    #[test]
    fn a_bare_number_and_a_century_are_refused() {
        assert!("30".parse::<Span>().unwrap_err().contains("a number and a unit"));
        assert!("36500d".parse::<Span>().unwrap_err().contains("3650d"));
    }
}
