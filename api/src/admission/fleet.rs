//! The rules for Fleets and sets.

use serde::Deserialize;
use serde_json::Value;

use super::{Verdict, game_server, metadata};
use crate::resources::{Amount, GameServerTemplate, IntOrPercent, Strategy, StrategyKind};
use crate::syntax::quoted;
use crate::{CauseKind, reserved};

pub(super) fn check_fleet(object: &Value, old: Option<&Value>, verdict: &mut Verdict) {
    metadata::check_name_fits_a_label(object, verdict);
    let spec = &object["spec"];
    let strategy = verdict.decode::<Option<Strategy>>(&spec["strategy"], "spec.strategy").flatten().unwrap_or_default();
    if strategy.kind == StrategyKind::RollingUpdate {
        check_step(&strategy.rolling_update.max_unavailable, "spec.strategy.rollingUpdate.maxUnavailable", verdict);
        check_step(&strategy.rolling_update.max_surge, "spec.strategy.rollingUpdate.maxSurge", verdict);
    }
    check_template(spec, verdict);
    check_recycle(spec, verdict);
    metadata::check_template(&spec["allocationOverflow"], "spec.allocationOverflow", verdict);
    check_reserved_keys(object, old, verdict);
}

pub(super) fn check_set(object: &Value, old: Option<&Value>, verdict: &mut Verdict) {
    metadata::check_name_fits_a_label(object, verdict);
    let template = |set: &Value| GameServerTemplate::deserialize(&set["spec"]["template"]).ok();
    match old {
        None => check_template(&object["spec"], verdict),
        Some(old) if template(old) == template(object) => {}
        Some(_) => verdict.invalid("spec.template", "the template of a GameServerSet cannot change; use a Fleet"),
    }
    check_recycle(&object["spec"], verdict);
    check_reserved_keys(object, old, verdict);
}

/// An update may keep a key, or the object could no longer be scaled.
fn check_reserved_keys(object: &Value, old: Option<&Value>, verdict: &mut Verdict) {
    let rules: [(_, fn(&str) -> _); 2] =
        [("spec.template.metadata", reserved::in_template), ("spec.allocationOverflow", reserved::in_patch)];
    for (parent, rule) in rules {
        for path in ["labels", "annotations"].map(|field| format!("{parent}.{field}")) {
            let pointer = format!("/{}", path.replace('.', "/"));
            let is_new = |key: &&String| old.and_then(|old| old.pointer(&pointer)?.get(key)).is_none();
            let entries = object.pointer(&pointer).and_then(Value::as_object).into_iter().flatten();
            for key in entries.map(|(key, _)| key).filter(is_new) {
                if let Err(why) = rule(key) {
                    verdict.add(CauseKind::Forbidden, format!("{path}[{key}]"), why.to_string());
                }
            }
        }
    }
}

fn check_template(spec: &Value, verdict: &mut Verdict) {
    if spec.is_null() {
        return verdict.required("spec", "is required");
    }
    game_server::check_template(&spec["template"]["spec"], "spec.template.spec", verdict);
    metadata::check_template(&spec["template"]["metadata"], "spec.template.metadata", verdict);
}

fn check_recycle(spec: &Value, verdict: &mut Verdict) {
    let server = &spec["template"]["spec"];
    let containers = server["template"]["spec"]["containers"].as_array().map_or(&[][..], Vec::as_slice);
    let game = containers.iter().position(|it| containers.len() == 1 || it["name"] == server["container"]);
    let lacks_command = |at: &usize| containers[*at]["command"][0].as_str().is_none_or(str::is_empty);
    if let Some(at) = game.filter(|at| !spec["recycle"].is_null() && lacks_command(at)) {
        verdict.required(
            format!("spec.template.spec.template.spec.containers[{at}].command"),
            "is required with spec.recycle, since a supervisor starts the game: copy the image's ENTRYPOINT and CMD here",
        );
    }
}

fn check_step(step: &IntOrPercent, field: &str, verdict: &mut Verdict) {
    match (step, step.amount()) {
        (_, Some(Amount::Count(1..) | Amount::Percent(1..=99))) => {}
        (IntOrPercent::Int(count), _) => verdict.invalid(field, format!("must be at least 1, not {count}")),
        (IntOrPercent::Text(text), _) => {
            verdict.invalid(field, format!("must be between 1% and 99%, not {}", quoted(text)));
        }
    }
}
