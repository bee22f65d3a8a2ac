//! The library's advice in this program's terms: its commands, flags and variables.

use sshops::frontend::Wording;

pub static WORDING: Wording = Wording {
    more_time: "Raise --timeout, or use `sshops job start`",
    timeout_unit: None,
    use_login: "use --login",
    use_sudo: "use --sudo",
};
