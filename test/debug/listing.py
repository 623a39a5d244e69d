"""corun --list, on processes of each kind."""

import json
import os
import platform
import subprocess
import time
import unittest
from pathlib import Path

BUILD = Path(os.environ["BUILD"])
CORUN = BUILD / "bin/corun"
STATIC, SHARED, LINKED = (BUILD / f"test/debug/listed-{name}"
                          for name in ("static", "shared", "linked"))
needs_coroutines = unittest.skipUnless(platform.machine() == "x86_64", "threads need x86-64")


def corun(*arguments):
    return subprocess.run([CORUN, *map(str, arguments)], capture_output=True, text=True, timeout=60)


def named(rows):
    return {row["name"]: row for row in rows}


class Listing(unittest.TestCase):
    def start(self, *command):
        """Returns the id that the program has printed, and what it printed before."""
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                   errors="replace")
        self.addCleanup(process.communicate)
        dump = ""
        for line in process.stdout or ():
            if line.startswith("ready"):
                return int(line.split()[1]), dump
            dump += line
        self.fail("the program has ended")

    def census(self, pid, settled=lambda census: True):
        for _ in range(100):
            result = corun("--list", pid, "--json")
            if "may not" in result.stderr:
                self.skipTest("this system forbids tracing")
            self.assertEqual((result.returncode, result.stderr), (0, ""))
            census = json.loads(result.stdout)
            if settled(census):
                return census
            time.sleep(0.1)
        self.fail(result.stdout[:5000])

    def expect_everyone(self, mode, *command):
        began = time.monotonic()
        pid, dump = self.start(*command)
        census = self.census(pid, lambda census: "holder" in named(census["tasks"]) and
                             any(row["fd"] == 0 for row in census["threads"]) and
                             all(row["state"] == "blocked" for row in census["threads"]))
        threads, tasks = named(census["threads"]), named(census["tasks"])
        self.assertEqual((census["mode"], len(threads), len(tasks)), (mode, 4, 4))
        napper = tasks["napper"]
        self.assertEqual((napper["state"], napper["waits_for"], napper["thread"]),
                         ("blocked", "sleep", pid))
        self.assertTrue(0 < napper["waited"] < time.monotonic() - began, napper)
        self.assertIn(f'coroutine {napper["id"]} "napper"', dump)
        self.assertIn('é"\\\n\033[2J\x9b\ufffd', tasks)
        self.assertEqual(tasks["holder"]["thread"], threads["stuck"]["id"])
        stuck, = (row for row in census["loops"] if row["thread"] == threads["stuck"]["id"])
        self.assertEqual(stuck["runnable"], 1)
        self.assertGreaterEqual(stuck["queue_delay"], 0.1)
        return threads, dump

    def test_libcorun_alone(self):
        for command in ([STATIC], [SHARED], [SHARED, "fork"]):
            self.expect_everyone("kernel", *command)

    @needs_coroutines
    def test_threads_that_are_coroutines(self):
        for command in ([LINKED], [LINKED, "fork"], [CORUN, STATIC], [CORUN, "-j2", SHARED]):
            threads, dump = self.expect_everyone("coroutines", *command)
            reader, nice = threads["reader"], threads["nice"]
            self.assertEqual((reader["waits_for"], reader["fd"], reader["why"]), ("read", 3, None))
            self.assertIsNotNone(reader["loop"])
            self.assertIn(f'thread {reader["id"]} "reader": blocked on read (fd 3)', dump)
            self.assertEqual(nice["why"], "rights or priority")
            self.assertEqual(os.getpriority(os.PRIO_PROCESS, nice["kernel_thread"]), 19)

    @needs_coroutines
    def test_a_thread_that_computes(self):
        def is_alone(census):
            hog = named(census["threads"]).get("hog")
            return hog and hog["why"] == "computes" and hog["cpu"] > 0.05
        self.census(self.start(LINKED, "hog")[0], is_alone)

    @needs_coroutines
    def test_ten_thousand_threads(self):
        census = self.census(self.start(LINKED, "10000")[0])
        self.assertEqual(len({row["id"] for row in census["threads"]}), 10004)

    @needs_coroutines
    def test_a_dormant_process(self):
        pid, _ = self.start(CORUN, "sh", "-c", "echo ready $$; read line")
        self.assertEqual(self.census(pid)["mode"], "dormant")
        self.assertIn("dormant", corun("--list", pid).stdout)

    def test_a_name_cannot_steer_the_terminal(self):
        pid, _ = self.start(STATIC)
        self.census(pid)
        self.assertIn(r'é"\\\x0a\x1b[2J\xc2\x9b\xff blocked', corun("--list", pid).stdout)

    def test_garbage_in_the_table(self):
        self.assertIn("napper", named(self.census(self.start(STATIC, "garbage")[0])["tasks"]))

    def test_mistakes_get_a_message(self):
        other, _ = self.start("sh", "-c", "echo ready $$; read line")
        for arguments, message in ((["--list", other], "does not use corun|may not"),
                                   (["--list", 2**30], "no process"),
                                   (["--list", "1x"], "needs a process id"),
                                   (["--list", 1, "true"], "runs no program"),
                                   (["--json", "true"], "needs --list")):
            result = corun(*arguments)
            self.assertEqual((result.returncode, result.stdout), (125, ""))
            self.assertRegex(result.stderr, message)

    @unittest.skipUnless(os.geteuid() == 0, "changing user needs root")
    def test_another_user_is_refused(self):
        with open(CORUN) as command:
            result = subprocess.run([f"/proc/self/fd/{command.fileno()}", "--list",
                                     str(self.start(STATIC)[0])], pass_fds=[command.fileno()],
                                    user=65534, capture_output=True, text=True)
        self.assertEqual((result.returncode, result.stdout), (125, ""))
        self.assertIn("may not trace", result.stderr)


if __name__ == "__main__":
    unittest.main()
