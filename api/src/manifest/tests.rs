use serde_json::json;

use super::*;

const FLEET: &str = "\
# A fleet.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  annotations:
    agones.dev/dev-address: here
spec:
  ports:
  - name: a
  - name: b
    hostPort: 1
  script: |
    one
    two
";

fn values(text: impl AsRef<[u8]>) -> Vec<Value> {
    parse(text.as_ref()).unwrap().into_iter().map(|document| document.value).collect()
}

fn error(text: impl AsRef<[u8]>) -> String {
    parse(text.as_ref()).unwrap_err().to_string()
}

#[test]
fn a_field_has_its_own_line_or_that_of_its_nearest_parent() {
    let document = &parse(FLEET.as_bytes()).unwrap()[0];
    assert_eq!(document.kind(), Some(Kind::Fleet));
    let table = [
        ("", 2),
        ("spec.ports[1].hostPort", 11),
        ("spec.ports[1].containerPort", 10),
        ("spec.portsmouth", 7),
        ("metadata.annotations.agones.dev/dev-address", 6),
        ("metadata.annotations[agones.dev/dev-address]", 6),
    ];
    for (path, line) in table {
        assert_eq!(document.line_of(path), line, "{path}");
    }
}

#[test]
fn the_ways_of_saving_a_file_all_read_the_same() {
    let marked = format!("\u{feff}{FLEET}");
    let forms: [Vec<u8>; 6] = [
        FLEET.replace('\n', "\r\n").into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into(),
        format!("---\n# nothing\n---\n{FLEET}...\n---\n").into(),
        format!("{:#}", values(FLEET)[0]).replace("  ", "\t").into(),
    ];
    for form in forms {
        assert_eq!(values(&form), values(FLEET), "{}", String::from_utf8_lossy(&form));
    }
    assert_eq!(values(""), [] as [Value; 0]);
}

#[test]
fn json_objects_may_follow_one_another() {
    let documents = parse(b"{\"a\": \"\\ud83d\\ude00\\/\"}\n{\n\"b\":1e3}").unwrap();
    assert_eq!((&documents[0].value, &documents[1].value), (&json!({"a": "😀/"}), &json!({"b": 1000})));
    assert_eq!(documents[1].line_of("b"), 3);
}

#[test]
fn lists_are_opened() {
    let text =
        "kind: List\nitems:\n- kind: FleetList\n  apiVersion: agones.dev/v1\n  items:\n  - spec: {}\n- kind: Pod";
    let documents = parse(text.as_bytes()).unwrap();
    assert_eq!(documents.iter().map(Document::kind).collect::<Vec<_>>(), [Some(Kind::Fleet), None]);
    assert_eq!((documents[0].line_of("spec"), documents[1].line_of("")), (6, 7));
}

#[test]
fn own_keys_win_over_merged_ones_and_earlier_merges_over_later() {
    let documents = parse(b"a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nc:\n  p: 3\n  <<: [*a, *b]\nd: *a\n").unwrap();
    assert_eq!(documents[0].value["c"], json!({"p": 3, "q": 1, "r": 2}));
    assert_eq!(["c.p", "c.r", "d", "d.q"].map(|path| documents[0].line_of(path)), [4, 2, 6, 1]);
    assert_eq!(documents[0].repeated_keys(), []);
}

#[test]
fn scalars_follow_yaml_1_1() {
    let read =
        values("a: [on, 'on', 0644, 0x1F, -3, 1_000, 2.0, 0.5, 1.2.3, 25%, ~, !!str 5, -inf, 2030-01-01, '']\n7:");
    let expected = json!([true, "on", 420, 31, -3, 1000, 2, 0.5, "1.2.3", "25%", null, "5", "-inf", "2030-01-01", ""]);
    assert_eq!(read, [json!({"a": expected, "7": null})]);
}

#[test]
fn the_last_of_two_keys_counts() {
    let documents = parse(b"a: 1\nb: 2\na: 3\n").unwrap();
    assert_eq!((&documents[0].value["a"], documents[0].line_of("a")), (&json!(3), 3));
    assert_eq!(documents[0].repeated_keys(), [(3, "a")]);
}

#[test]
fn bad_text_is_refused_with_its_line() {
    assert!(error("a: 1\nb: c: d\n").starts_with("line 2: "));
    assert!(error(b"a: 1\nb: \xff").starts_with("line 2: not text"));
    assert!(error("a: 1\n---\nhello").starts_with("line 3: not a Kubernetes object"));
    assert!(error("a: {{ .Values.a }}").contains("template"));
    assert!(error("a: &a [*a]").contains("alias"));
}

#[test]
fn depth_and_aliases_are_limited() {
    assert!(error(format!("a: {}", "[".repeat(100_000))).contains("limit"));
    let deepening: String = (1..200).map(|at| format!("a{at}: &a{at} [*a{}]\n", at - 1)).collect();
    assert!(error(format!("a0: &a0 x\n{deepening}")).contains("nested deeper"));
    let doubling: String = (1..40).map(|at| format!("a{at}: &a{at} [*a{0}, *a{0}]\n", at - 1)).collect();
    assert!(error(format!("a0: &a0 {}\n{doubling}", "x".repeat(10_000))).contains("aliases expand"));
}

#[test]
fn an_invisible_character_is_named_with_its_line_where_it_changes_the_structure() {
    let harmless = "# a\u{a0}comment\nnote: 10\u{a0}km\nquoted: 'a:\u{a0}b'\n";
    assert_eq!(values(harmless), [json!({"note": "10\u{a0}km", "quoted": "a:\u{a0}b"})]);
    for (text, expected) in [
        ("a:\u{a0}1\nb: 2\n", "line 4: column 3 has a no-break space (U+00A0)"),
        ("a:\n  b:\u{a0}c\n", "line 5: column 5 has a no-break space"),
        ("a:\u{a0}\n  b: c\n", "line 4: column 3 has a no-break space"),
        ("a\u{a0}: 1\n", "line 4: column 2 has a no-break space"),
        ("a:\n\u{2003} b: 1\nc: d\u{a0}e\n", "line 5: column 1 has a special space (U+2003)"),
        ("a: 1\u{200b}\n", "line 4: column 5 has an invisible character (U+200B)"),
    ] {
        let error = error(format!("{harmless}{text}"));
        assert!(error.starts_with(expected), "{text:?}: {error}");
    }
}
