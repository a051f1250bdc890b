//! Checking, after a build, that its precompiled headers ignore the macros that they were assumed to.

use std::path::Path;

use memchr::memmem::Finder;
use warplink_cache::{Digest, Key};
use warplink_session::Session;

use super::inputs::{Seen, Survey};
use super::memo::{Memo, Outcome};
use crate::plan::Assumptions;
use crate::{Plan, Step};

/// Whether the cache has the result of a step that needs no other.
pub fn is_cached(session: &Session, plan: &Plan, step: &Step) -> bool {
    step.needs.is_empty() && Memo::new(session.cache(), plan, step, Vec::new()).recall().is_ok()
}

/// `result` is the build's library, which is named after its content. A build that failed has none.
pub fn precompiled_headers_fit(session: &Session, plan: &Plan, result: Option<&Path>) -> bool {
    let Some(cache) = session.cache() else { return true };
    let assumed: Vec<&Assumptions> = plan.steps.iter().map(|step| &step.assumptions).collect();
    let result_key = Key::builder("build-headers-fit").value(&(result, assumed)).finish();
    if result.is_some() && cache.get::<()>(&result_key).is_some() {
        return true;
    }
    let mut layers: Vec<Option<(Digest, Seen)>> = Vec::new();
    let mut survey = Survey::default();
    for step in &plan.steps {
        layers.push(recall_layer(session, plan, step, &layers, &mut survey));
    }
    for step in plan.steps.iter().filter(|step| step.assumptions != Assumptions::default()) {
        for need in step.needs.iter().filter(|need| plan.steps[**need].extension() == "pch") {
            let fits = match &layers[*need] {
                Some((digest, seen)) => {
                    let key = Key::builder("build-layer-fits").value(&(digest, &step.assumptions));
                    let find_out = || Ok::<_, ()>(fits(seen, &step.assumptions));
                    warplink_session::Memo::new(Some(cache)).get_or(&key.finish(), find_out)
                        == Ok(true)
                }
                // A build that failed may not have come this far.
                None => result.is_none(),
            };
            if !fits {
                return false;
            }
        }
    }
    if result.is_some() {
        cache.put(&result_key, &());
    }
    true
}

/// The hash and the inputs of a precompiled header.
fn recall_layer(
    session: &Session,
    plan: &Plan,
    step: &Step,
    earlier: &[Option<(Digest, Seen)>],
    survey: &mut Survey,
) -> Option<(Digest, Seen)> {
    if step.extension() != "pch" {
        return None;
    }
    let inputs = step.needs.iter().map(|need| Some(earlier[*need].as_ref()?.0));
    let memo = Memo::new(session.cache(), plan, step, inputs.collect::<Option<_>>()?);
    match memo.recall_with_inputs(survey).ok()? {
        (Outcome::Made(digest, _), seen) => Some((digest, seen)),
        (Outcome::NeedsRdc(_), _) => None,
    }
}

fn fits(seen: &Seen, assumptions: &Assumptions) -> bool {
    let finders = |names: &[String]| -> Vec<Finder<'static>> {
        names.iter().map(|name| Finder::new(name).into_owned()).collect()
    };
    let (unseen, unchanged) = (finders(&assumptions.unseen), finders(&assumptions.unchanged));
    let is_setting = |before: &[u8]| {
        let before = before.trim_ascii_end();
        before.ends_with(b"define") || before.ends_with(b"undef")
    };
    seen.files_read().all(|path| {
        std::fs::read(path).is_ok_and(|bytes| {
            unseen.iter().all(|name| mentions(&bytes, name).next().is_none())
                && !unchanged.iter().any(|name| mentions(&bytes, name).any(is_setting))
        })
    })
}

/// The text before each place where the name stands as a whole word.
fn mentions<'a>(bytes: &'a [u8], name: &'a Finder<'_>) -> impl Iterator<Item = &'a [u8]> {
    let continues =
        |byte: Option<&u8>| byte.is_some_and(|c| c.is_ascii_alphanumeric() || *c == b'_');
    let is_whole = move |at: &usize| {
        !continues(bytes[..*at].last()) && !continues(bytes.get(at + name.needle().len()))
    };
    name.find_iter(bytes).filter(is_whole).map(|at| &bytes[..at])
}
