//! Host ports. A server gets the ports that the fewest others have, and the scheduler finds a node where they are
//! free. Use is counted from the cache, so a port cannot outlive its server.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use lanista_api::resources::{Port, PortPolicy, Protocol};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PortError {
    #[error("the port range {name:?} is {min} to {max}; it must start at 1 or above, and not end before it starts")]
    BadRange { name: String, min: u16, max: u16 },
    #[error("the port ranges {0:?} and {1:?} overlap")]
    Overlap(String, String),
    #[error("there are two port ranges named {0:?}")]
    DuplicateRange(String),
    #[error("port {port:?} asks for the range {range:?}; the controller has {known:?}")]
    UnknownRange { port: String, range: String, known: Vec<String> },
    #[error("the range {0:?} has too few ports for one server")]
    TooFew(String),
}

/// The named ranges that Dynamic and Passthrough ports come from.
#[derive(Clone, Debug)]
pub struct PortRanges(BTreeMap<String, RangeInclusive<u16>>);

impl Default for PortRanges {
    fn default() -> Self {
        Self([(Port::DEFAULT_RANGE.into(), 7000..=8000)].into())
    }
}

impl PortRanges {
    /// The range named `default`. Both ends are included.
    pub fn new(min: u16, max: u16) -> Result<Self, PortError> {
        Self(BTreeMap::new()).with(Port::DEFAULT_RANGE, min, max)
    }

    pub fn with(mut self, name: &str, min: u16, max: u16) -> Result<Self, PortError> {
        if min == 0 || min > max {
            return Err(PortError::BadRange { name: name.into(), min, max });
        }
        if self.0.contains_key(name) {
            return Err(PortError::DuplicateRange(name.into()));
        }
        if let Some((other, _)) = self.0.iter().find(|(_, range)| min <= *range.end() && *range.start() <= max) {
            return Err(PortError::Overlap(other.clone(), name.into()));
        }
        self.0.insert(name.into(), min..=max);
        Ok(self)
    }
}

pub(super) struct PortAllocator {
    ranges: BTreeMap<String, Range>,
    tick: u64,
}

/// How many servers have a port, then when that last changed: a port that a match just left is given out last.
type Rank = (u32, u64);

struct Range {
    ranks: BTreeMap<i32, Rank>,
    order: BTreeSet<(Rank, i32)>,
}

impl PortAllocator {
    pub fn new(ranges: &PortRanges) -> Self {
        let range = |ports: &RangeInclusive<u16>| {
            let ports = ports.clone().map(i32::from);
            Range {
                ranks: ports.clone().map(|port| (port, (0, 0))).collect(),
                order: ports.map(|port| ((0, 0), port)).collect(),
            }
        };
        Self { ranges: ranges.0.iter().map(|(name, ports)| (name.clone(), range(ports))).collect(), tick: 0 }
    }

    /// Counts one server's ports as used (`change` 1) or as no longer used (-1).
    pub fn count(&mut self, ports: &[Port], change: i32) {
        self.tick += 1;
        for port in host_ports(ports) {
            for range in self.ranges.values_mut() {
                if let Some(rank) = range.ranks.get_mut(&port) {
                    range.order.remove(&(*rank, port));
                    *rank = (rank.0.saturating_add_signed(change), self.tick);
                    range.order.insert((*rank, port));
                }
            }
        }
    }

    /// `ports` with host ports chosen and TCPUDP split. Nothing is counted as used yet.
    pub fn choose(&self, ports: &[Port]) -> Result<Vec<Port>, PortError> {
        let (mut taken, mut ports) = (host_ports(ports), ports.to_vec());
        for port in ports.iter_mut().filter(|port| lacks_host_port(port)) {
            let name = port.range();
            let Some(range) = self.ranges.get(name) else {
                let known = self.ranges.keys().cloned().collect();
                return Err(PortError::UnknownRange { port: port.name.clone(), range: name.into(), known });
            };
            let least_used = range.order.iter().map(|(_, number)| *number).find(|number| taken.insert(*number));
            port.host_port = least_used.ok_or_else(|| PortError::TooFew(name.into()))?;
            if port.port_policy == PortPolicy::Passthrough {
                port.container_port = port.host_port;
            }
        }
        Ok(split(&ports))
    }
}

