use serde_json::Value;

use super::cases;
use crate::support::{Output, Scratch, lanista, parse, run};

const FLEET: &str = "\
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: arena
spec:
  template:
    spec:
      ports:
        - containerPort: 7654
      template:
        spec:
          containers:
            - {name: game, image: game}
";

/// Runs in a folder that holds `files`.
async fn check(files: &[(&str, &str)], arguments: &[&str]) -> Output {
    let folder = Scratch::new().unwrap();
    files.iter().for_each(|(name, text)| drop(folder.write(name, text).unwrap()));
    run(lanista(&["check"]).args(arguments).current_dir(folder.path())).await
}

#[tokio::test]
async fn check_answers_each_recorded_case_as_agones_did() {
    for case in cases() {
        let output = check(&[("case.json", &case.manifest.to_string())], &["-o", "json", "case.json"]).await;
        assert_eq!(output.code, Some(i32::from(!case.accepted)), "{}: {}", case.name, output.stderr);
        let blamed = output.stderr.lines().filter_map(|line| line.split(": ").nth(2)).collect();
        case.assert(parse(output.stdout.as_bytes())["items"].get(0).ok_or(blamed));
    }
}

#[tokio::test]
async fn each_fault_has_its_file_line_field_and_cause() {
    let bad_port = FLEET.replace("7654", "7654\n          hostPort: 1");
    let second = format!("{FLEET}---\n{}", FLEET.replace("agones.dev/v1", "agones.dev/v2"));
    let files = [("a.yaml", bad_port.as_str()), ("b.yml", &second), ("c.yaml", "a: 1\nb: c: d"), ("notes.txt", "[")];
    let output = check(&files, &[".", "missing.yaml"]).await;
    let lines: Vec<_> = output.stderr.lines().collect();
    let starts = [
        "./a.yaml:10: Fleet arena: spec.template.spec.ports[0].hostPort: HostPort cannot",
        "./b.yml:15: Fleet arena: apiVersion: must be agones.dev/v1",
        "./c.yaml:2: ",
        "missing.yaml: No such file",
    ];
    assert!(lines.len() == 4 && lines.iter().zip(starts).all(|(line, start)| line.starts_with(start)), "{lines:#?}");
    assert_eq!((output.code, output.stdout.as_str()), (Some(1), "1 valid object, 4 faults, 0 warnings\n"));
}

#[tokio::test]
async fn other_kinds_are_skipped_and_a_warning_fails_only_when_strict() {
    let fleet = FLEET.replace("7654", "7654\n          portPolicy: Static");
    let text = format!("{fleet}---\n{{apiVersion: v1, kind: Service, metadata: {{name: s}}}}");
    let output = check(&[("a.yaml", &text)], &["a.yaml"]).await;
    let said = "a.yaml:16: skipped Service s: not one of lanista's resources\nwarning: a.yaml:9: Fleet arena: ";
    assert!(output.code == Some(0) && output.stderr.starts_with(said), "{output:?}");
    assert_eq!(check(&[("a.yaml", &text)], &["--strict", "a.yaml"]).await.code, Some(1));
}

#[tokio::test]
async fn one_of_our_kinds_in_a_misspelt_group_is_a_warning() {
    let output = check(&[("a.yaml", &FLEET.replace("agones.dev/v1", "agnoes.dev/v1"))], &["--strict", "a.yaml"]).await;
    assert!(output.code == Some(1) && output.stderr.contains("lanista's is agones.dev/v1"), "{output:?}");
}

