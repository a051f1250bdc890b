//! What the cache remembers of a step, and why it has nothing when it has not.
//!
//! The key covers all that is known before the step runs. Under it are the last few runs, each with
//! the files that it read and looked for.

use std::path::PathBuf;

use itertools::{Itertools, chain};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use warplink_cache::{Cache, Digest, Key, Lock};
use warplink_diagnostic::Diagnostics;
use warplink_toolchain::{env, fingerprint, on_path};

use super::inputs::{LINKER_PROGRAMS, Seen, Survey, current_folder};
use crate::extension::Roots;
use crate::plan::is_shared;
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

/// The hash of a large file, which is read again only when the file is replaced.
fn content(cache: Option<&Cache>, path: &str) -> Option<Digest> {
    let key = key("build-content", &fingerprint(path.as_ref()));
    let read = || std::fs::File::open(path).and_then(Digest::of_reader);
    warplink_session::Memo::new(cache).get_or(&key, read).ok()
}

/// The linker may record a path that is forwarded to it, and that of a shared library.
fn make_portable(step: &Step, words: &mut [String]) {
    for index in 0..words.len() {
        if !is_shared(&words[index]) && (index == 0 || words[index - 1] != "-Xlinker") {
            words[index] = step.roots.portable_word(&words[index]);
        }
    }
    Roots::sort_prefix_maps(words);
}

