"""The sanitizers and valgrind say nothing of correct programs, and the truth of buggy ones."""

import itertools
import os
import re
import subprocess
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCES = Path(__file__).parent / "program"
PROGRAMS = Path(os.environ["BUILD"]) / "test/debug"
CORRECT = [name for source in ("correct.c", "exceptions.cc")
           for name in re.findall(r"^SCENARIO\((\w+)\)", (SOURCES / source).read_text(), re.M)]

# Consecutive frames, in either tool's format.
TRACE = r" culprit\b.*\n.* middle\b.*\n.* entry\b"
LEAKS = {
    "leak": TRACE,
    "leak_by_release": TRACE,
    "leak_of_an_argument": r" make_block\b.*\n.* lose_argument\b",
    "leak_of_a_result": r" make_block\b",
    "leak_in_a_freed_channel": r" make_block\b.*\n.* lose_element\b",
}


class Tool(unittest.TestCase):
    def expect(self, commands, reports):
        """Runs each scenario with each command on both kinds of stack. Its report must match all
        of its patterns; with none it must succeed in silence."""
        def run(case):
            command, scenario, stacks = case
            return subprocess.run([*command, scenario, stacks], capture_output=True, text=True,
                                  timeout=60)

        cases = list(itertools.product(commands, reports, ("private", "shared")))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for (_, scenario, _), result in zip(cases, pool.map(run, cases)):
                with self.subTest(" ".join(result.args)):
                    report = result.stderr
                    for pattern in reports[scenario]:
                        self.assertTrue(re.search(pattern, report), f"no {pattern} in\n{report}")
                    if reports[scenario]:
                        self.assertNotEqual(result.returncode, 0)
                    else:
                        self.assertTrue(result.returncode == 0 and not report, report)


def with_asan(*fake_stacks):
    return [["env", f"ASAN_OPTIONS=detect_stack_use_after_return={fake}",
             f"{PROGRAMS}/{compiler}-{library}"]
            for compiler in ("gcc", "clang") for library in ("static", "shared")
            for fake in fake_stacks]


class Sanitizers(Tool):
    def test_correct_programs_are_silent(self):
        self.expect([*with_asan(0, 1), [f"{PROGRAMS}/leak-shared"]], dict.fromkeys(CORRECT, []))

    def test_bad_accesses_are_reported(self):
        self.expect(with_asan(0, 1), {
            "heap_overflow": ["heap-buffer-overflow", f"{TRACE}(?s:.*allocated by.*){TRACE}"],
            "stack_buffer_overflow": ["stack-buffer-overflow", TRACE],
            "use_after_free": ["heap-use-after-free", f"{TRACE}(?s:.*freed by.*){TRACE}"],
            "runaway_recursion": ['stack overflow in coroutine \\d+ "buggy"', " culprit "],
        })

    def test_use_after_return_is_reported(self):
        self.expect(with_asan(1), {"use_after_return": ["stack-use-after-return", TRACE]})

    def test_leaks_are_reported(self):
        self.expect(with_asan(0, 1), {name: [r"24 byte\(s\) leaked in 1 allocation", trace]
                                      for name, trace in LEAKS.items()})


class Valgrind(Tool):
    # The TLS of a thread that is still running counts as possibly lost, in any program.
    command = ["valgrind", "-q", "--error-exitcode=9", "--leak-check=full",
               "--show-leak-kinds=definite", "--errors-for-leak-kinds=definite"]
    static = [*command, f"{PROGRAMS}/plain-static"]
    shared = [*command, f"{PROGRAMS}/plain-shared"]

    def test_correct_programs_are_silent(self):
        self.expect([self.shared], dict.fromkeys(CORRECT, []))
        self.expect([self.static], dict.fromkeys(["hooks", "exceptions"], []))

    def test_bad_accesses_are_reported(self):
        ends_at_entry = TRACE + r"(.*\n){1,4}.* (coctx_start|task_main)\b.*\n==\d+== ( \w|\n)"
        self.expect([self.static], {
            "heap_overflow": ["0 bytes after a block of size 24", ends_at_entry],
            "use_after_free": ["inside a block of size 24 free'd", ends_at_entry],
            "uninitialised_local": ["depends on uninitialised value", ends_at_entry],
        })

    def test_leaks_are_reported(self):
        self.expect([self.shared], {name: ["24 bytes in 1 blocks are definitely lost", trace]
                                    for name, trace in LEAKS.items()})


if __name__ == "__main__":
    unittest.main()
