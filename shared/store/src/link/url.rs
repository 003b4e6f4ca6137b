//! `FLUMEN_REDIS`: which servers to ask first, and what they are.

use std::fmt;
use std::str::FromStr;

use redis::{ConnectionInfo, IntoConnectionInfo};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const SENTINEL_PORT: u16 = 26_379;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Topology {
    Single,
    Sentinel,
    Cluster,
}

/// Shows its hosts and never its password.
#[derive(Clone)]
pub struct RedisUrl {
    pub(super) topology: Topology,
    /// Never empty. Each carries the credentials and database of the data nodes.
    pub(super) seeds: Vec<ConnectionInfo>,
    /// The name under which Sentinel knows the primary.
    pub(super) service: String,
}

impl FromStr for RedisUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        let (transport, topology) = match scheme.split_once('+').unwrap_or((scheme, "")) {
            ("redis" | "rediss", "") | ("redis", "unix") => {
                let seeds = vec![seed(text)?];
                return Ok(Self { topology: Topology::Single, seeds, service: String::new() });
            }
            (transport @ ("redis" | "rediss"), "sentinel") => (transport, Topology::Sentinel),
            (transport @ ("redis" | "rediss"), "cluster") => (transport, Topology::Cluster),
            _ => {
                return Err("it must begin with redis://, rediss://, redis+unix://, \
                            redis+sentinel://, rediss+sentinel://, redis+cluster:// or \
                            rediss+cluster://"
                    .into());
            }
        };
        let (login, rest) = rest.split_at(rest.rfind('@').map_or(0, |at| at + 1));
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (service, database) = path.split_once('/').unwrap_or((path, ""));
        match topology {
            Topology::Sentinel if service.is_empty() => {
                return Err("end it with the primary's name, as in \
                            redis+sentinel://h1:26379,h2:26379/mymaster"
                    .into());
            }
            Topology::Cluster if !matches!(path, "" | "0") => {
                return Err("Cluster has no databases; end it after the last host".into());
            }
            _ => {}
        }
        let seeds = hosts.split(',').map(str::trim).map(|host| {
            let has_port = host.contains(':') && !host.ends_with(']');
            if topology == Topology::Sentinel && !has_port {
                seed(&format!("{transport}://{login}{host}:{SENTINEL_PORT}/{database}"))
            } else {
                seed(&format!("{transport}://{login}{host}/{database}"))
            }
        });
        Ok(Self { topology, seeds: seeds.collect::<Result<_, _>>()?, service: service.into() })
    }
}

fn seed(url: &str) -> Result<ConnectionInfo, String> {
    url.into_connection_info().map_err(|_| {
        "a host, port or database number is not valid. In a password, write / ? # % as \
         %2F %3F %23 %25, or use FLUMEN_REDIS_PASSWORD"
            .into()
    })
}

impl fmt::Debug for RedisUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts: Vec<_> = self.seeds.iter().map(|seed| seed.addr().to_string()).collect();
        write!(formatter, "{:?} {}", self.topology, hosts.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_is_read_and_shown_without_its_password() {
        for (text, shown, password) in [
            ("redis://cache", "Single cache:6379", None),
            ("rediss://app:a%2Fb@cache:7000/2", "Single cache:7000", Some("a/b")),
            ("redis+unix:///run/my%20redis.sock?pass=x", "Single /run/my redis.sock", Some("x")),
            ("redis+sentinel://:p@ss@a,b:5000/main/1", "Sentinel a:26379,b:5000", Some("p@ss")),
            ("rediss+cluster://app:x,y@a:1, b:2/", "Cluster a:1,b:2", Some("x,y")),
        ] {
            let url: RedisUrl = text.parse().unwrap();
            assert_eq!(format!("{url:?}"), shown);
            assert_eq!(url.seeds[0].redis_settings().password(), password);
        }
    }

    #[test]
    fn a_wrong_url_is_explained_and_not_repeated() {
        for (text, advice) in [
            ("hunter2@cache:6379", "must begin with"),
            ("redis://:hunter2/x@cache", "%2F"),
            ("redis+sentinel://:hunter2@a:1", "primary's name"),
            ("redis+cluster://:hunter2@a:1/3", "no databases"),
            ("redis+cluster://:hunter2@a:1,b:port", "not valid"),
        ] {
            let reason = text.parse::<RedisUrl>().unwrap_err();
            assert!(reason.contains(advice) && !reason.contains("hunter2"), "{reason}");
        }
    }
}
