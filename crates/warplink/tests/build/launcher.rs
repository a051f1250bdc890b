//! Sharing compilation between machines, through a real sccache and a Redis of the test's own.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use warplink_testkit::need;

use crate::common::LIBRARY;
use crate::support::{Sandbox, run};

struct Server(Child);

impl Server {
    /// Starts a server on a free port of this machine, and waits until it listens.
    fn start(command: impl FnOnce(&str) -> Command) -> (Server, String) {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut command = command(&port.to_string());
        let server = Server(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        let is_up = (0..1500).any(|_| {
            std::thread::sleep(Duration::from_millis(20));
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        assert!(is_up, "{command:?} does not listen");
        (server, port.to_string())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn a_second_machine_compiles_nothing() {
    need!(Cuda13);
    let tools = need!(Sccache).join("bin");
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", format!("#include <value.h>\n{LIBRARY}"));
    sandbox.write("b.cpp", "#include <value.h>\nextern \"C\" int other() { return VALUE; }");
    let (_redis, redis_port) = Server::start(|port| {
        let mut redis = sandbox.enter(Command::new(tools.join("redis-server")));
        redis.args(["--bind", "127.0.0.1", "--save", "", "--port", port]);
        redis
    });
    let sccache = |port: &str| {
        let mut sccache = sandbox.enter(Command::new(tools.join("sccache")));
        sccache.env("SCCACHE_SERVER_PORT", port).env("SCCACHE_CONF", sandbox.path("none.toml"));
        sccache.env("SCCACHE_REDIS_ENDPOINT", format!("redis://127.0.0.1:{redis_port}"));
        sccache
    };
    // Each machine has a server and a cache of its own. Gives its hits and misses.
    let machine = |name: &str, value: i32| {
        sandbox.write("inc/value.h", format!("#define VALUE {value}\n"));
        let (_server, port) = Server::start(|port| {
            let mut server = sccache(port);
            server.env("SCCACHE_START_SERVER", "1").env("SCCACHE_NO_DAEMON", "1");
            server
        });
        let mut build = sandbox.builder("k.cu b.cpp -I inc --arch 90 -o k.so --launcher");
        build.arg(tools.join("sccache")).env("SCCACHE_SERVER_PORT", &port);
        run(build.env("WARPLINK_CACHE_DIR", sandbox.path(name))).ok();
        assert_eq!([sandbox.call("k.so", "value"), sandbox.call("k.so", "other")], [value; 2]);
        let stats =
            &run(sccache(&port).args(["--show-stats", "--stats-format=json"])).ok().records()[0];
        assert!(stats["cache_location"].as_str().unwrap().starts_with("redis"), "{stats}");
        let total = |kind: &str| -> u64 {
            let counts = stats["stats"][kind]["counts"].as_object().unwrap().values();
            counts.map(|count| count.as_u64().unwrap()).sum()
        };
        (total("cache_hits"), total("cache_misses"))
    };
    let (hits, misses) = machine("first", 1);
    assert!(hits == 0 && misses >= 2, "{hits} hits, {misses} misses");
    assert_eq!(machine("second", 1), (misses, 0));
    assert!(machine("second", 2).1 >= 2);
}
