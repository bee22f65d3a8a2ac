//! Who gets a session, and what a caller does who gets none. No I/O, and time is an argument.

use std::time::Duration;

use tokio::time::Instant;

/// sshd's default for `MaxSessions`.
pub(super) const ASSUMED_LIMIT: usize = 10;
/// A refusal can also mean that the server was slow to free a session, so what it taught expires.
const LEARNED_LIMIT_TTL: Duration = Duration::from_secs(30);
/// For ordinary work. Stopping a command may open one more.
const MAX_CONNECTIONS: usize = 8;
/// How long a queue must stand still before another connection is worth its cost.
pub(super) const STALL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Work,
    /// Stops or cleans up other work, so it must not queue behind that work.
    Control,
    /// Only speeds something up: not worth a wait or a dial.
    Extra,
}

/// The count of one connection's sessions.
#[derive(Clone, Copy)]
pub(super) struct Slots {
    /// What the limit is taken to be until a refusal says less.
    assumed: usize,
    /// Sessions that are open, opening or closing.
    pub used: usize,
    learned: Option<(usize, Instant)>,
}

impl Slots {
    pub fn new(assumed: usize) -> Self {
        Self { assumed, used: 0, learned: None }
    }

    fn limit(&self, now: Instant) -> usize {
        let learned = self.learned.filter(|&(_, when)| now < when + LEARNED_LIMIT_TTL);
        learned.map_or(self.assumed, |(limit, _)| limit)
    }

    /// With so few, none is reserved for control, which gets a connection of its own instead.
    pub fn are_few(&self, now: Instant) -> bool {
        self.limit(now) <= 2
    }

    pub fn have_room(&self, purpose: Purpose, now: Instant) -> bool {
        let reserved = usize::from(purpose != Purpose::Control && !self.are_few(now));
        self.used + reserved < self.limit(now)
    }

    /// The server refused a session that `used` had counted.
    pub fn refused(&mut self, now: Instant) {
        self.used -= 1;
        self.learned = Some((self.used.clamp(1, self.limit(now)), now));
    }
}

/// A host at a moment when none of its connections has a session for the caller.
#[derive(Clone, Copy)]
pub(super) struct Queue {
    pub connections: usize,
    /// Each connection allows only a session or two.
    pub few_sessions: bool,
    /// When a session last began or ended, or a connection was made.
    pub last_movement: Instant,
    /// Another login would take a code or a touch.
    pub login_needs_person: bool,
    /// This caller has tried to add a connection, and failed.
    pub dial_failed: bool,
}

#[derive(Debug, PartialEq)]
pub(super) struct Plan {
    /// First close an idle SFTP session, and wait for its slot if there is one.
    pub release_first: bool,
    pub then: Next,
}

#[derive(Debug, PartialEq)]
pub(super) enum Next {
    Dial,
    Wait,
    GiveUp,
}

impl Queue {
    pub fn plan(&self, purpose: Purpose, now: Instant, deadline: Instant) -> Plan {
        if purpose == Purpose::Extra {
            return Plan { release_first: false, then: Next::GiveUp };
        }
        let urgent = purpose == Purpose::Control;
        let stalled = now >= self.last_movement + STALL;
        let may_dial =
            !self.dial_failed && self.connections < MAX_CONNECTIONS + usize::from(urgent);
        let worth_a_dial = self.few_sessions || ((urgent || stalled) && !self.login_needs_person);
        let then = match self.connections == 0 || (may_dial && worth_a_dial) {
            true => Next::Dial,
            false if now >= deadline => Next::GiveUp,
            false => Next::Wait,
        };
        let release_first = match then {
            Next::Dial => self.few_sessions && self.login_needs_person,
            Next::Wait => self.few_sessions || stalled,
            Next::GiveUp => false,
        };
        Plan { release_first, then }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn queue(start: Instant) -> Queue {
        Queue {
            connections: 1,
            few_sessions: false,
            last_movement: start,
            login_needs_person: false,
            dial_failed: false,
        }
    }

    /// What a caller with ten seconds to wait does after `waited`.
    fn next(queue: Queue, purpose: Purpose, waited: Duration) -> Next {
        let start = queue.last_movement;
        queue.plan(purpose, start + waited, start + 10 * SECOND).then
    }

    #[test]
    fn the_last_slot_is_reserved_for_control() {
        let (slots, now) = (Slots { used: 9, ..Slots::new(10) }, Instant::now());
        assert!(!slots.have_room(Purpose::Work, now));
        assert!(slots.have_room(Purpose::Control, now));
    }

    #[test]
    fn a_refusal_lowers_the_limit_until_it_expires() {
        let (mut slots, now) = (Slots { used: 4, ..Slots::new(10) }, Instant::now());
        slots.refused(now);
        assert!(!slots.have_room(Purpose::Control, now + 29 * SECOND));
        assert!(slots.have_room(Purpose::Work, now + 30 * SECOND));
    }

    #[test]
    fn work_dials_only_once_the_queue_has_stalled() {
        let queue = queue(Instant::now());
        assert_eq!(next(queue, Purpose::Work, SECOND / 2), Next::Wait);
        assert_eq!(next(queue, Purpose::Work, SECOND), Next::Dial);
    }

    #[test]
    fn control_dials_at_once_and_past_the_bound_on_connections() {
        let full = Queue { connections: MAX_CONNECTIONS, ..queue(Instant::now()) };
        assert_eq!(next(full, Purpose::Control, Duration::ZERO), Next::Dial);
        assert_eq!(next(full, Purpose::Work, 5 * SECOND), Next::Wait);
    }

    #[test]
    fn nobody_is_asked_for_a_code_to_shorten_a_queue() {
        let queue = Queue { login_needs_person: true, ..queue(Instant::now()) };
        assert_eq!(next(queue, Purpose::Work, 5 * SECOND), Next::Wait);
    }

    #[test]
    fn a_wait_ends_at_the_deadline() {
        let queue = Queue { dial_failed: true, ..queue(Instant::now()) };
        assert_eq!(next(queue, Purpose::Work, 10 * SECOND), Next::GiveUp);
    }

    #[test]
    fn extra_work_neither_waits_nor_dials() {
        assert_eq!(next(queue(Instant::now()), Purpose::Extra, 5 * SECOND), Next::GiveUp);
    }
}
