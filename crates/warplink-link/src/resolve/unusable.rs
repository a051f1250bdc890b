//! Definitions that the inputs have, in a form that the link cannot use.

use std::cell::OnceCell;

use foldhash::HashMap;
use warplink_diagnostic::{Diagnostic, Place, codes, error};
use warplink_formats::fatbin::{self, Entry};
use warplink_formats::native::Module;
use warplink_formats::summary::{Summary, Symbol};

use crate::input::{Native, Objects};
use crate::model::{shown, title};

pub struct Unusable<'u, 'a> {
    objects: &'u Objects<'a>,
    definers: OnceCell<HashMap<String, usize>>,
}

impl<'u, 'a> Unusable<'u, 'a> {
    pub fn new(objects: &'u Objects<'a>) -> Self {
        Unusable { objects, definers: OnceCell::new() }
    }

    /// What any one of an object's images defines.
    pub fn definitions(native: &Native<'_>) -> Vec<Symbol> {
        let is_readable =
            |image: &&Entry<'_>| matches!(image.kind, fatbin::Kind::Cubin | fatbin::Kind::Ptx);
        // A finished cubin has lost its device functions, which its PTX may still have.
        let image = native.images.iter().chain(&native.finished).filter(is_readable);
        let image =
            image.max_by_key(|image| (image.kind == fatbin::Kind::Ptx) == native.images.is_empty());
        let module = image.and_then(|image| Module::read(image, None).ok()).unwrap_or_default();
        module.symbols().iter().filter(|symbol| symbol.binding.is_definition()).cloned().collect()
    }

    fn shared_library_with(&self, name: &str) -> Option<usize> {
        let has_it = |object: &usize| {
            self.objects.native(*object).is_some_and(|native| native.is_library_with(name))
        };
        (0..self.objects.all.len()).find(has_it)
    }

    /// Turns the report of an undefined name into one of its real cause, if that is such an input.
    pub fn explain(&self, name: &str, undefined: Diagnostic) -> Diagnostic {
        let Some(want) = self.objects.want else { return undefined };
        let all = (0..self.objects.all.len())
            .filter_map(|object| Some((object, self.objects.native(object)?)));
        let unused =
            all.filter(|(_, native)| native.has_device_code() && native.chosen(want).is_none());
        let definers = self.definers.get_or_init(|| {
            let names = |(object, native)| {
                Self::definitions(native).into_iter().map(move |symbol| (symbol.name, object))
            };
            // The object that a function came from says more than the result of its device link.
            let mut unused: Vec<_> = unused.clone().collect();
            unused.sort_by_key(|(_, native)| !native.container.is_empty());
            unused.into_iter().flat_map(names).collect()
        });
        let place = |object: usize| self.objects.all[object].source.place.clone();
        let Some((object, native)) =
            definers.get(name).and_then(|o| Some((*o, self.objects.native(*o)?)))
        else {
            if let Some(library) = self.shared_library_with(name) {
                return in_shared_library(name, place(library), undefined);
            }
            // Whole-program compilation drops the device functions that its own kernels do not call.
            let is_whole = |(_, native): &(usize, &Native<'_>)| {
                native.images.is_empty()
                    && native.host.as_ref().is_none_or(|host| host.linked_modules().is_empty())
            };
            let suspects: Vec<String> =
                unused.filter(is_whole).take(3).map(|(o, _)| title(&place(o))).collect();
            return if suspects.is_empty() {
                undefined
            } else {
                undefined
                    .help(format!("if it is in {}, compile that with `-dc`", suspects.join(" or ")))
            };
        };
        let (name, input) = (shown(name), title(&place(object)));
        let problem = if native.images.is_empty() {
            let headline =
                format!("{name} is defined only in {input}, which cannot be linked again");
            Diagnostic::error(codes::NOT_RELOCATABLE, headline)
                .help("compile it with `-dc`, and leave its device link to this one")
        } else {
            let arch = want.arch_name();
            error!(WRONG_ARCH, "{name} is defined only in {input}, which has no code for {arch}")
                .help(format!("compile it for {arch} too"))
        };
        let users = undefined.places.into_iter().map(|place| place.label("needs it"));
        let definer = place(object).label(format!("has {}", native.describe_images()));
        undefined.notes.into_iter().fold(problem.at(definer).at_each(users), Diagnostic::note)
    }
}

fn in_shared_library(name: &str, library: Place, mut problem: Diagnostic) -> Diagnostic {
    problem.message =
        format!("{} is defined only in the shared library {}", shown(name), title(&library));
    problem.help = vec![
        "build that code as a static library with `-dc`, or add its objects to this link".into(),
    ];
    problem
        .at(library.label("defines it"))
        .note("device code cannot be linked across shared libraries")
}
