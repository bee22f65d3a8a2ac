//! What must hold of the reading of crontabs and timers, whatever they say. See [`crate::fuzzing`].

use jiff::Timestamp;

use super::access::Questions;
use super::cron::Cron;
use super::plan::Plan;
use crate::health::probing::Probes;
use crate::health::units::Units;

/// A cron job's next run is still to come, and each job's questions fit their answers. The lines of the
/// probe `programs` answer for the files, in turn.
pub(crate) fn check(probes: impl Fn() -> Probes) {
    let (mut said, may_read) = (probes(), &|path: &str| !path.contains("/hush"));
    let units = Units::read(&mut said);
    let _ = units.as_ref().map(|units| units.findings(&said.clock));
    let plan = Plan::read(&mut said, units.as_ref(), may_read);
    let _ = (plan.findings(), plan.jobs());

    for draft in Cron::read(&mut probes(), may_read).unwrap_or_default().drafts {
        let next = draft.job.next.as_ref().and_then(|next| next.parse::<Timestamp>().ok());
        assert!(next.is_none_or(|next| next.as_second() > said.clock.now), "{:?}", draft.job);

        let mut questions = Questions::default();
        questions.add("ann", &draft.needs);
        let files = said.printed("programs").iter().map(String::as_str).cycle();
        let lines = ["7|7 8|/home/ann"].into_iter().chain(files).take(questions.arguments().len());
        if let Some(accounts) = questions.answers(&Vec::from_iter(lines)) {
            let account = accounts["ann"].as_ref().unwrap();
            draft.needs.iter().for_each(|need| _ = account.judge(need, &draft.path, may_read));
        }
    }
}
