//! Loopback ports that stay ours while the server on them is stopped and started.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;

use tokio::net::TcpSocket;

/// Below the ports that the kernel hands out, so no outgoing connection can take one.
const RANGE: Range<u16> = 10_000..32_000;

/// A free TCP port. Holding the UDP port of the same number keeps every other test off it.
pub struct Port {
    address: SocketAddr,
    _claim: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        let claim = |_| {
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, rand::random_range(RANGE)));
            let claim = UdpSocket::bind(address).ok()?;
            // Bound but never listening, so a copy in a child being spawned is in nobody's way.
            let probe = TcpSocket::new_v4().ok()?;
            probe.set_reuseaddr(true).and_then(|()| probe.bind(address)).ok()?;
            Some(Self { address, _claim: claim })
        };
        RANGE.into_iter().find_map(claim).expect("a loopback port is free")
    }

    pub fn number(&self) -> u16 {
        self.address.port()
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}
