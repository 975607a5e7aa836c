//! What `allocate`, `get` and `bench` share: how to reach an allocator, what to ask it for, and printing.

use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use lanista_api::allocation::json::{UnknownFields, read_tree};
use lanista_api::allocation::{GameServerAllocation, InvalidRequest};
use lanista_api::proto::error_detail::Reason;
use lanista_api::proto::{AllocationError, AllocationRequest};
use lanista_api::{manifest, syntax};
use lanista_client::{Client, Protocol};
use lanista_serve::{ClientTls, Identity, Trust};

use crate::time::duration;

/// The first replica of `lanista dev`.
pub const DEFAULT_URL: &str = "http://127.0.0.1:8443";
const MAX_REQUEST_FILE_BYTES: usize = 4 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// The CA that signed the allocator's certificate [default: the system's]
    #[arg(long, env = "LANISTA_CACERT", value_name = "FILE", alias = "ca")]
    cacert: Option<PathBuf>,

    /// A client certificate, for mutual TLS
    #[arg(long, env = "LANISTA_CERT", value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,

    /// The client certificate's key
    #[arg(long, env = "LANISTA_KEY", value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,

    /// The name to expect in the allocator's certificate [default: the URL's host]
    #[arg(long, env = "LANISTA_SERVER_NAME", value_name = "NAME")]
    server_name: Option<String>,

    /// The time limit of each request, on top of any --wait and --ack-timeout
    #[arg(long, env = "LANISTA_TIMEOUT", value_name = "DURATION", default_value = "30s", value_parser = duration)]
    timeout: Duration,
}

impl Connection {
    /// `None` if no flag asks for anything but the default.
    pub fn tls(&self) -> anyhow::Result<Option<ClientTls>> {
        if self.cacert.is_none() && self.cert.is_none() && self.server_name.is_none() {
            return Ok(None);
        }
        let trust = self.cacert.as_ref().map_or_else(|| Ok(Trust::system()), Trust::files)?;
        let identity = self.cert.as_ref().zip(self.key.as_ref()).map(|(cert, key)| Identity::files(cert, key));
        let tls = ClientTls::new(trust, identity.transpose()?);
        Ok(Some(match &self.server_name {
            Some(name) => tls.server_name(name)?,
            None => tls,
        }))
    }

    /// Gives a bare `host:port` its scheme: https if there are certificates.
    pub fn url(&self, given: &str) -> String {
        let scheme = if self.cacert.is_some() || self.cert.is_some() { "https" } else { "http" };
        if given.contains("://") { given.trim().into() } else { format!("{scheme}://{}", given.trim()) }
    }

    pub fn timeout(&self, request: &AllocationRequest) -> Duration {
        let waits = [request.wait, request.ack_timeout].into_iter().filter_map(|wait| wait?.to_std());
        waits.fold(self.timeout, Duration::saturating_add)
    }

    pub fn client(&self, url: &str, protocol: Protocol) -> anyhow::Result<Client> {
        Ok(Client::new(&self.url(url), protocol, self.tls()?.as_ref())?.with_timeout(self.timeout))
    }
}

#[derive(clap::Args)]
pub struct Request {
    /// Where to allocate [default: the file's namespace, else the context's, else "default"]
    #[arg(short, long, env = "LANISTA_NAMESPACE", value_name = "NS")]
    namespace: Option<String>,

    /// Take a Ready server of this fleet [default: any Ready server]
    #[arg(long, env = "LANISTA_FLEET", value_name = "NAME", conflicts_with = "file")]
    fleet: Option<String>,

    /// A GameServerAllocation, or the body of a REST request, as YAML or JSON; - is standard input
    #[arg(short, long, env = "LANISTA_FILE", value_name = "FILE", alias = "filename")]
    file: Option<PathBuf>,

    /// With no match, wait this long for one
    #[arg(long, env = "LANISTA_WAIT", value_name = "DURATION", value_parser = duration)]
    wait: Option<Duration>,

    /// Pass over servers on which a counter or list action would not apply in full
    #[arg(long, env = "LANISTA_STRICT")]
    strict: bool,

    /// Reclaim the server unless its game confirms the allocation within this time
    #[arg(long, env = "LANISTA_ACK_TIMEOUT", value_name = "DURATION", value_parser = duration)]
    ack_timeout: Option<Duration>,

    /// Answer only once the game has confirmed
    #[arg(long, env = "LANISTA_WAIT_FOR_ACK")]
    wait_for_ack: bool,

    /// Remove the values that this adds to lists, unless the game claims them within this time
    #[arg(long, env = "LANISTA_SEAT_TIMEOUT", value_name = "DURATION", value_parser = duration)]
    seat_timeout: Option<Duration>,

    /// Shut the server down this long after it leaves Ready
    #[arg(long, env = "LANISTA_MAX_DURATION", value_name = "DURATION", value_parser = duration)]
    max_duration: Option<Duration>,

    /// Add a value to a list, beside what the file adds. May be repeated
    #[arg(long, env = "LANISTA_ADD", value_name = "LIST=VALUE", value_parser = pair)]
    add: Vec<(String, String)>,