pub(super) fn lacks_host_port(port: &Port) -> bool {
    port.port_policy.is_allocated() && port.host_port == 0
}

fn host_ports(ports: &[Port]) -> BTreeSet<i32> {
    ports.iter().filter(|port| port.port_policy != PortPolicy::None).map(|port| port.host_port).collect()
}

/// Each TCPUDP port becomes `NAME-tcp` in its place and `NAME-udp` at the end, those from a range first.
pub(super) fn split(ports: &[Port]) -> Vec<Port> {
    let half =
        |port: &Port, suffix, protocol| Port { name: format!("{}-{suffix}", port.name), protocol, ..port.clone() };
    let is_both = |port: &&Port| port.protocol == Protocol::TcpUdp;
    let mut udp: Vec<_> = ports.iter().filter(is_both).map(|port| half(port, "udp", Protocol::Udp)).collect();
    udp.sort_by_key(|port| !port.port_policy.is_allocated());
    let first = ports.iter().map(|port| if is_both(&port) { half(port, "tcp", Protocol::Tcp) } else { port.clone() });
    first.chain(udp).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn ports(json: serde_json::Value) -> Vec<Port> {
        serde_json::from_value(json).unwrap()
    }

    fn allocator(min: u16, max: u16) -> PortAllocator {
        PortAllocator::new(&PortRanges::new(min, max).unwrap().with("voice", 100, 101).unwrap())
    }

    #[test]
    fn every_policy_gets_its_numbers_and_tcpudp_is_split() {
        let asked = ports(json!([
            {"name": "s", "portPolicy": "Static", "hostPort": 7000, "containerPort": 1, "protocol": "TCPUDP"},
            {"name": "d", "containerPort": 2, "protocol": "TCPUDP"},
            {"name": "p", "portPolicy": "Passthrough", "range": "voice"},
            {"name": "n", "portPolicy": "None", "containerPort": 3, "protocol": "TCPUDP"},
        ]));
        let chosen = allocator(7000, 7009).choose(&asked).unwrap();
        let got: Vec<_> = chosen.iter().map(|p| (p.name.as_str(), p.host_port, p.container_port, p.protocol)).collect();
        let (tcp, udp) = (Protocol::Tcp, Protocol::Udp);
        #[rustfmt::skip]
        assert_eq!(got, [
            ("s-tcp", 7000, 1, tcp), ("d-tcp", 7001, 2, tcp), ("p", 100, 100, udp), ("n-tcp", 0, 3, tcp),
            ("d-udp", 7001, 2, udp), ("s-udp", 7000, 1, udp), ("n-udp", 0, 3, udp),
        ]);
    }

    #[test]
    fn no_port_is_given_twice_until_all_are_taken_and_a_pair_frees_one() {
        let (mut allocator, asked) =
            (allocator(7000, 7002), ports(json!([{"containerPort": 1, "protocol": "TCPUDP"}])));
        let take = |allocator: &mut PortAllocator| {
            let chosen = allocator.choose(&asked).unwrap();
            allocator.count(&chosen, 1);
            chosen
        };
        let servers: Vec<_> = (0..6).map(|_| take(&mut allocator)).collect();
        assert_eq!(
            servers.iter().map(|ports| ports[0].host_port).collect::<Vec<_>>(),
            [7000, 7001, 7002, 7000, 7001, 7002]
        );
        allocator.count(&servers[1], -1);
        assert_eq!([take(&mut allocator)[0].host_port, take(&mut allocator)[0].host_port], [7001, 7000]);
    }

    #[test]
    fn a_range_that_is_unknown_or_too_small_is_named() {
        let error = allocator(1, 1).choose(&ports(json!([{"range": "vioce"}]))).unwrap_err().to_string();
        assert!(error.contains("\"vioce\"") && error.contains("\"voice\""), "{error}");
        assert!(allocator(1, 1).choose(&ports(json!([{}, {}]))).unwrap_err().to_string().contains("too few"));
    }

    #[test]
    fn ranges_that_share_an_end_overlap() {
        assert!(matches!(PortRanges::default().with("b", 8000, 9000), Err(PortError::Overlap(..))));
        assert!(matches!(PortRanges::new(9, 8), Err(PortError::BadRange { .. })));
        assert!(PortRanges::default().with("b", 8001, 9000).is_ok());
    }
}
