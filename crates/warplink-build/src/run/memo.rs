//! What the cache remembers of a step, and why it has nothing when it has not.
//!
//! The key covers all that is known before the step runs. Under it are the last few runs, each with
//! the files that it read and looked for.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use warplink_cache::{Cache, Digest, Key, Lock};
use warplink_diagnostic::Diagnostics;
use warplink_toolchain::{env, fingerprint, on_path};

use super::inputs::{LINKER_PROGRAMS, Seen};
use crate::{Action, Content, Plan, Step};

/// How many states of its files a step is remembered for.
const RUNS_KEPT: usize = 8;
/// The memory that a CUDA source is expected to take when it has never been compiled.
const FIRST_PEAK: u64 = 1 << 30;

#[derive(Clone, Serialize, Deserialize)]
pub enum Outcome {
    /// The output's hash, and the warnings.
    Made(Digest, Diagnostics),
    NeedsRdc(Diagnostics),
}

#[derive(Serialize, Deserialize)]
struct Run {
    inputs: Seen,
    outcome: Outcome,
}

#[derive(Serialize, Deserialize)]
struct Recipe {
    source: Option<Digest>,
    words: Vec<String>,
    /// Each tool's path and fingerprint.
    tools: Vec<(String, String)>,
    environment: Vec<String>,
    inputs: Vec<Digest>,
    generated: Vec<Digest>,
}

pub struct Memo<'a> {
    cache: Option<&'a Cache>,
    plan: &'a Plan,
    step: &'a Step,
    recipe: Recipe,
    key: Key,
}

fn key(kind: &str, value: &impl Serialize) -> Key {
    Key::builder(kind).part(env!("CARGO_PKG_VERSION")).value(value).finish()
}

impl Recipe {
    fn of(plan: &Plan, step: &Step, inputs: Vec<Digest>) -> Recipe {
        // The scratch folder has another name in each build.
        let name = plan.work.rsplit(['/', '\\']).next().unwrap_or_default();
        let neutral = |text: &str| text.replace(&plan.work, "").replace(name, "");
        let mut words: Vec<String> = match &step.action {
            Action::Compile(command) | Action::Link { command, .. } => [&command.program]
                .into_iter()
                .chain(&command.arguments)
                .map(|word| neutral(word))
                .collect(),
            action => vec![neutral(&serde_json::json!(action).to_string())],
        };
        if !matches!(step.action, Action::Compile(_)) {
            words.push(serde_json::json!(plan.targets).to_string());
        }
        words.extend(
            step.link_time_optimization
                .iter()
                .flat_map(|link| ["-dlto".into()].into_iter().chain(link.options.clone())),
        );
        let mut generated = Vec::new();
        for file in &step.files {
            match &file.content {
                Content::Text(text) if file.path.ends_with(".rsp") => {
                    words.extend(text.lines().map(neutral))
                }
                Content::Text(text) | Content::Link(text) => generated.push(Digest::of(text)),
            }
        }
        let inherited = env::READ_BY_COMPILERS.split_whitespace().filter_map(|name| {
            Some(format!("{name}={}", env::Variable(name).get()?.to_string_lossy()))
        });
        let own = step.command().into_iter().flat_map(|command| &command.environment);
        let own =
            own.filter(|(name, _)| name != "PATH").map(|(name, value)| format!("{name}={value}"));
        // A compiler takes these from `PATH`, which is not in the key since it changes so often.
        let helpers: &[&str] = match step.action {
            Action::Link { .. } => &LINKER_PROGRAMS,
            _ if step.search_query.is_some() => &["as"],
            _ => &[],
        };
        let from_path =
            helpers.iter().filter_map(|name| Some(on_path(name)?.to_string_lossy().into_owned()));
        Recipe {
            source: step.source_digest,
            words,
            tools: step
                .tools
                .iter()
                .cloned()
                .chain(from_path)
                .map(|tool| (tool.clone(), fingerprint(tool.as_ref())))
                .collect(),
            environment: inherited.chain(own).collect(),
            inputs,
            generated,
        }
    }
}

/// "added `a`; removed `b`"
fn changes(old: &[String], new: &[String], is_shown: impl Fn(&str) -> bool) -> Option<String> {
    let only = |verb: &str, these: &[String], those: &[String]| {
        let words = these.iter().filter(|word| !those.contains(word) && is_shown(word));
        let words: Vec<&str> = words.map(String::as_str).take(4).collect();
        (!words.is_empty()).then(|| format!("{verb} `{}`", words.join(" ")))
    };
    let parts: Vec<String> =
        [only("added", new, old), only("removed", old, new)].into_iter().flatten().collect();
    (!parts.is_empty()).then(|| parts.join("; "))
}

