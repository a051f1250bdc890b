//! Which archive members the host link will take, since their kernels must then be in the device link.

use std::path::Path;

use foldhash::{HashMap, HashSet};
use warplink_formats::host::{Form, Host, HostSymbols, System, WRAPPER_PREFIX};

use crate::input::{Bytes, Native, Objects, Origin};
use crate::model::Options;

/// What every C++ program is linked with, on Linux.
const SYSTEM_LIBRARIES: [&str; 4] = ["libc.so.6", "libm.so.6", "libstdc++.so.6", "libgcc_s.so.1"];

#[derive(Default)]
pub struct HostLink<'a> {
    /// Archive members with device code. With none, host code decides nothing.
    members: Vec<usize>,
    /// The first object that defines each name; loose objects come before members.
    definers: HashMap<&'a [u8], usize>,
    undefined: HashSet<&'a [u8]>,
    has_main: bool,
    has_unread_code: bool,
    has_taken_initializers: bool,
}

/// Whether host code can reach any of the object's device code other than through device symbols.
pub fn may_be_launched(native: &Native<'_>) -> bool {
    let Some(host) = &native.host else { return false };
    let undefined = host.symbols().undefined;
    let calls = |function: &str| undefined.contains(&function.as_bytes());
    let names_variables =
        host.device_references().is_none_or(|[_, variables]| !variables.is_empty());
    calls("__cudaRegisterFunction")
        || calls("__cudaRegisterManagedVar")
        || (calls("__cudaRegisterVar") && names_variables)
}

fn symbols<'a>(objects: &Objects<'a>, object: usize) -> HostSymbols<'a> {
    objects.host(object).map(Host::symbols).unwrap_or_default()
}

impl<'a> HostLink<'a> {
    pub fn new(objects: &Objects<'a>) -> Self {
        let is_member = |object: &usize| {
            let source = objects.all[*object].source;
            let has_code = source.native().is_some_and(|native| !native.images.is_empty());
            has_code && source.lazy && source.origin == Origin::User && objects.want.is_some()
        };
        let members = (0..objects.all.len()).filter(is_member).collect();
        let mut link = HostLink { members, ..HostLink::default() };
        if link.members.is_empty() {
            return link;
        }
        for object in 0..objects.all.len() {
            let source = objects.all[object].source;
            let (Some(native), Origin::User) = (source.native(), source.origin) else {
                continue;
            };
            let defined = if source.indexed.is_empty() {
                symbols(objects, object).defined
            } else {
                source.indexed.clone()
            };
            // The host link prefers an archive to a shared library after it, and maybe one before it.
            let is_shared = native.host.as_ref().is_some_and(|host| host.form != Form::Object);
            for name in defined {
                let known = link.definers.entry(name).or_insert(object);
                if !is_shared && objects.host(*known).is_some_and(|host| host.form != Form::Object)
                {
                    *known = object;
                }
            }
        }
        link
    }

    /// What an included object brings in.
    pub fn needs(&mut self, objects: &Objects<'a>, object: usize) -> Vec<usize> {
        if self.members.is_empty() {
            return Vec::new();
        }
        let Some(native) = objects.native(object) else { return Vec::new() };
        if objects.is_opaque(object) {
            return self.members.clone();
        }
        let own = symbols(objects, object);
        // GCC's objects for link-time optimization keep their symbols to themselves.
        self.has_unread_code |= (native.host.is_none() && !native.has_device_code())
            || own.defined.contains(&&b"__gnu_lto_slim"[..]);
        let host = native.host.as_ref().filter(|host| host.form == Form::Object);
        self.has_main |= host.is_some_and(|host| host.system == System::Linux)
            && own.defined.contains(&&b"main"[..]);
        let is_same_file = |other: &usize| {
            objects.native(*other).is_some_and(|other| std::ptr::eq(other.bytes, native.bytes))
        };
        let mut needed: Vec<usize> = (0..object).rev().take_while(is_same_file).collect();
        needed.extend((object + 1..objects.all.len()).take_while(is_same_file));
        for name in own.undefined {
            match self.definers.get(name) {
                Some(definer) => needed.push(*definer),
                None => self.undefined.extend(host.map(|_| name)),
            }
        }
        needed
    }

    /// Once nothing more is needed for certain: the members to take because host code that the link
    /// is not given may use them.
    pub fn in_case(
        &mut self,
        objects: &Objects<'a>,
        options: &Options,
        included: &HashSet<usize>,
    ) -> Option<Vec<usize>> {
        let is_left = |object: &usize| !included.contains(object);
        let left = self.members.iter().copied().filter(is_left);
        // Nothing says what an opaque member defines.
        let opaque: Vec<usize> = left.clone().filter(|member| objects.is_opaque(*member)).collect();
        if !opaque.is_empty() {
            return Some(opaque);
        }
        let launched: Vec<usize> =
            left.filter(|member| objects.native(*member).is_some_and(may_be_launched)).collect();
        if launched.is_empty() || !options.is_host_step {
            return None;
        }
        if options.nvlink.keep_members || !self.sees_whole_program() {
            return Some(launched);
        }
        // A member that registers itself at start-up is there to be linked with `--whole-archive`.
        let files: HashSet<usize> =
            launched.iter().map(|member| objects.all[*member].source.position).collect();
        let is_beside = |object: &usize| files.contains(&objects.all[*object].source.position);
        let beside = (0..objects.all.len()).filter(is_beside).filter(is_left);
        let starters = beside.filter(|object| symbols(objects, *object).has_initializers);
        (!std::mem::replace(&mut self.has_taken_initializers, true)).then(|| starters.collect())
    }

    /// Whether the included objects are a program that calls nothing but the system and CUDA.
    fn sees_whole_program(&self) -> bool {
        if !self.has_main || self.has_unread_code {
            return false;
        }
        let is_known = |name: &&[u8]| {
            let is_driver = matches!(name, [b'c', b'u', b'A'..=b'Z', ..]);
            let prefixes = [&b"__"[..], b"_GLOBAL_", b"cuda", b"atexit"];
            (is_driver || prefixes.iter().any(|prefix| name.starts_with(prefix)))
                && !name.starts_with(WRAPPER_PREFIX)
        };
        let mut unknown: HashSet<&[u8]> =
            self.undefined.iter().copied().filter(|name| !is_known(name)).collect();
        let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
        for library in SYSTEM_LIBRARIES {
            let mut folders = [&multiarch, "/usr/lib64", "/usr/lib"].into_iter();
            let bytes =
                folders.find_map(|folder| Bytes::open(&Path::new(folder).join(library)).ok());
            let Some(host) = bytes.as_ref().and_then(|bytes| Host::parse(bytes).ok()) else {
                continue;
            };
            let defined: HashSet<&[u8]> = host.symbols().defined.into_iter().collect();
            unknown.retain(|name| !defined.contains(name));
        }
        unknown.is_empty()
    }
}
