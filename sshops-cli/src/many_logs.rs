//! `sshops logs` on many hosts.

use anyhow::Result;
use futures::stream::{self, StreamExt};
use sshops::Host;
use sshops::frontend::{merge_logs, merged_logs_notes, merged_logs_text, printable_lines};
use sshops::logs::{Logs, NewLines, ReadLogs};

use crate::context::Context;
use crate::output;
use crate::wording::WORDING;

pub async fn show(
    context: &Context,
    hosts: &str,
    request: impl Fn(Host) -> ReadLogs,
    follows: bool,
) -> Result<u8> {
    if !follows {
        return show_merged(context, context.client.each([hosts], request).await?);
    }
    let (mut so_far, mut followed) = (Vec::new(), Vec::new());
    for (host, result) in context.client.each([hosts], |host| request(host).follow()).await? {
        let logs = result.map(|(logs, new)| {
            let next = |(host, mut new): (String, NewLines)| async move {
                let lines = new.next_or_note().await;
                Some(((host.clone(), lines), (host, new)))
            };
            followed.push(stream::unfold((host.clone(), new), next).boxed_local());
            logs
        });
        so_far.push((host, logs));
    }
    // To go on without a host would pass its silence for a quiet log.
    if so_far.iter().any(|(_, logs)| logs.is_err()) {
        return show_merged(context, so_far);
    }
    show_merged(context, so_far)?;
    let mut followed = stream::select_all(followed);
    while let Some((host, lines)) = followed.next().await {
        let (lines, note) = lines.map_err(|error| error.append(format!(". That was on {host}")))?;
        note.iter().for_each(|note| output::note(format!("{host}: {note}")));
        for line in lines {
            let object = serde_json::json!({ "host": host, "line": line });
            context.show(&object, |out| writeln!(out, "{host}: {}", printable_lines(&line)))?;
        }
    }
    Ok(1)
}

fn show_merged(context: &Context, results: Vec<(String, sshops::Result<Logs>)>) -> Result<u8> {
    let all = merge_logs(results, context.cap.into(), &WORDING);
    context.show(&all, |out| write!(out, "{}", merged_logs_text(&all)))?;
    merged_logs_notes(&all).iter().filter(|_| !context.json).for_each(output::note);
    Ok(all.any_failed(|logs| logs.timed_out || logs.sources.is_empty()).into())
}