/// Manifests with a field that is unknown or given twice, and what is said of each.
pub fn with_stray_fields() -> [(String, &'static str); 6] {
    let metadata = |more| FLEET.replace("  name: arena\n", &format!("  name: arena\n  {more}\n"));
    [
        (format!("{FLEET}  replicass: 5\n"), "a.yaml:14: Fleet arena: spec.replicass: unknown field"),
        (format!("{FLEET}  \"replica\\e\": 2\n"), "spec.replica\\u{1b}: unknown field"),
        (format!("{FLEET}status: {{ready: 1}}\n"), "status.ready: unknown field"),
        (metadata("label: {a: b}"), "metadata.label: unknown field"),
        (
            metadata("ownerReferences: [{apiVersion: v1, kind: Pod, name: a, uid: a, owns: true}]"),
            "metadata.ownerReferences[0].owns: unknown field",
        ),
        (format!("{FLEET}  replicas: 1\n  replicas: 2\n"), "a.yaml:15: Fleet arena: replicas: duplicate field"),
    ]
}

#[tokio::test]
async fn check_and_dev_refuse_an_unknown_or_duplicate_field() {
    let request = "{apiVersion: allocation.agones.dev/v1, kind: GameServerAllocation, spec: {selector: []}}";
    for (text, said) in with_stray_fields().into_iter().chain([(request.into(), "spec.selector: is not a known")]) {
        let folder = Scratch::new().unwrap();
        folder.write("a.yaml", text).unwrap();
        for command in ["check", "dev"] {
            let output = run(lanista(&[command, "a.yaml"]).current_dir(folder.path())).await;
            assert!(output.code == Some(1) && output.stderr.contains(said), "{command}: {output:?}");
        }
    }
}

#[tokio::test]
async fn check_names_a_second_autoscaler_and_a_key_that_the_template_lacks() {
    let scaler = |metadata: &str, policy: &str| {
        let kind = "apiVersion: autoscaling.agones.dev/v1, kind: FleetAutoscaler";
        format!("{{{kind}, metadata: {{{metadata}}}, spec: {{fleetName: arena, policy: {{{policy}}}}}}}")
    };
    let buffer = "type: Buffer, buffer: {bufferSize: 1, maxReplicas: 2}";
    let list = "type: Chain, chain: [{type: List, list: {key: players, bufferSize: 1, maxCapacity: 2}}]";
    for (second, said) in [
        (scaler("name: two, namespace: other", list), ""),
        (scaler("name: two, namespace: default", buffer), "spec.fleetName: FleetAutoscaler one also scales arena"),
        (
            scaler("name: one", list),
            r#"spec.policy.chain[0].list.key: the template of Fleet arena has no list "players""#,
        ),
    ] {
        let files = [("a.yaml", FLEET), ("b.yaml", &scaler("name: one", buffer)), ("c.yaml", &second)];
        let output = check(&files, &["."]).await;
        assert!(output.code == Some((!said.is_empty()).into()) && output.stderr.contains(said), "{output:?}");
    }
}

#[tokio::test]
async fn what_check_prints_passes_again_unchanged_from_standard_input() {
    let yaml = check(&[("a.yaml", FLEET)], &["-o", "yaml", "a.yaml"]).await.success();
    let json = check(&[("a.yaml", FLEET)], &["-o", "json", "a.yaml"]).await.success();
    let folder = Scratch::new().unwrap();
    let input = std::fs::File::open(folder.write("list.yaml", yaml).unwrap()).unwrap();
    let again = lanista(&["check", "--strict", "-o", "json", "-"]).stdin(input).output().unwrap();
    assert!(again.status.success());
    assert_eq!(serde_json::from_slice::<Value>(&again.stdout).unwrap(), parse(json.as_bytes()));
}

#[tokio::test]
async fn the_examples_pass_without_a_warning() {
    let mut command = lanista(&["check", "--strict", "examples", "examples/autoscalers"]);
    run(command.current_dir(env!("CARGO_MANIFEST_DIR"))).await.success();
}

#[tokio::test]
async fn output_escapes_what_a_terminal_would_obey_and_reads_back_the_same() {
    let fleet = FLEET.replace(
        "name: arena",
        r#"name: arena
  annotations: {note: "é\u009b2J\u007f"}"#,
    );
    for format in ["json", "yaml"] {
        let output = check(&[("a.yaml", &fleet)], &["-o", format, "a.yaml"]).await.success();
        assert!(!output.contains(['\u{9b}', '\u{7f}']), "{output:?}");
        let read = lanista_api::manifest::parse(output.as_bytes()).unwrap();
        assert_eq!(read[0].value["metadata"]["annotations"]["note"], "é\u{9b}2J\u{7f}");
    }
}
