"""gdb's own backtraces, and the commands of runtime/debug/corun-gdb.py."""

import os
import platform
import re
import resource
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

BUILD = Path(os.environ["BUILD"])
SCRIPT = Path(__file__).resolve().parents[2] / "runtime/debug/corun-gdb.py"
STATIC, SHARED, THREADS = (BUILD / "test/debug" / name
                           for name in ("plain-static", "plain-shared", "threads"))
LOOK = ["corun list", "corun backtrace all"]


def functions(backtrace):
    return re.findall(r"^#\d+ +(?:0x\w+ in )?(\S+)", backtrace, re.M)


def backtraces(output):
    return dict(re.findall(r"^Coroutine \d+ ([^\s/]+)\S*: .*\n((?:.+\n)*)", output, re.M))


class Gdb(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)

    def gdb(self, commands, *arguments):
        options = [word for command in commands for word in ("-ex", command)]
        output = subprocess.run(["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off",
                                 "-x", SCRIPT, *options, *arguments], cwd=self.folder, text=True,
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=60).stdout
        self.assertNotIn("Python Exception", output)
        return output

    def kernel_core(self, *command):
        most = resource.getrlimit(resource.RLIMIT_CORE)[1]
        subprocess.run(command, cwd=self.folder, stderr=subprocess.DEVNULL, timeout=120,
                       preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (most, most)))
        return next(self.folder.glob("core*"), None) or self.skipTest("core files go elsewhere")

    def expect_trace(self, backtrace, inner, last):
        names = functions(backtrace)
        self.assertIn(" ".join(inner), " ".join(names), backtrace)
        self.assertRegex(names[-1], last, backtrace)
        self.assertNotRegex(backtrace, r"\?\? \(\)\n|Backtrace stopped")


class Library(Gdb):
    def expect_everyone(self, output):
        for line in (r"reader +blocked on read \(fd \d+\)", "locker +blocked on mutex",
                     "yielder +suspended", "finished +done", "unstarted +runnable",
                     "resumer +running", r"\(thread\) +blocked on join"):
            self.assertRegex(output, rf"(?m)^  \d+ +{line}$")
        self.assertRegex(output, r"(?m)^\* \d+ +stopper +running$")
        traces = backtraces(output)
        for tag, name in enumerate(("reader", "locker", "yielder"), 1):
            self.expect_trace(traces[name], ["innermost", "between", "outermost"], "coctx_start")
            self.assertRegex(traces[name], rf"innermost \(tag=(tag@entry=)?{tag}\b")
        for name, function in (("stopper", "stop_here"), ("resumer", "resume_stopper"),
                               ("elsewhere", "spin_elsewhere")):
            self.expect_trace(traces[name], [function], "coctx_start")
        self.assertRegex(traces["unstarted"], "not started.*<outermost>")
        self.assertRegex(output, r"blocked on join\n(#.*\n)+#.* main \(.*\n\n")

    def test_plain_backtrace_ends_at_the_entry(self):
        output = self.gdb(["run", "backtrace"], "--args", SHARED, "stuck", "private")
        self.expect_trace(output, ["stop_here"], "coctx_start")

    def test_live_process(self):
        for program, stacks in ((STATIC, "private"), (STATIC, "shared"), (SHARED, "shared")):
            output = self.gdb(["run", *LOOK], "--args", program, "stuck", stacks)
            self.expect_everyone(output)
            dumped = re.search(r'coroutine (\d+) "reader"', output)[1]
            self.assertRegex(output, rf"{dumped} +reader")

    def test_core_from_gdb(self):
        for stacks in ("private", "shared"):
            self.gdb(["run", "corun gcore saved"], "--args", SHARED, "stuck", stacks)
            self.expect_everyone(self.gdb(LOOK, SHARED, "saved"))

    def test_core_from_the_kernel(self):
        for stacks in ("private", "shared"):
            core = self.kernel_core(STATIC, "stuck", stacks)
            self.expect_everyone(self.gdb(LOOK, STATIC, core))
            core.unlink()

    def test_one_backtrace_with_locals_leaves_the_selection_alone(self):
        reader = re.search(r"(\d+) +reader", self.gdb(["run", "corun list"],
                                                      "--args", STATIC, "stuck", "shared"))[1]
        output = self.gdb(["run", "thread 2", "up", f"corun backtrace {reader} full", "thread",
                           "echo selected:", "frame"], "--args", STATIC, "stuck", "shared")
        self.assertEqual(list(backtraces(output)), ["reader"])
        self.assertIn("marker = 111", output)
        self.assertRegex(output, "Current thread is 2 .*\nselected:#1 ")

    def test_mistakes_get_a_message(self):
        output = self.gdb(["corun list", "run", "corun backtrace 5", "corun backtrace x"],
                          "--args", STATIC, "stuck", "private")
        self.assertRegex(output, "(?s)no process or core.*no coroutine 5.*Usage: corun backtrace")

    def test_missing_debug_information_gets_a_message(self):
        subprocess.run(["strip", "-g", STATIC, "-o", self.folder / "stripped"], check=True)
        output = self.gdb(["run", "corun list"], "--args", "./stripped", "stuck", "private")
        self.assertIn("built with -g", output)


@unittest.skipUnless(platform.machine() == "x86_64", "the launcher needs x86-64")
class Launcher(Gdb):
    launch = [BUILD / "bin/corun", THREADS]

    def expect_threads(self, output):
        self.assertRegex(output, r"(?m)^  \d+ +reader/\d+ +blocked on read \(fd \d+\)$")
        self.assertRegex(output, r"(?m)^  \d+ +locker/\d+ +blocked on futex$")
        traces = backtraces(output)
        self.expect_trace(traces["reader"], ["read_pipe", "start_thread"], "clone")
        self.expect_trace(traces["locker"], ["lock_mutex", "start_thread"], "clone")
        self.expect_trace(traces["threads"], ["main"], "main")

    def test_live_process_and_core_from_gdb(self):
        for jobs in ("1", "2"):
            self.expect_threads(self.gdb(["run", *LOOK, "corun gcore saved"],
                                         "--args", self.launch[0], "-j", jobs, THREADS))
            self.expect_threads(self.gdb(LOOK, THREADS, "saved"))

    def test_core_from_the_kernel(self):
        self.expect_threads(self.gdb(LOOK, THREADS, self.kernel_core(*self.launch)))

    def test_threads_and_tasks_of_a_linked_program(self):
        output = self.gdb(["run", *LOOK], "--args", BUILD / "test/debug/listed-linked", "abort")
        self.assertRegex(output, r"(?m)^  \d+ +reader/\d+ +blocked on read \(fd \d+\)$")
        self.assertRegex(output, r"(?m)^  \d+ +napper +blocked on sleep$")
        traces = backtraces(output)
        self.expect_trace(traces["reader"], ["read_pipe", "start_thread"], "clone")
        self.expect_trace(traces["napper"], ["nap"], "coctx_start")
        self.expect_trace(traces["holder"], ["hold_thread"], "coctx_start")


if __name__ == "__main__":
    unittest.main()
