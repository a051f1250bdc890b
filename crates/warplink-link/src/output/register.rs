//! Which objects the host program registers with the result of its device link.

use std::collections::HashMap;

use warplink_diagnostic::{Diagnostic, codes, error, printable};
use warplink_formats::emit::{self, Registration};
use warplink_formats::host::{Machine, System};

use crate::input::Origin;
use crate::model::title;
use crate::resolve::{Plan, may_be_launched};

pub struct Modules {
    host: (System, Machine),
    registration: Registration,
}

pub fn modules(plan: &Plan<'_>, has_runtime: bool) -> Result<Modules, Diagnostic> {
    let (mut registration, mut owners, mut host) = (Registration::default(), HashMap::new(), None);
    let natives = plan
        .sources
        .iter()
        .enumerate()
        .filter_map(|(object, source)| Some((object, source.native()?)));
    let is_linked = |object: usize| match plan.sources[object].origin {
        Origin::DeviceRuntime => has_runtime,
        _ => plan.included.contains(&object),
    };
    let (linked, left): (Vec<_>, Vec<_>) =
        natives.filter(|(_, native)| !native.ids.is_empty()).partition(|pair| is_linked(pair.0));
    for (object, native) in linked {
        let own = native.host.as_ref().map(|host| (host.system, host.machine));
        let (first, expected) = *host.get_or_insert((object, own));
        if own != expected {
            return Err(error!(WRONG_TARGET, "the objects are for different host systems")
                .at(plan.place(first))
                .at(plan.place(object)));
        }
        for id in &native.ids {
            if let Some(first) = owners.insert(id, object) {
                let headline = format!("two objects that differ have the module identifier `{id}`");
                return Err(Diagnostic::error(codes::DUPLICATE_SYMBOL, headline)
                    .at(plan.place(first))
                    .at(plan.place(object))
                    .help("they come from one source file; link only one of them"));
            }
            registration.linked.push(id.clone());
        }
    }
    // The host link takes libcudadevrt's member only when this one names it.
    for (object, native) in
        left.into_iter().filter(|pair| plan.sources[pair.0].origin == Origin::User)
    {
        let message = may_be_launched(native).then(|| {
            let place = plan.place(object);
            let file = std::path::Path::new(&place.file).file_name().unwrap_or_default();
            let name = title(&warplink_diagnostic::Place::file(file).member(place.member.unwrap_or_default()));
            format!(
                "warplink: the kernels of {} are not in this program; device-link it with WARPLINK_FLAGS=--keep-members\n",
                printable(&name)
            )
        });
        let new = native.ids.iter().filter(|id| owners.insert(id, object).is_none());
        registration.left_out.extend(new.map(|id| (id.clone(), message.clone())));
    }
    let own = if plan.options.host.is_none() { host.and_then(|first| first.1) } else { None };
    Ok(Modules { host: own.unwrap_or_else(|| super::host(plan.options)), registration })
}

impl Modules {
    pub fn object(&self, fatbin: &[u8]) -> Result<Vec<u8>, Diagnostic> {
        emit::registration(self.host.0, self.host.1, fatbin, &self.registration)
            .map_err(super::unwritable)
    }

    pub fn source(&self) -> String {
        self.registration.source(self.host.0)
    }
}
