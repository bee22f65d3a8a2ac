//! This machine's own addresses, for `Match localnetwork` and `BindInterface`.

use std::io;
use std::net::IpAddr;

/// The addresses of the interface called `name`, or of all.
pub(crate) fn local_addresses(name: Option<&str>) -> io::Result<Vec<IpAddr>> {
    let all = if_addrs::get_if_addrs()?.into_iter();
    Ok(all.filter(|it| name.is_none_or(|name| it.name == name)).map(|it| it.ip()).collect())
}

/// Whether one of `addresses` lies in a comma list of networks. `None` if the list is malformed.
pub(super) fn any_within(networks: &str, addresses: &[IpAddr]) -> Option<bool> {
    let bits = |address: &IpAddr| match address {
        IpAddr::V4(address) => (u128::from(address.to_bits()), 32),
        IpAddr::V6(address) => (address.to_bits(), 128),
    };
    let mut found = false;
    for network in networks.split(',') {
        let (base, prefix) = network.split_once('/').map_or((network, None), |(a, b)| (a, Some(b)));
        let (base, width): (_, u32) = bits(&base.parse().ok()?);
        let free = width.checked_sub(prefix.map_or(Some(width), |text| text.parse().ok())?)?;
        let differs = |address: u128| (address ^ base).checked_shr(free).unwrap_or(0) != 0;
        found |= addresses.iter().map(bits).any(|(address, of)| of == width && !differs(address));
    }
    Some(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_network_holds_the_addresses_under_its_prefix() {
        let addresses = ["10.1.2.3".parse().unwrap(), "fd00::5".parse().unwrap()];
        for (networks, expected) in [
            ("10.1.0.0/16", Some(true)),
            ("10.2.0.0/16,10.1.2.3", Some(true)),
            ("10.1.2.4/31", Some(false)),
            ("::/0", Some(true)),
            ("fe80::/10", Some(false)),
            ("10.0.0.0/33", None),
            ("10.1.0.0/16,office", None),
        ] {
            assert_eq!(any_within(networks, &addresses), expected, "{networks}");
        }
    }
}