impl Recipe {
    fn of(cache: Option<&Cache>, plan: &Plan, step: &Step, inputs: Vec<Digest>) -> Recipe {
        // The scratch folder has another name in each build.
        let name = plan.work.rsplit(['/', '\\']).next().unwrap_or_default();
        let neutral = |text: &str| text.replace(&plan.work, "").replace(name, "");
        let mut words: Vec<String> = match &step.action {
            Action::Compile(command) | Action::Link { command, .. } => {
                chain([&command.program], &command.arguments).map(|word| neutral(word)).collect()
            }
            action => vec![neutral(&serde_json::json!(action).to_string())],
        };
        if let Some(layout) = &plan.extension {
            make_portable(step, &mut words);
            words.push(layout.context.clone());
        }
        if !matches!(step.action, Action::Compile(_)) {
            words.push(serde_json::json!(plan.targets).to_string());
        }
        if let Some(link) = &step.link_time_optimization {
            words.extend(chain(["-dlto".into()], link.options.clone()));
        }
        let mut generated = Vec::new();
        for file in &step.files {
            match &file.content {
                Content::Text(text) if file.path.ends_with(".rsp") => {
                    words.extend(text.lines().map(neutral))
                }
                // An overlay says only where the roots and the step's inputs are.
                Content::Text(_) if file.path.ends_with(".overlay") => {}
                Content::Text(text) => generated.push(Digest::of(text)),
                Content::Link(path) => generated.push(Digest::of(step.roots.portable_word(path))),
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
        let environment: Vec<String> = inherited.chain(own).collect();
        // A root that is still named by its path cannot move.
        let texts = words.iter().chain(&environment);
        let fixed: Vec<String> =
            texts.flat_map(|text| step.roots.named_in(text)).cloned().collect();
        words.extend(fixed);
        let identify = |tool: String| match step.roots.portable(&tool) {
            Some(portable) => (portable, format!("{:?}", content(cache, &tool))),
            None => (tool.clone(), fingerprint(tool.as_ref())),
        };
        Recipe {
            source: step.source_digest,
            words,
            tools: step.tools.iter().cloned().chain(from_path).map(identify).collect(),
            environment,
            inputs,
            generated,
        }
    }
}

/// The key of all that is known of a whole plan before any step runs.
pub fn plan_key(cache: &Cache, plan: &Plan) -> Key {
    let describe =
        |step| (Recipe::of(Some(cache), plan, step, Vec::new()), &step.needs, &step.roots);
    let steps: Vec<_> = plan.steps.iter().map(describe).collect();
    key("build-survey", &(steps, current_folder().map(PathBuf::into_os_string)))
}

/// "added `a`; removed `b`"
fn changes(old: &[String], new: &[String], is_shown: impl Fn(&str) -> bool) -> Option<String> {
    let only = |verb: &str, these: &[String], those: &[String]| {
        let words = these.iter().filter(|word| !those.contains(word) && is_shown(word));
        let words = words.take(4).join(" ");
        (!words.is_empty()).then(|| format!("{verb} `{words}`"))
    };
    let text = chain(only("added", new, old), only("removed", old, new)).join("; ");
    (!text.is_empty()).then_some(text)
}

impl<'a> Memo<'a> {
    pub fn new(
        cache: Option<&'a Cache>,
        plan: &'a Plan,
        step: &'a Step,
        inputs: Vec<Digest>,
    ) -> Self {
        let recipe = Recipe::of(cache, plan, step, inputs);
        Memo { cache, plan, step, key: key("build-runs-2", &recipe), recipe }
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
        // The layers of a precompiled header differ only in their names, as do the steps with no source.
        let name = &self.step.name;
        let is_named = self.step.extension() == "pch" || self.step.source.is_none();
        let verb = if is_named { Some(&**name) } else { name.split(' ').next() };
        let side = self.step.name.rsplit_once(" for ").map(|split| split.1);
        key(fact, &(verb, side, self.step.extension(), sources))
    }

    pub fn lock(&self, keep_waiting: impl Fn() -> bool) -> Option<Lock> {
        self.cache?.lock(&self.key, keep_waiting)
    }

    /// The outcome of a run whose files are as they are now, or why there is none.
    pub fn recall(&self) -> Result<Outcome, String> {
        self.recall_with_inputs(&mut Survey::default()).map(|(outcome, _)| outcome)
    }

    pub fn recall_with_inputs(&self, survey: &mut Survey) -> Result<(Outcome, Seen), String> {
        let mut runs: Vec<Run> = self.get(&self.key).unwrap_or_default();
        let mut first_change = None;
        for index in 0..runs.len() {
            if !runs[index].inputs.has_roots(&self.step.roots) {
                continue;
            }
            match runs[index].inputs.verify(survey) {
                Err(change) => first_change = first_change.or(Some(change)),
                Ok(has_new_stamps) => {
                    runs[..=index].rotate_right(1);
                    if has_new_stamps || index > 0 {
                        self.put(&self.key, &runs);
                    }
                    let run = runs.swap_remove(0);
                    return Ok((run.outcome, run.inputs));
                }
            }
        }
        let elsewhere = runs.iter().filter(|run| !run.inputs.has_roots(&self.step.roots));
        for run in elsewhere {
            let Some(mut inputs) = run.inputs.moved_to(&self.step.roots) else { continue };
            match inputs.verify(survey) {
                Err(change) => first_change = first_change.or(Some(change)),
                Ok(_) => {
                    let outcome = self.moved_outcome(run);
                    self.remember(inputs.clone(), outcome.clone());
                    return Ok((outcome, inputs));
                }
            }
        }
        Err(first_change.unwrap_or_else(|| self.difference()))
    }

    /// The outcome of a run whose roots were elsewhere, with today's paths in its messages.
    fn moved_outcome(&self, run: &Run) -> Outcome {
        let mut outcome = run.outcome.clone();
        let (Outcome::Made(_, messages) | Outcome::NeedsRdc(messages)) = &mut outcome;
        let rename = |text: &str| run.inputs.moved_text(text, &self.step.roots);
        *messages = super::log::with_texts(std::mem::take(messages), rename);
        outcome
    }

    pub fn remember(&self, mut inputs: Seen, outcome: Outcome) {
        inputs.set_roots(&self.step.roots, |path| content(self.cache, path));
        let mut runs: Vec<Run> = self.get(&self.key).unwrap_or_default();
        runs.insert(0, Run { inputs, outcome });
        runs.truncate(RUNS_KEPT);
        self.put(&self.key, &runs);
        self.put(&self.last_key("build-last-recipe"), &self.recipe);
    }

    fn difference(&self) -> String {
        let new = &self.recipe;
        let Some(old) = self.get::<Recipe>(&self.last_key("build-last-recipe")) else {
            let is_off = self.cache.is_none();
            return if is_off { "the cache is off" } else { "it has not been built before" }.into();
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