impl<'a> Memo<'a> {
    pub fn new(
        cache: Option<&'a Cache>,
        plan: &'a Plan,
        step: &'a Step,
        inputs: Vec<Digest>,
    ) -> Self {
        let recipe = Recipe::of(plan, step, inputs);
        Memo { cache, plan, step, key: key("build-runs", &recipe), recipe }
    }

    fn get<T: DeserializeOwned>(&self, key: &Key) -> Option<T> {
        self.cache?.get(key)
    }

    fn put(&self, key: &Key, value: &impl Serialize) {
        if let Some(cache) = self.cache {
            cache.put(key, value);
        }
    }

    /// The bytes of memory to set aside for the step: what it took last time, and an eighth more.
    pub fn expected_peak(&self) -> u64 {
        let is_cuda = self.step.source.as_ref().is_none_or(|name| name.ends_with(".cu"));
        let last = self.get::<u64>(&self.last_key("build-peak")).map(|peak| peak + peak / 8);
        last.unwrap_or(if is_cuda { FIRST_PEAK } else { FIRST_PEAK / 2 })
    }

    pub fn remember_peak(&self, peak: u64) {
        if matches!(self.step.action, Action::Compile(_)) && peak > 0 {
            self.put(&self.last_key("build-peak"), &peak);
        }
    }

    /// Where a fact about the last run of a step like this one is kept, whatever has changed since.
    fn last_key(&self, fact: &str) -> Key {
        let sources: Vec<_> = match &self.step.source {
            Some(source) => vec![source],
            None => self.plan.steps.iter().filter_map(|step| step.source.as_ref()).collect(),
        };
        let verb = self.step.name.split(' ').next();
        let side = self.step.name.rsplit_once(" for ").map(|split| split.1);
        key(fact, &(verb, side, self.step.extension(), sources))
    }

    pub fn lock(&self, keep_waiting: impl Fn() -> bool) -> Option<Lock> {
        self.cache?.lock(&self.key, keep_waiting)
    }

    /// The outcome of a run whose files are as they are now, or why there is none.
    pub fn recall(&self) -> Result<Outcome, String> {
        let mut runs: Vec<Run> = self.get(&self.key).unwrap_or_default();
        let mut first_change = None;
        for index in 0..runs.len() {
            match runs[index].inputs.verify() {
                Err(change) => first_change = first_change.or(Some(change)),
                Ok(has_new_stamps) => {
                    if has_new_stamps || index > 0 {
                        runs[..=index].rotate_right(1);
                        self.put(&self.key, &runs);
                    }
                    return Ok(runs.swap_remove(0).outcome);
                }
            }
        }
        Err(first_change.unwrap_or_else(|| self.difference()))
    }

    pub fn remember(&self, inputs: Seen, outcome: Outcome) {
        let mut runs: Vec<Run> = self.get(&self.key).unwrap_or_default();
        runs.insert(0, Run { inputs, outcome });
        runs.truncate(RUNS_KEPT);
        self.put(&self.key, &runs);
        self.put(&self.last_key("build-last-recipe"), &self.recipe);
    }

    fn difference(&self) -> String {
        let new = &self.recipe;
        let Some(old) = self.get::<Recipe>(&self.last_key("build-last-recipe")) else {
            return if self.cache.is_some() {
                "it has not been built before"
            } else {
                "the cache is off"
            }
            .into();
        };
        let tool = new.tools.iter().find(|tool| !old.tools.contains(tool));
        // The names of generated files follow from the other causes.
        let is_flag =
            |word: &str| word.trim_start_matches('"').starts_with('-') || !word.contains('.');
        let mut inputs = self.step.needs.iter().zip(&new.inputs);
        let input = inputs.find(|(_, digest)| !old.inputs.contains(digest));
        let causes = [
            (old.source != new.source).then(|| "the source changed".to_owned()),
            tool.map(|(path, _)| format!("`{path}` is new or was replaced")),
            changes(&old.words, &new.words, is_flag)
                .map(|changes| format!("the flags changed: {changes}")),
            changes(&old.environment, &new.environment, |_| true)
                .map(|changes| format!("the environment changed: {changes}")),
            input.map(|(need, _)| {
                format!("the result of \"{}\" changed", self.plan.steps[*need].name)
            }),
        ];
        let causes: Vec<String> = causes.into_iter().flatten().collect();
        if !causes.is_empty() {
            causes.join(", and ")
        } else if old.generated != new.generated {
            "its macros or its first headers changed".into()
        } else if old.words != new.words {
            "its inputs, or the order of its flags, changed".into()
        } else {
            "its result is gone from the cache".into()
        }
    }
}
