//! Reads a URL's host, where every URL parser would agree on it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::Truth;

/// Whether the host of an HTTP(S) `url` is one of `hosts`. `*.example.com` means subdomains only.
///
/// Case, the port and a trailing dot are ignored, and IP addresses compare by value. Unclear with
/// userinfo, a backslash, white space, another scheme, or a name outside `[a-z0-9.-]`.
pub fn host_in(url: &str, hosts: impl IntoIterator<Item = impl AsRef<str>>) -> Truth {
    let Some(host) = host_of(url) else { return Truth::Unclear };
    hosts.into_iter().any(|listed| host.is(listed.as_ref())).into()
}

#[derive(PartialEq)]
enum Host<'a> {
    Name(&'a str),
    Address(IpAddr),
}

fn host_of(url: &str) -> Option<Host<'_>> {
    if url.contains(|it: char| it == '\\' || it.is_whitespace() || it.is_control()) {
        return None;
    }
    let (scheme, rest) = url.split_once("://")?;
    if !scheme.eq_ignore_ascii_case("https") && !scheme.eq_ignore_ascii_case("http") {
        return None;
    }
    let authority = rest.split(['/', '?', '#']).next()?;
    let end = match authority.strip_prefix('[') {
        Some(_) => authority.find(']')? + 1,
        None => authority.find(':').unwrap_or(authority.len()),
    };
    let (host, port) = authority.split_at_checked(end)?;
    if !port.is_empty() && port != ":" {
        let port = port.strip_prefix(':').filter(|port| !port.starts_with('+'))?;
        port.parse::<u16>().ok()?;
    }
    Host::parse(host)
}

impl<'a> Host<'a> {
    fn parse(host: &'a str) -> Option<Self> {
        if host.contains(':') {
            let bare = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
            let address: Ipv6Addr = bare.unwrap_or(host).parse().ok()?;
            return Some(Self::Address(address.to_canonical()));
        }
        let name = host.strip_suffix('.').unwrap_or(host);
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
        if !name.split('.').all(|label| !label.is_empty() && label.bytes().all(plain)) {
            return None;
        }
        // The URL standard takes a host that ends in a number for an IPv4 address.
        let last = name.rsplit('.').next()?;
        let numeric = match hexadecimal(last) {
            Some(digits) => digits.bytes().all(|byte| byte.is_ascii_hexdigit()),
            None => last.bytes().all(|byte| byte.is_ascii_digit()),
        };
        Some(if numeric { Self::Address(ipv4(name)?.into()) } else { Self::Name(name) })
    }

    fn is(&self, listed: &str) -> bool {
        let Self::Name(name) = self else { return Host::parse(listed).as_ref() == Some(self) };
        let listed = listed.strip_suffix('.').unwrap_or(listed);
        match listed.strip_prefix('*').filter(|parent| parent.starts_with('.')) {
            Some(parent) => name
                .get(name.len().saturating_sub(parent.len())..)
                .is_some_and(|end| end.eq_ignore_ascii_case(parent)),
            None => name.eq_ignore_ascii_case(listed),
        }
    }
}

fn hexadecimal(part: &str) -> Option<&str> {
    part.strip_prefix("0x").or_else(|| part.strip_prefix("0X"))
}

/// One to four numbers, each decimal, octal or hexadecimal. The last fills the remaining bytes.
fn ipv4(name: &str) -> Option<Ipv4Addr> {
    let number = |part: &str| match hexadecimal(part) {
        Some("") => Some(0),
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => u32::from_str_radix(part, if part.starts_with('0') { 8 } else { 10 }).ok(),
    };
    let mut parts = name.split('.');
    let last = number(parts.next_back()?)?;
    let (mut address, mut free_bits) = (0, 32u32);
    for part in parts {
        free_bits = free_bits.checked_sub(8).filter(|bits| *bits > 0)?;
        address |= u32::from(u8::try_from(number(part)?).ok()?) << free_bits;
    }
    (u64::from(last) < 1 << free_bits).then(|| Ipv4Addr::from_bits(address | last))
}
