//! When the host's certificates end. The host's side is `certificates.sh`.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use der::asn1::{GeneralizedTime, UtcTime};
use der::{Decode, Header, Reader, SliceReader};
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::findings::worst;
use super::probing::{MayRead, Probes, REFUSED};
use super::{Certificate, Finding, Severity};
use crate::logs::DAY;
use crate::text::timestamp;

const MAX_LISTED: usize = 40;
const WHAT: &str = "certificates";

pub(super) fn read(
    probes: &mut Probes,
    may_read: MayRead<'_>,
    findings: &mut Vec<Finding>,
) -> Vec<Certificate> {
    let (mut all, mut others, now) = (Vec::new(), Vec::new(), probes.clock.now);
    let lines = probes.each(WHAT, |line| Some(line.to_owned())).unwrap_or_default();
    for file in lines.chunk_by(|_, next| !next.starts_with("file ")) {
        let path = file[0].trim_start_matches("file ");
        let content = file.get(1).map_or("", |line| line);
        let ends = Vec::from_iter(
            file[1..].iter().map_while(|line| line.strip_prefix("base64 ").and_then(end_of)),
        );
        match (content, ends.split_first()) {
            _ if !may_read(path) => probes.note(WHAT, REFUSED),
            (_, Some((end, chain))) => {
                let own = Certificate::new(path, *end, now);
                others.extend(
                    own.chain_finding(chain.iter().map(|end| Certificate::new(path, *end, now))),
                );
                all.push(own);
            }
            ("absent", _) => {
                others.push(Finding::warning(format!("the certificate {path} does not exist")))
            }
            ("variable", _) => probes.note(WHAT, format!("{path} depends on a variable")),
            ("unreadable", _) => probes.note(WHAT, format!("{path} cannot be read")),
            _ => probes.note(WHAT, format!("{path} holds no certificate in PEM")),
        }
    }
    findings.extend(unfiled(probes));
    all.sort_by(|a, b| a.expires.cmp(&b.expires));
    findings.extend(worst(WHAT, all.iter().filter_map(Certificate::finding).chain(others)));
    probes.cut(WHAT, &mut all, MAX_LISTED, "that end later");
    all
}

/// For those that a web server still serves, though its files now hold others.
pub(crate) fn unfiled(probes: &mut Probes) -> Vec<Finding> {
    let now = probes.clock.now;
    let parse = |line: &str| {
        let rest = line.strip_prefix("lacking ");
        let advice = match rest {
            Some(_) => {
                "one of those is missing or empty, so restore it before a reload or a restart"
            }
            None => "reload the server",
        };
        let [fit, address, name, base64] = Vec::from_iter(rest.unwrap_or(line).split(' '))[..]
        else {
            return None;
        };
        let source = if name == "-" { address.to_owned() } else { format!("{name}@{address}") };
        let certificate = Certificate::new(&source, end_of(base64)?, now);
        Some((fit.parse::<u8>().ok()?, (base64.to_owned(), (certificate, advice))))
    };
    let served = probes.has("served").then(|| probes.each("served", parse)).flatten();
    let mut served = served.unwrap_or_default();
    // Of the questions that gave one certificate, the last stays.
    served.sort_by_key(|(fit, _)| *fit);
    let served = BTreeMap::from_iter(served.into_iter().map(|(_, it)| it));
    let finding = |(old, advice): (Certificate, &str)| {
        let Certificate { source, expires, days_left } = &old;
        let verb = if *days_left < 0 { "expired" } else { "ends" };
        Finding {
            severity: old.finding().map_or(Severity::Warning, |it| it.severity),
            text: format!(
                "{source} serves a certificate that {verb} at {expires} and is not the one in the web server's files: {advice}"
            ),
        }
    };
    worst("served certificates", served.into_values().map(finding))
}

/// `notAfter` of RFC 5280, section 4.1, from the first bytes of a certificate.
fn end_of(base64: &str) -> Option<i64> {
    let bytes = BASE64_STANDARD.decode(base64).ok()?;
    let mut reader = SliceReader::new(&bytes).ok()?;
    // Certificate and TBSCertificate, whose ends are cut off.
    Header::decode(&mut reader).and_then(|_| Header::decode(&mut reader)).ok()?;
    // The version, which is optional, and the serial number, the algorithm and the issuer.
    for _ in 0..if reader.peek_byte()? == 0xa0 { 4 } else { 3 } {
        reader.tlv_bytes().ok()?;
    }
    Header::decode(&mut reader).and_then(|_| reader.tlv_bytes()).ok()?;
    let end = reader.tlv_bytes().ok()?;
    let short = UtcTime::from_der(end).map(|it| it.to_unix_duration());
    let end = short.or_else(|_| GeneralizedTime::from_der(end).map(|it| it.to_unix_duration()));
    end.ok()?.as_secs().try_into().ok()
}

impl Certificate {
    fn new(source: &str, end: i64, now: i64) -> Self {
        let left = end.saturating_sub(now);
        let days_left =
            if left < 0 { left.div_euclid(DAY) } else { left.saturating_add(DAY / 2) / DAY };
        Self { source: source.to_owned(), expires: timestamp(end.max(0).unsigned_abs()), days_left }
    }

    /// From OpenSSL's `Jan  4 10:00:00 2027 GMT`, and the host's time.
    pub(crate) fn from_openssl(source: &str, end: &str, now: i64) -> Option<Self> {
        let end = DateTime::strptime("%b %e %T %Y GMT", end).ok()?;
        // RFC 5280 has the last second of 9999 for "never", which is past the last timestamp.
        let end = Offset::UTC.to_timestamp(end).map_or(253_402_300_799, |end| end.as_second());
        Some(Self::new(source, end, now))
    }

    /// For the authorities that follow this certificate. Clients may find a way round any but the first.
    pub(crate) fn chain_finding(&self, chain: impl Iterator<Item = Self>) -> Option<Finding> {
        let sooner = chain.enumerate().filter(|(_, it)| it.expires < self.expires);
        let mut findings = sooner.filter_map(|(place, authority)| {
            let source = format!("of an authority in the chain of {}", self.source);
            let finding = Self { source, ..authority }.finding()?;
            Some(if place == 0 { finding } else { Finding::warning(finding.text) })
        });
        findings.next()
    }

    pub(crate) fn finding(&self) -> Option<Finding> {
        let Self { source, expires, days_left } = self;
        let soon = match days_left {
            ..0 => format!("the certificate {source} expired at {expires}"),
            0..=1 => format!("the certificate {source} ends at {expires}"),
            _ => format!("the certificate {source} ends in {days_left} days"),
        };
        match days_left {
            ..=7 => Some(Finding::critical(soon)),
            8..=21 => Some(Finding::warning(soon)),
            _ => None,
        }
    }
}
