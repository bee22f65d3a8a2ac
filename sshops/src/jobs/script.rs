//! The way into `jobs.sh`.

use crate::exec::Script;

pub(super) fn script(verb: &str, id: &str) -> Script {
    let mut script = Script::new("job", include_str!("jobs.sh")).path("~").args([verb, id]);
    script.spec.label = Some(format!("sshops job {verb} {id}"));
    script
}
