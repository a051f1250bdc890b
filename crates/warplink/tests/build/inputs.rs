//! Inputs that no flag of Warplink's names: the cache notices each, or says that it cannot.

use std::os::unix::fs::symlink;
use std::process::Command;

use warplink_testkit::need;

use crate::common::{assert_steps, path_with_lld, steps_run};
use crate::support::{Sandbox, run};

const VALUE: &str = "#include <value.h>\nint value(void) { return VALUE; }\n";

fn shell(sandbox: &Sandbox, script: &str) {
    run(sandbox.enter(Command::new("sh")).args(["-ec", script])).ok();
}

/// Builds before and after a change that is to turn the library's value from 1 into 2.
#[track_caller]
fn notices(sandbox: &Sandbox, set_up: &str, change: &str, build: impl Fn() -> Command) {
    for (script, value) in [(set_up, 1), (change, 2)] {
        shell(sandbox, script);
        run(&mut build()).ok();
        assert_eq!(sandbox.call("a.so", "value"), value, "after {script}");
        assert_steps(&steps_run(&mut build()), &[]);
    }
}

#[test]
fn whatever_a_link_reads() {
    need!(Clang);
    let again = "ar rcs lib/libmine.a two/g.o";
    let first = "mkdir first; ar rcs first/libmine.a two/g.o";
    for (set_up, change, flags) in [
        (":", first, "-L first -L lib -l mine"),
        (":", first, "-L first -L lib -l mine --link-flag=-fuse-ld=lld"),
        ("ar rcsT thin.a one/g.o", "cp two/g.o one/g.o", "thin.a"),
        (":", again, "-L lib --link-flag=-Wl,--whole-archive,-lmine,--no-whole-archive"),
        ("echo @inner > outer; echo one/g.o > inner", "echo two/g.o > inner", "--link-flag=@outer"),
        ("echo -Wl,-O1 > flags", first, "-L first -L lib -l mine --link-flag=@flags"),
        ("echo -Lfirst -Llib -lmine > flags", first, "--link-flag=-Wl,@flags"),
        (
            "echo 'SEARCH_DIR(first) SEARCH_DIR(lib) INPUT(-lmine)' > libouter.a",
            first,
            "-L . -l outer",
        ),
        ("echo 'INPUT(g.o)' > lib/libouter.a", "cp two/g.o .", "-L lib -L one -l outer"),
        ("ln -s one now", "ln -sfn two now", "now/g.o"),
        (
            "mkdir first; cp one/g.o first/libmine.a",
            "rm first/*; ar rcs first/libmine.a two/g.o",
            "-L first -l mine",
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("a.c", "int g(void); int value(void) { return g(); }");
        shell(
            &sandbox,
            "mkdir one two lib; for n in one:1 two:2; do echo \"int g(void) { return ${n#*:}; }\" | \
            cc -fPIC -xc -c - -o ${n%:*}/g.o; done; ar rcs lib/libmine.a one/g.o",
        );
        notices(&sandbox, set_up, change, || {
            let mut build = sandbox.builder(&format!("a.c {flags} -o a.so"));
            build.env("PATH", path_with_lld());
            build
        });
    }
}

#[test]
fn whatever_a_compiler_reads() {
    let early = "mkdir -p early; cp two/value.h early";
    let wrapper = "mkdir -p bin; printf '#!/bin/sh\\nfor s; do :; done; sed -i s/.1,/\\\\$2,/ $s; exec /usr/bin/as \"$@\"' > bin/as; chmod +x bin/as";
    for (set_up, change, flags) in [
        (":", early, "--cxx-flag=-idirafter --cxx-flag=early --cxx-flag=-idirafter --cxx-flag=one"),
        (":", early, "--cxx-flag=-Wp,-Iearly,-Ione --cxx-flag=-march=native"),
        (
            "ln -s one a_link_with_a_long_name",
            "ln -sfn two a_link_with_a_long_name",
            "--cxx-flag=-isystema_link_with_a_long_name",
        ),
        (
            "mkdir early; ln -s ../later.h early/value.h",
            "cp two/value.h later.h",
            "-I early -I one",
        ),
        ("echo '*cpp:\n+ -Ione\n' > specs", "sed -i s/one/two/ specs", "--cxx-flag=-specs=specs"),
        (":", wrapper, "-I one"),
        (":", wrapper, "-I one --cxx-flag=-Bbin/"),
    ] {
        let sandbox = Sandbox::new();
        sandbox
            .write("a.c", VALUE)
            .write("one/value.h", "#define VALUE 1\n")
            .write("two/value.h", "#define VALUE 2\n");
        notices(&sandbox, set_up, change, || {
            let mut build = sandbox.builder(&format!("a.c {flags} -o a.so"));
            if flags == "-I one" {
                build.env("PATH", format!("{}:{}", sandbox.path("bin").display(), env!("PATH")));
            }
            build
        });
    }
}

#[test]
fn a_header_that_is_only_tested_for() {
    for (start, flags) in [
        ("#define HAS(name) __has_include(name)\n#if HAS(<new.h>)", ""),
        ("#define HAS_NEW __has_include(\"new.h\")\n#if HAS_NEW", ""),
        ("#if HAS_NEW", "-DHAS_NEW=__has_include(<new.h>)"),
    ] {
        let sandbox = Sandbox::new();
        let rest =
            "#define VALUE 2\n#else\n#define VALUE 1\n#endif\nint value(void) { return VALUE; }";
        sandbox.write("a.c", format!("{start}\n{rest}"));
        notices(&sandbox, "mkdir inc", "touch inc/new.h", || {
            sandbox.builder(&format!("a.c -I inc {flags} -o a.so"))
        });
    }
}

#[test]
fn a_step_whose_inputs_cannot_be_known_says_so() {
    for (text, flags, why) in [
        ("const char *when = __TIME__;", "", "uses `__TIME__`"),
        ("asm(\".incbin \\\"a.c\\\"\");", "", "has the assembler read a file"),
        ("#if __has_include(NAME)\n#endif\n", "-DNAME=<x.h>", "gives `__has_include` a macro"),
        (
            "#define HAS(x) __has_include(x)\n#if HAS(NAME)\n#endif\n",
            "-DNAME=<x.h>",
            "`HAS` a macro",
        ),
        ("const char *when = __TIMESTAMP__;", "", "uses `__TIMESTAMP__`"),
        ("", "--cxx-flag=-MMD", "with `-MMD`"),
        ("", "--cxx-flag=-include --cxx-flag=stale.h", "stale.h.gch"),
        ("#include <far.h>\n", "--cxx-flag=-Wp,-Ifar", "far.h.gch"),
        ("#include \"stale.h\"\n", "", "stale.h.gch"),
        ("", "--link-flag=-Wl,-Map=a.map", "`a.map` changed during the build"),
        ("", "--host-compiler ./old", "the linker does not list"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("a.c", text).write("stale.h", "").write("stale.h.gch", "");
        sandbox.write("far/far.h", "").write("far/far.h.gch", "");
        sandbox.script("old", "case \"$*\" in *--dependency-file*) echo \"ld: unrecognized option '--dependency-file'\"; exit 1;; esac; exec c++ \"$@\"");
        for _ in 0..2 {
            let mut build = sandbox.builder(&format!("a.c {flags} -o a.so --explain"));
            // gcc fixes `__TIME__` by this variable, but not `__TIMESTAMP__`.
            build.env("SOURCE_DATE_EPOCH", "1");
            if text.contains("__TIME__") {
                build.env_remove("SOURCE_DATE_EPOCH");
            }
            run(&mut build).ok().says("it cannot be cached").says(why);
        }
    }
}

#[test]
fn another_spelling_of_a_path_is_a_hit_unless_the_result_records_it() {
    let sandbox = Sandbox::new();
    sandbox.write("src/a.c", VALUE).write("inc/value.h", "#define VALUE 1\n");
    symlink("src", sandbox.path("alias")).unwrap();
    let steps = |folder: &str, line: &str| {
        steps_run(
            sandbox
                .builder(&format!("{line} --link-flag=-Wl,-soname,a.so -o a.so"))
                .current_dir(sandbox.path(folder)),
        )
    };
    assert_steps(&steps("", "src/a.c -I inc -L inc"), &["compile", "link"]);
    assert_steps(&steps("", "alias/a.c -I src/../inc -L ./inc"), &[]);
    assert_steps(&steps("src", "a.c -I ../inc/ -L ../inc"), &[]);
    steps("", "src/a.c -I inc -g");
    assert_steps(&steps("src", "a.c -I ../inc -g"), &["from another folder", "link"]);
    // The debug information has the current folder as the shell spells it.
    let mut by_link = sandbox.builder("a.c -I ../inc -g -o a.so");
    by_link.current_dir(sandbox.path("src")).env("PWD", sandbox.path("alias"));
    assert_steps(&steps_run(&mut by_link), &["from another folder", "link"]);
}