    /// How to talk to the allocator
    #[arg(long, env = "LANISTA_PROTOCOL", default_value = "rest")]
    protocol: Wire,
}

pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(list, value)| (list.into(), value.into())).ok_or("must be LIST=VALUE")
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Wire {
    Rest,
    Grpc,
}

impl Request {
    pub fn protocol(&self) -> Protocol {
        match self.protocol {
            Wire::Rest => Protocol::Rest,
            Wire::Grpc => Protocol::Grpc,
        }
    }

    /// Flags win over the file. `namespace` is for a request that names none.
    pub fn message(&self, namespace: &str) -> anyhow::Result<AllocationRequest> {
        let mut request = match (&self.file, &self.fleet) {
            (Some(path), _) => {
                read_request(path, namespace, &self.add).with_context(|| printable(&path.to_string_lossy()))?
            }
            (None, Some(fleet)) => adding(AllocationRequest::for_fleet("", fleet), &self.add),
            (None, None) => adding(AllocationRequest::default(), &self.add),
        };
        match &self.namespace {
            Some(given) => request.namespace.clone_from(given),
            None if request.namespace.is_empty() => request.namespace = namespace.into(),
            None => {}
        }
        request.wait = self.wait.map(Into::into).or(request.wait);
        request.ack_timeout = self.ack_timeout.map(Into::into).or(request.ack_timeout);
        request.seat_timeout = self.seat_timeout.map(Into::into).or(request.seat_timeout);
        request.max_duration = self.max_duration.map(Into::into).or(request.max_duration);
        request.strict |= self.strict;
        request.wait_for_ack |= self.wait_for_ack;
        Ok(request)
    }
}

fn adding(mut request: AllocationRequest, values: &[(String, String)]) -> AllocationRequest {
    values
        .iter()
        .for_each(|(list, value)| request.lists.entry(list.clone()).or_default().add_values.push(value.clone()));
    request
}

/// A file, or for `-` standard input.
pub fn open(path: &Path) -> std::io::Result<Box<dyn Read>> {
    Ok(if path == Path::new("-") { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path)?) })
}

/// An unknown field is refused: a misspelt selector would otherwise match every server.
fn read_request(path: &Path, namespace: &str, values: &[(String, String)]) -> anyhow::Result<AllocationRequest> {
    let mut bytes = Vec::new();
    if open(path)?.take(MAX_REQUEST_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_REQUEST_FILE_BYTES {
        bail!("larger than the limit of {} MiB", MAX_REQUEST_FILE_BYTES >> 20);
    }
    let mut documents = manifest::parse(&bytes)?;
    let kinds: Vec<_> = documents.iter().filter_map(|document| Some(document.value.get("kind")?.to_string())).collect();
    documents.retain(|document| document.value.get("kind").is_none_or(|kind| kind == GameServerAllocation::KIND));
    let document = match (&documents[..], kinds.first()) {
        ([document], _) => document,
        ([], Some(kind)) => bail!("holds a {}, and no GameServerAllocation", printable(kind)),
        ([], None) => bail!("holds no request"),
        (several, _) => bail!("holds {} requests; give one", several.len()),
    };
    let read = || -> Result<_, InvalidRequest> {
        if document.value.get("kind").is_none() {
            return Ok(adding(read_tree(document.value.clone(), UnknownFields::Refuse)?, values));
        }
        let mut object: GameServerAllocation = read_tree(document.value.clone(), UnknownFields::Refuse)?;
        values.iter().for_each(|(list, value)| object.add_value(list, value));
        object.to_message(object.namespace().unwrap_or(namespace))
    };
    read().map_err(|invalid| {
        anyhow!("line {}: {invalid}", document.line_of(invalid.causes.first().map_or("", |cause| &cause.field)))
    })
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

/// The error for a refused or failed call, with the likeliest remedy when it never connected.
pub fn failure(url: &str, error: &AllocationError) -> anyhow::Error {
    let says = |words| error.message.contains(words);
    let hint = match error.reason() {
        Reason::TryAgain if says("cannot connect") && url == DEFAULT_URL => "; start `lanista dev`, or give --url",
        Reason::TryAgain if says("UnknownIssuer") => "; give the allocator's CA with --cacert",
        Reason::TryAgain if says("not valid for name") => "; see --server-name",
        _ if says("CertificateRequired") => "; give a client certificate with --cert and --key",
        _ => "",
    };
    anyhow!("{}{hint}", printable(&error.message))
}

/// Text from a server or a file, made safe for a terminal.
pub fn printable(text: &str) -> String {
    text.replace(syntax::is_command, "?")
}

/// Prints a line. A reader that has gone, as `head` does, is no error.
pub fn print(line: impl std::fmt::Display) -> anyhow::Result<()> {
    match writeln!(std::io::stdout(), "{line}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).context("cannot write the output"),
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    print(escaped(&serde_json::to_string_pretty(value)?))
}

/// The same JSON, made safe for a terminal. JSON itself escapes only the first 32 control characters.
pub fn escaped(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        match c != '\n' && syntax::is_command(c) {
            true => safe.push_str(&format!("\\u{:04x}", u32::from(c))),
            false => safe.push(c),
        }
    }
    safe
}
