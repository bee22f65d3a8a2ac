//! Shows what a few hosts have as it differs from what most have.

use std::time::Duration;

use similar::TextDiff;

use super::{Cap, Encoding, Group, Grouped, ReadReport, Wording, cut_diff};
use crate::{Client, Host, Result};

/// So much of each host's file is compared, in bytes.
const COMPARED: usize = 1 << 20;
const TIME_LIMIT: Duration = Duration::from_millis(200);

fn difference(
    (usual_host, usual): (&str, &str),
    (host, text): (&str, &str),
    context: usize,
) -> String {
    let lines = TextDiff::configure().timeout(TIME_LIMIT).diff_lines(usual, text);
    let diff = lines.unified_diff().context_radius(context).header(usual_host, host).to_string();
    // Otherwise lines that differ only in their ends would look equal.
    diff.replace('\r', "\\r")
}

/// `group`'s stdout as a diff against the first group's, if that is much shorter.
pub fn stdout_as_difference(groups: &[Group], group: &Group) -> Option<String> {
    let whole = |group: &'_ Group| group.result.as_ref().is_some_and(|it| !it.stdout_truncated);
    let usual =
        groups.iter().find(|it| whole(it)).filter(|it| it.hosts != group.hosts && whole(group))?;
    let [usual, own] =
        [usual, group].map(|it| Some((&**it.hosts.first()?, &*it.result.as_ref()?.stdout)));
    let (usual, own) = (usual?, own?);
    let diff = match difference(usual, own, 1) {
        diff if diff.is_empty() => format!("[as on {}]\n", usual.0),
        diff => format!("[as on {}, but for this:]\n{diff}", usual.0),
    };
    (diff.len() < own.1.len() / 2).then_some(diff)
}

/// The commonest content once, and a diff for each other. `read` gives one host's, within a cap.
pub async fn read_many<F: Future<Output = Result<ReadReport>>>(
    client: &Client,
    hosts: &str,
    (cap, wording): (Cap, &Wording),
    read: impl Fn(Host, Cap) -> F,
) -> Result<Grouped<ReadReport>> {
    let compared = Cap::from(cap.whole.max(COMPARED));
    let mut all = Grouped::new(client.each([hosts], |host| read(host, compared)).await?, wording);
    let (share, is_alone) = (cap.whole / all.groups.len().max(1), all.groups.len() == 1);
    let Some((first, others)) = all.groups.split_first_mut() else { return Ok(all) };
    let (Some(name), Some(usual)) = (first.hosts.first(), &mut first.result) else {
        return Ok(all);
    };
    let is_text = |it: &ReadReport| !it.binary && it.encoding == Encoding::Utf8;
    for group in others {
        let (Some(host), Some(own)) = (group.hosts.first(), &mut group.result) else { continue };
        let content = std::mem::take(&mut own.content);
        let diff = match difference((name, &usual.content), (host, &content), 3) {
            diff if is_text(usual) && is_text(own) && !diff.is_empty() => diff,
            _ => format!("[differs from {name} in bytes that cannot be shown. Read it alone]\n"),
        };
        group.diff = Some(cut_diff(diff, share));
    }
    let is_partial = usual.truncated && !(is_alone && first.hosts.len() == 1);
    if usual.content.len() > cap.whole {
        *usual = read(client.host(name).await?, cap).await?;
    }
    usual
        .notes
        .extend(is_partial.then(|| "only the first MiB was compared among the hosts".to_owned()));
    Ok(all)
}
