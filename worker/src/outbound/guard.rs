//! Keeps `http` steps away from private addresses. Names are checked as they resolve, so the
//! address that was checked is the one that is dialled.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use hyper_util::client::legacy::connect::dns::Name;
use ipnet::IpNet;
use url::{Host, Url};

/// Special-purpose ranges. IPv6 has more, but they lie outside 2000::/3.
static NOT_PUBLIC: LazyLock<[IpNet; 18]> = LazyLock::new(|| {
    [
        "0.0.0.0/8",
        "10.0.0.0/8",
        "100.64.0.0/10",
        "127.0.0.0/8",
        "168.63.129.16/32", // Azure's host agent
        "169.254.0.0/16",
        "172.16.0.0/12",
        "192.0.0.0/24",
        "192.0.2.0/24",
        "192.88.99.0/24",
        "192.168.0.0/16",
        "198.18.0.0/15",
        "198.51.100.0/24",
        "203.0.113.0/24",
        "224.0.0.0/3",
        "2001::/23",
        "2001:db8::/32",
        "3fff::/20",
    ]
    .map(|network| network.parse().expect("a valid network"))
});

#[derive(Clone)]
pub(super) struct Guard {
    allowed: Arc<[IpNet]>,
}

#[derive(Debug, thiserror::Error)]
#[error("the address is not public")]
pub(super) struct Blocked;

impl Guard {
    pub fn new(allowed: &[IpNet]) -> Self {
        Self { allowed: allowed.into() }
    }

    /// Checks a URL whose host is an IP address, because those never reach the resolver. URL
    /// parsing has already normalized other spellings, such as `0x7f.1`.
    pub fn check_literal(&self, url: &Url) -> Result<(), Blocked> {
        let address = match url.host() {
            Some(Host::Ipv4(address)) => address.into(),
            Some(Host::Ipv6(address)) => address.into(),
            _ => return Ok(()),
        };
        self.admits(address).then_some(()).ok_or(Blocked)
    }

    fn admits(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        self.allowed.iter().any(|network| network.contains(&address)) || is_public(address)
    }
}

impl tower_service::Service<Name> for Guard {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = Box<dyn std::error::Error + Send + Sync>;
    type Future = BoxFuture<'static, Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let guard = self.clone();
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let admitted: Vec<_> = found.filter(|address| guard.admits(address.ip())).collect();
            if admitted.is_empty() { Err(Blocked.into()) } else { Ok(admitted.into_iter()) }
        })
    }
}

fn is_public(address: IpAddr) -> bool {
    if let IpAddr::V6(address) = address {
        if let Some(inner) = carried_ipv4(address) {
            return is_public(inner.into());
        }
        if address.segments()[0] >> 13 != 0b001 {
            return false;
        }
    }
    !NOT_PUBLIC.iter().any(|network| network.contains(&address))
}

/// The IPv4 address to which a NAT64 or 6to4 gateway would forward the packets.
fn carried_ipv4(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Some(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admits(allowed: &str, host: &str) -> bool {
        let guard = Guard::new(&crate::outbound::networks(allowed).unwrap());
        guard.check_literal(&format!("http://{host}/").parse().unwrap()).is_ok()
    }

    #[test]
    fn a_private_address_is_blocked_in_every_spelling() {
        let hosts = "127.0.0.1 127.1 2130706433 0x7f.1 0177.0.0.1 127.0.0.1. １２７.0.0.1 %31%32%37.0.0.1 \
            0 10.1.2.3 100.64.0.1 169.254.169.254 172.31.255.255 192.168.0.1 224.0.0.1 \
            255.255.255.255 example.com@10.0.0.1 [::] [::1] [::127.0.0.1] [::ffff:10.0.0.1] \
            [::ffff:0:10.0.0.1] [64:ff9b::a9fe:a9fe] [64:ff9b:1::808:808] [2002:7f00:1::] \
            [2001:0:1::] [fc00::1] [fd00:ec2::254] [fe80::1] [ff02::1]";
        for host in hosts.split_whitespace() {
            assert!(!admits("", host), "{host}");
        }
    }

    #[test]
    fn a_public_address_is_admitted_in_every_spelling() {
        let hosts = "8.8.8.8 172.32.0.1 100.128.0.1 223.255.255.255 [2606:4700::1111] \
            [2001:4860:4860::8888] [::ffff:8.8.8.8] [64:ff9b::808:808] [2002:808:808::1]";
        for host in hosts.split_whitespace() {
            assert!(admits("", host), "{host}");
        }
    }

    #[test]
    fn the_allow_list_admits_its_networks_and_no_more() {
        for (host, admitted) in [
            ("10.2.3.4", true),
            ("[::ffff:10.2.3.4]", true),
            ("192.168.1.7", true),
            ("10.3.0.1", false),
            ("192.168.1.8", false),
        ] {
            assert_eq!(admits("10.2.0.0/16, 192.168.1.7", host), admitted, "{host}");
        }
    }
}
