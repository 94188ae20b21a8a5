//! Where a call connects to, and whether that place is local.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::phrase::address::Address;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Destination {
    pub host: String,
    pub local: bool,
}

impl Destination {
    /// The destination of a URL, a host or `user@host:path`. No name is resolved.
    pub fn of(address: &str) -> Self {
        let host = Address::parse(address).host.to_ascii_lowercase();
        let is_local_name = || {
            let is_metadata = matches!(host.as_str(), "metadata.google.internal" | "instance-data.ec2.internal");
            matches!(host.as_str(), "" | "localhost" | "localhost.localdomain")
                || [".localhost", ".local", ".internal"].iter().any(|suffix| host.ends_with(suffix)) && !is_metadata
        };
        let local = host
            .parse()
            .map_or_else(|_| is_local_name(), |address: IpAddr| is_local(address) || address.is_unspecified());
        Self { host, local }
    }
}

/// Loopback, RFC 1918, link-local and fc00::/7, less the clouds' metadata services.
pub fn is_local(address: IpAddr) -> bool {
    const METADATA_V4: [Ipv4Addr; 3] =
        [Ipv4Addr::new(169, 254, 169, 254), Ipv4Addr::new(169, 254, 170, 2), Ipv4Addr::new(169, 254, 170, 23)];
    const METADATA_V6: [Ipv6Addr; 3] = [
        Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254),
        Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23),
        Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254),
    ];
    match address.to_canonical() {
        IpAddr::V4(v4) => (v4.is_loopback() || v4.is_private() || v4.is_link_local()) && !METADATA_V4.contains(&v4),
        IpAddr::V6(v6) => {
            (v6.is_loopback() || v6.is_unique_local() || v6.is_unicast_link_local()) && !METADATA_V6.contains(&v6)
        }
    }
}
