//! `lanista check`.

use std::path::PathBuf;
use std::process::ExitCode;

use lanista_api::admission::Admission;
use lanista_controller::admission::{files, relations};
use lanista_store::Clock;
use serde_json::json;

use crate::client::escaped;
use crate::crds::{SchemaArgs, print};

#[derive(clap::Args)]
pub struct Args {
    /// YAML or JSON files, folders of them, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print the objects that pass, with their defaults, as a List
    #[arg(short, long, env = "LANISTA_OUTPUT", value_enum, default_value = "text")]
    output: Output,
    /// Fail on warnings too
    #[arg(long, env = "LANISTA_STRICT")]
    strict: bool,
    #[command(flatten)]
    schema: SchemaArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Text,
    Json,
    Yaml,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (admission, now) = (Admission::new(&args.schema.options()), Clock::system().now());
    let (mut objects, mut faults, mut warnings) = (Vec::new(), 0, 0);
    for path in files::expand(&args.files)? {
        let checked = files::read(&path).map(|bytes| files::check(&admission, &path, &bytes, now));
        let checked = checked.unwrap_or_else(|fault| {
            let mut unread = files::Checked::default();
            unread.faults.push(fault);
            unread
        });
        checked.skipped.iter().for_each(|line| eprintln!("{line}"));
        checked.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
        checked.faults.iter().for_each(|fault| eprintln!("{fault}"));
        (faults, warnings) = (faults + checked.faults.len(), warnings + checked.warnings.len());
        objects.extend(checked.objects.into_iter().map(|object| (path.clone(), object)));
    }
    for fault in relations::check(&objects) {
        eprintln!("{fault}");
        faults += 1;
    }
    let objects: Vec<_> = objects.into_iter().map(|(_, object)| object.value).collect();
    let count = |number: usize, noun| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
    let summary = [count(objects.len(), "valid object"), count(faults, "fault"), count(warnings, "warning")].join(", ");
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    print(&match args.output {
        Output::Text => format!("{summary}\n"),
        Output::Json => escaped(&format!("{list:#}\n")),
        Output::Yaml => serde_saphyr::to_string(&list)?,
    })?;
    Ok(if faults > 0 || args.strict && warnings > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
