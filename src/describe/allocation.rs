//! The story of one request: from the allocation log, and from the server that remembers it.

use std::collections::{BTreeSet, VecDeque};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, bail};
use lanista_allocator::allocation_on;
use lanista_allocator::front::LogLine;
use lanista_api::Kind;
use lanista_api::allocation::Explanation;
use lanista_api::resources::{Fleet, GameServer};
use lanista_api::syntax::quoted;
use serde_json::value::RawValue;

use super::story::Story;
use super::{fleet, server};
use crate::cluster::Cluster;
use crate::time::age;

const MOST_ANSWERS: usize = 10;
const MAX_LINE_BYTES: u64 = 1 << 20;

/// The latest answers to requests that `word` names, or `None` if no line is one of the allocation log. Other lines, and
/// whatever `kubectl logs` puts before one, are skipped.
fn answers(path: &Path, namespace: &str, word: &str) -> std::io::Result<Option<VecDeque<LogLine>>> {
    let source = crate::client::open(path)?;
    let (mut source, mut text, mut found) = (BufReader::new(source), Vec::new(), None::<VecDeque<LogLine>>);
    while (&mut source).take(MAX_LINE_BYTES).read_until(b'\n', &mut text)? > 0 {
        let start = text.iter().position(|byte| *byte == b'{').unwrap_or_default();
        if let Ok(line) = serde_json::from_slice::<LogLine>(&text[start..])
            && let found = found.get_or_insert_default()
            && line.namespace.as_deref() == Some(namespace)
            && line.allocation_id.iter().chain(&line.idempotency_key).chain(&line.values).any(|it| it == word)
        {
            found.insert(found.partition_point(|other| other.time <= line.time), line);
            found.drain(..found.len().saturating_sub(MOST_ANSWERS));
        }
        text.clear();
    }
    Ok(found)
}

struct Holder {
    server: GameServer,
    /// Its id, and the values that it added.
    allocation: Option<(String, Vec<String>)>,
}

impl Holder {
    /// One that has the word in a list comes before one that only remembers it.
    async fn find(cluster: &Cluster, word: &str) -> anyhow::Result<Option<Self>> {
        let servers: Vec<Box<RawValue>> = cluster.list(Kind::GameServer, &cluster.scope(None)).await?;
        let holders = servers.iter().filter_map(|object| {
            let (server, allocation) =
                (serde_json::from_str(object.get()).ok()?, allocation_on(object.get().as_bytes(), word));
            Some(Self { server, allocation }).filter(|it| it.allocation.is_some() || it.lists(word))
        });
        Ok(holders.max_by_key(|it| it.lists(word)))
    }

    fn lists(&self, value: &str) -> bool {
        self.server.status.lists.values().any(|list| list.values.iter().any(|listed| listed == value))
    }
}

/// Whether the request would have matched, had there been more servers.
async fn was_short_of_servers(cluster: &Cluster, fleet: &str, why: Option<&Explanation>) -> bool {
    let tallies = why.map(|why| &why.selectors[..]).unwrap_or_default();
    let is_empty = async || {
        cluster.get::<Fleet>(Kind::Fleet, fleet).await.ok().flatten().is_none_or(|it| it.status.totals.replicas == 0)
    };
    match tallies.last() {
        Some(last) if last.counters + last.lists + last.actions > 0 => false,
        _ => tallies.iter().any(|tally| tally.state > 0) || is_empty().await,
    }
}

pub async fn tell(cluster: &Cluster, word: &str, log: Option<&Path>) -> anyhow::Result<Story> {
    let read = |path| answers(path, &cluster.namespace, word).with_context(|| format!("cannot read {path:?}"));
    let answers = log.map(read).transpose()?;
    let (is_no_log, mut story) = (matches!(answers, Some(None)), Story::default());
    let answers = answers.flatten().unwrap_or_default();
    for it in &answers {
        let result = match (&it.game_server_name, &it.allocation_id) {
            (Some(server), id) => format!("got {server}, as {}", id.as_deref().unwrap_or("an allocation with no id")),
            _ => format!("{}: {}", it.outcome, it.message.as_deref().unwrap_or_default()),
        };
        story.say("Answers", format!("{} ago, in {:.0} ms, {result}", age(it.time), it.duration_ms));
    }
    match (Holder::find(cluster, word).await?, answers.back()) {
        (Some(holder), last) => {
            let (name, (id, added)) =
                (&holder.server.metadata.name, holder.allocation.clone().unwrap_or((word.into(), Vec::new())));
            story.say("Allocation", format!("{id} is on {name}"));
            story.append(server::tell(cluster, name).await?);
            let logged =
                last.into_iter().filter(|line| line.allocation_id.as_ref() == Some(&id)).flat_map(|line| &line.values);
            for value in BTreeSet::from_iter(added.iter().chain(logged).filter(|value| !holder.lists(value))) {
                story.say(
                    "Likely cause",
                    format!("{value} has no seat now: it expired unclaimed, or the game removed it."),
                );
            }
        }
        (None, Some(LogLine { game_server_name: Some(name), .. })) => {
            story.say("Allocation", "no server holds it now: its match ended, it was released, or its seats expired");
            story.append(server::tell(cluster, name).await.unwrap_or_default());
        }
        (None, Some(LogLine { outcome, fleet: Some(name), explanation, .. }))
            if outcome == "none_available" && was_short_of_servers(cluster, name, explanation.as_ref()).await =>
        {
            story.say("Allocation", format!("it got no server, since none matched. This is the fleet {name} now:"));
            match fleet::tell(cluster, name).await {
                Ok(fleet) => story.append(fleet),
                Err(error) => story.say("Likely cause", format!("{error:#}")),
            }
        }
        (None, Some(last)) => story.say("Likely cause", advice(&last.outcome)),
        (None, None) if is_no_log => bail!(
            "no server of {} holds {}, and the log has no line about any request. It must be what allocators with \
             --log-allocations print: one JSON object on each line, in UTF-8",
            cluster.namespace,
            quoted(word)
        ),
        (None, None) if log.is_some() => bail!(
            "neither the log nor a server of {} knows {}. Its request never arrived or was not valid, its caller hung up \
             first, or the log is not that of every allocator",
            cluster.namespace,
            quoted(word)
        ),
        (None, None) => bail!(
            "no server of {} holds {}. For a request that was refused, or whose match is over, give the allocation log \
             with --log",
            cluster.namespace,
            quoted(word)
        ),
    }
    Ok(story)
}

fn advice(outcome: &str) -> &'static str {
    match outcome {
        "none_available" => {
            "The servers lack the labels, counters, lists or room that it asks for. Look for a misspelt name with `lanista allocate --explain`."
        }
        "try_again" | "outcome_unknown" => {
            "The allocator was in trouble, and the matchmaker did not retry with the same key."
        }
        "expired" => "The caller's deadline passed first. It must be longer than the request's `wait`.",
        "key_reused" => "The matchmaker gave two different requests one idempotency key.",
        "unconfirmed" => "The game did not confirm the allocation.",
        _ => "The request was refused, as its answer says.",
    }
}
