//! What runs by itself, and when. The host's side is `schedule.sh`.

use crate::Host;
use crate::exec::Elevation;
use crate::health::findings::worst;
use crate::health::probing::{MayRead, Probes};
use crate::health::schedule::{Plan, ScheduledJob};
use crate::health::units::Units;
use crate::health::{Finding, reported};
use crate::script::{Source, source};

const MAX_LISTED: usize = 100;

reported! {
    /// A host's cron jobs and timers.
    pub struct Schedule {
        /// Those with a problem come first, and those of packages last.
        pub jobs: Vec<ScheduledJob>,
    }
}

pub(super) fn script() -> &'static Source {
    source!(
        "../health/probing.sh",
        "../health/journal.sh",
        "../health/units.sh",
        "../health/schedule/cron.sh",
        "schedule.sh"
    )
}

pub(super) async fn read(
    host: &Host,
    elevation: &Option<Elevation>,
    probes: &mut Probes,
    may_read: MayRead<'_>,
    findings: &mut Vec<Finding>,
) -> Schedule {
    let units = Units::read(probes);
    let plan = Plan::read(probes, units.as_ref(), may_read);
    let plan = plan.check(host, elevation.clone(), probes, may_read).await;
    findings.extend(worst("scheduled jobs", plan.findings()));
    if plan.is_cron_down() && !findings.iter().any(|it| it.text.starts_with("cron is not running"))
    {
        findings.push(Finding::info("cron is not running"));
    }
    let mut jobs = plan.jobs();
    probes.cut("jobs", &mut jobs, MAX_LISTED, "more");
    Schedule { jobs }
}
