//! The time that is looked at, by the host's clock.

use std::time::Duration;

use crate::Host;
use crate::error::{Result, bail};
use crate::health::probing;
use crate::logs::{Clock, DAY, Moment};
use crate::script::source;

pub(crate) struct Window {
    pub since: i64,
    /// `None` goes on while the probes run.
    pub until: Option<i64>,
    pub clock: Clock,
}

impl Window {
    /// From a time, or two with `..` between them.
    pub async fn on(host: &Host, target: &str) -> Result<Self> {
        let (since, until) =
            target.split_once("..").map_or((target, None), |(from, to)| (from, Some(to)));
        let (since, until) =
            (since.parse::<Moment>()?, until.map(str::parse::<Moment>).transpose()?);
        let script =
            probing::script("clock", source!("../../health/probing.sh", "clock.sh"), &|_| true);
        let clock = Box::pin(probing::run(host, script, Duration::from_secs(15))).await?.clock;
        let (since, until) = (since.resolve(&clock), until.map(|until| until.resolve(&clock)));
        if since > until.unwrap_or(clock.now) {
            bail!(
                InvalidInput,
                "{} is not before the window's end. Give a time in the past, such as 24h or 3d..2d",
                clock.show(since)
            );
        }
        Ok(Self { since, until, clock })
    }

    /// For `recent.sh`.
    pub fn arguments(&self) -> [String; 3] {
        let until = self.until.unwrap_or(self.clock.now + DAY);
        [
            self.since.to_string(),
            (until + 1).to_string(),
            self.clock.local(self.since).date().to_string(),
        ]
    }

    pub fn contains(&self, time: i64) -> bool {
        time >= self.since && self.until.is_none_or(|until| time <= until)
    }
}
