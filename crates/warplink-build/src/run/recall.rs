//! Learning which steps of a plan the cache knows, and the hashes of their outputs, without reading any.

use warplink_cache::Cache;
use warplink_session::Session;

use super::inputs::{Findings, Survey};
use super::memo::{Memo, Outcome, plan_key};
use crate::Plan;

/// One for each step.
pub fn outcomes(session: &Session, plan: &Plan) -> Vec<Option<Outcome>> {
    let Some(cache) = session.cache() else { return vec![None; plan.steps.len()] };
    match cache.get::<(Findings, _)>(&plan_key(cache, plan)) {
        Some((findings, outcomes)) if findings.still_hold(session.job_limit()) => outcomes,
        _ => survey(cache, plan),
    }
}

/// Confirms each step's own record. If all hold, their outcomes are stored with the findings, which
/// are far quicker to confirm.
pub fn survey(cache: &Cache, plan: &Plan) -> Vec<Option<Outcome>> {
    let (mut survey, mut outcomes) = (Survey::default(), Vec::new());
    for step in &plan.steps {
        let digest = |need: &usize| match outcomes[*need] {
            Some(Outcome::Made(digest, _)) => Some(digest),
            _ => None,
        };
        let inputs: Option<Vec<_>> = step.needs.iter().map(digest).collect();
        let memo = inputs.map(|inputs| Memo::new(Some(cache), plan, step, inputs));
        outcomes.push(memo.and_then(|memo| Some(memo.recall_with_inputs(&mut survey).ok()?.0)));
    }
    if outcomes.iter().all(Option::is_some)
        && let Some(findings) = survey.findings()
    {
        cache.put(&plan_key(cache, plan), &(findings, &outcomes));
    }
    outcomes
}
