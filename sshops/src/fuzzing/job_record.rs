//! The input is what `jobs.sh` prints: fields, a command and a log, with a NUL between them.

use crate::jobs::record::{list, status};
use crate::jobs::{JobInfo, JobState};

fn listed(printed: &[u8]) -> Option<JobInfo> {
    list(printed).next()?.ok()
}

/// A state is one that the record bears out, and the command and the log come back whole.
pub fn check(input: &[u8]) {
    assert!(list(input).count() <= input.len());
    let Some(info) = listed(input) else {
        assert!(status(input).is_err(), "a job that cannot be listed has a status");
        return;
    };
    let parts = Vec::from_iter(input.splitn(3, |&byte| byte == 0));
    let fields = String::from_utf8_lossy(parts[0]);
    let lines = |key| fields.lines().filter_map(move |line| line.strip_prefix(key));
    assert_eq!(info.command, String::from_utf8_lossy(parts[1]));
    assert!(lines("version ").count() > 0, "a record without a version");
    assert_eq!(info.exit_code.is_some(), info.state == JobState::Exited, "{info:?}");
    if let Some(code) = info.exit_code {
        let has_code = |rest: &str| rest.split(' ').next().unwrap().parse() == Ok(code);
        assert!(lines("exit ").any(has_code), "an exit code that the record lacks");
    }
    assert!(info.state != JobState::Lost || info.duration.is_none());

    let with_new_field = listed(&[b"from-a-later-version 1 2\n", input].concat());
    assert_eq!(format!("{with_new_field:?}"), format!("{:?}", Some(&info)));
    if let Ok(status) = status(input) {
        assert_eq!(format!("{:?}", status.info), format!("{info:?}"));
        assert_eq!(status.output, parts[2]);
        assert!(status.next_offset() >= status.offset);
        assert!(self::status(&[input, b"x"].concat()).is_err(), "the log's length is not checked");
    }
}
