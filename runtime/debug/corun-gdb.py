"""gdb commands for programs that use corun, or run under it. `source` this file; see `help corun`.

Nothing here writes to the program's memory or registers, so it all works on a core file.
"""

import contextlib
import importlib
import os
import re
import struct
from typing import Any, BinaryIO, Dict, Iterator, List, Optional, Tuple

import gdb

Registers = Dict[str, int]

# The contexts name the first words of struct coctx as gdb does. FRAME_REGISTERS may locate a frame.
X86_CONTEXT = ["rsp", "rip", "rbx", "rbp", "r12", "r13", "r14", "r15"]
ARM_CONTEXT = ["sp", "pc"] + [f"x{number}" for number in range(19, 30)]
FRAME_REGISTERS = ("rsp", "rbp", "sp", "x29")
MOST_FRAMES = 10000

STATES = {"ROUTINE_SUSPENDED": "suspended", "ROUTINE_RUNNABLE": "runnable",
          "ROUTINE_RUNNING": "running", "ROUTINE_PARKED": "blocked",
          "ROUTINE_STARVED": "blocked", "ROUTINE_DONE": "done"}


def words_at(address: int, count: int) -> Tuple[int, ...]:
    return struct.unpack(f"<{count}Q", gdb.selected_inferior().read_memory(address, 8 * count))


def printable(text: Any) -> str:
    return re.sub(r"[^ -~]", "?", text.string("latin-1"))


class Runtime:
    """This is one copy of the runtime: the library or the preload library."""

    def __init__(self, chunks: Any) -> None:
        self.objfile = chunks.symtab.objfile
        self.chunks = chunks.value()
        self.routine_pointer = self.chunks.type.target().target()["free"].type
        self.states = {field.enumval: field.name for field in
                       self.symbol("ROUTINE_FREE", "").type.fields()}
        self.flags = {field.name: field.enumval for field in
                      self.symbol("ROUTINE_SHARED", "").type.fields()}
        self.slot_bits = int(self.symbol("SLOT_BITS", "").value())
        self.carriers = self.symbol("started", "launcher/thread/carrier.c")

    def symbol(self, name: str, source: str) -> Any:
        """Finds a static symbol of ours, even if the program has one of the same name."""
        for symbol in gdb.lookup_static_symbols(name):
            if symbol.symtab.objfile == self.objfile and symbol.symtab.filename.endswith(source):
                return symbol
        return None

    def coroutines(self) -> Iterator["Coroutine"]:
        for number in range(int(self.symbol("chunk_count", "core/table.c").value())):
            chunk = self.chunks[number]
            slots = chunk.cast(self.routine_pointer)
            for index in range(1, int(chunk["used"])):
                if self.states[int(slots[index]["state"])] != "ROUTINE_FREE":
                    yield Coroutine(self, slots[index], number << self.slot_bits | index)


def all_coroutines() -> List["Coroutine"]:
    if not gdb.selected_inferior().threads():
        raise gdb.GdbError("corun: there is no process or core file")
    tables = [symbol for symbol in gdb.lookup_static_symbols("chunks")
              if symbol.symtab.filename.endswith("core/table.c")]
    if not tables:
        raise gdb.GdbError("corun: found no debug information for corun. The library must be "
                           "loaded, built with -g and not stripped.")
    return [co for table in tables for co in Runtime(table).coroutines()]


class Coroutine:
    def __init__(self, runtime: Runtime, fields: Any, slot: int) -> None:
        self.runtime = runtime
        self.fields = fields
        self.id = int(fields["version"]) << 32 | slot
        self.state = runtime.states[int(fields["state"])]

    def has(self, flag: str) -> bool:
        return bool(int(self.fields["flags"]) & self.runtime.flags["ROUTINE_" + flag])

    def thread(self) -> Any:
        """Returns the struct thread if this is a thread of the threads library, or else None."""
        if not self.runtime.carriers or not self.has("TASK"):
            return None
        leader = self.runtime.objfile.lookup_global_symbol("threads").type["leader"]
        return self.fields["arg"].cast(leader.type)

    def name(self) -> str:
        thread = self.thread()
        if thread is not None:
            return f"{printable(thread['name'])}/{int(thread['id'])}"
        if self.fields["extra"] and self.fields["extra"]["name"][0]:
            return printable(self.fields["extra"]["name"])
        return "(thread)" if self.has("MAIN") else "-"

    def status(self) -> str:
        if self.state == "ROUTINE_STARVED":
            return "blocked on stack"
        if self.state != "ROUTINE_PARKED":
            return STATES[self.state]
        wait = self.fields["wait"]
        if not wait["what"]:
            return "blocked; its stack is not in this core file: see `help corun gcore`"
        descriptor = f" (fd {int(wait['fd'])})" if wait["fd"] >= 0 else ""
        return f"blocked on {printable(wait['what'])}{descriptor}"

    def has_frames(self) -> bool:
        """A thread's first coroutine runs without ever having been switched to."""
        return self.state != "ROUTINE_DONE" and bool(
            self.fields["switches"] or self.has("MAIN") or self.is_current()
            or self.runtime.carriers and self.state != "ROUTINE_RUNNABLE")

    def is_current(self) -> bool:
        return bool(self.fields["env"]["current"] == self.fields.address)

    def stack(self) -> Any:
        """Returns the struct stack, whose address is the top, or NULL if corun did not make it."""
        return self.fields["share"]["stack"] if self.has("SHARED") else self.fields["stack"]

    def displacement(self) -> int:
        """Returns how far the coroutine's frames are from where they ran."""
        if not self.has("SHARED") or self.fields["share"]["occupant"] == self.fields.address:
            return 0
        saved = self.fields["saved"]
        return int(saved) + int(saved["offset"]) - int(self.fields["ctx"]["sp"])

    def runs_on(self, thread: Any) -> bool:
        if self.runtime.carriers:
            carrier = self.thread()["carrier"] if self.has("TASK") else None
            return bool(carrier and thread.ptid[1] == carrier["id"])
        thread.switch()
        stack = self.stack()
        if stack and int(stack["low"]) <= int(gdb.newest_frame().read_register("sp")) < int(stack):
            return True
        try:
            env = self.runtime.objfile.lookup_global_symbol("env_of_thread")
            return bool(env.value(gdb.newest_frame()) == self.fields["env"])
        except gdb.error:  # Thread-local variables need libthread_db.
            return False


def frame_at(level: int) -> Any:
    frame: Any = gdb.newest_frame()
    for _ in range(level):
        frame = frame.older()
    return frame


def host(frame: Any) -> Any:
    """Returns the frame itself, or the one that it was inlined into."""
    while frame.type() == gdb.INLINE_FRAME:
        frame = frame.older()
    return frame


class Graft:
    """This unwinder tells gdb that the newest frame was called from the given registers."""

    class FrameId:
        def __init__(self, pc: Any) -> None:
            # gdb takes a caller that lies below its callee for a corrupt stack.
            self.sp = gdb.Value(8).cast(pc.type)
            self.pc = pc

    def __init__(self) -> None:
        self.name, self.enabled = "corun", True
        self.registers: Optional[Registers] = None
        self.level = 0

    def __call__(self, frame: Any) -> Any:
        if self.registers is None or frame.level() != self.level:
            return None
        info = frame.create_unwind_info(Graft.FrameId(frame.read_register("pc")))
        for name, value in self.registers.items():
            kind = frame.read_register(name).type
            info.add_saved_register(name, gdb.Value(value).cast(kind))
        return info

    @contextlib.contextmanager
    def onto(self, registers: Registers) -> Iterator[Any]:
        """Yields the frame that has those registers."""
        self.level, self.registers = host(gdb.newest_frame()).level(), registers
        gdb.invalidate_cached_frames()
        try:
            yield frame_at(self.level + 1)
        finally:
            self.registers = None
            gdb.invalidate_cached_frames()


GRAFT = Graft()


def suspended_frames(co: Coroutine, options: str) -> Iterator[str]:
    """gdb unwinds by itself, but frames that were copied off a shared stack still hold its
    addresses. At each frame that such an address locates, we move it and graft afresh."""
    names = X86_CONTEXT if "x86" in gdb.newest_frame().architecture().name() else ARM_CONTEXT
    sp, pc = names[:2]
    shift = co.displacement()
    vacated = range(int(co.fields["ctx"]["sp"]), int(co.stack()) + 1) if shift else range(0)

    def moved(old: Registers) -> Registers:
        new = {name: value + shift if name in FRAME_REGISTERS and value in vacated else value
               for name, value in old.items()}
        if sp == "rsp" and new[sp] != old[sp] and old[sp] != vacated.start:
            # The callee realigned its stack, and gdb read this from the old place.
            new[pc] = words_at(new[sp] - 8, 1)[0]
        return new

    registers: Optional[Registers] = dict(zip(names, words_at(int(co.fields.address), len(names))))
    while registers:
        grafted, registers = moved(registers), None
        with GRAFT.onto(grafted) as frame:
            count = 0
            while frame and not registers and count < MOST_FRAMES:
                count += 1
                inlined = frame.type() == gdb.INLINE_FRAME
                frame = None if frame.name() == "main" else frame.older()
                if frame and shift and not inlined and host(frame).type() != gdb.TAILCALL_FRAME:
                    found = {name: int(frame.read_register(name)) % 2**64 for name in names}
                    registers = found if moved(found) != found else None
            skipped = GRAFT.level + 1
            text = gdb.execute(f"backtrace {options} {skipped + count}", to_string=True) or ""
        text = text.replace("(More stack frames follow...)\n", "")
        yield from re.split(r"(?m)^#\d+ +", text)[1 + skipped:]


@contextlib.contextmanager
def selection_kept() -> Iterator[None]:
    thread, level = gdb.selected_thread(), gdb.selected_frame().level()
    past_main = "on" if gdb.parameter("backtrace past-main") else "off"
    try:
        yield
    finally:
        gdb.execute(f"set backtrace past-main {past_main}")
        thread.switch()
        frame_at(level).select()


def threads_by_id(coroutines: List[Coroutine]) -> Dict[int, Coroutine]:
    return {int(co.thread()["id"]): co for co in coroutines if co.thread() is not None}


def print_backtrace(co: Coroutine, threads: Dict[int, Coroutine], options: str) -> None:
    print(f"Coroutine {co.id} {co.name()}: {co.status()}")
    if co.state == "ROUTINE_DONE":
        return
    if co.is_current() and not co.runtime.carriers:
        # Its registers are its thread's, which may itself be a suspended coroutine.
        co = threads.get(int(co.fields["env"]["thread_id"]), co)
    if not co.has_frames():
        print(f"It has not started: {co.fields['fn']}")
    elif co.is_current():
        thread = next(filter(co.runs_on, gdb.selected_inferior().threads()), None)
        if thread:
            thread.switch()
        print(gdb.execute(f"backtrace {options}", to_string=True) if thread
              else "Its thread was not found: try `thread apply all backtrace`.\n", end="")
    else:
        # The frame that takes the graft may be main's.
        gdb.execute("set backtrace past-main on")
        for number, frame in zip(range(MOST_FRAMES), suspended_frames(co, options)):
            print(f"#{number:<2} {frame}", end="")


def readable(address: int, size: int) -> Optional[bytes]:
    try:
        return bytes(gdb.selected_inferior().read_memory(address, size))
    except gdb.MemoryError:
        return None


def core_segments(core: BinaryIO) -> List[Tuple[int, int, int]]:
    """Returns the file offset, address and size of each writable segment of an ELF64 file."""
    load, writable = 1, 2
    table, entry_size, count = struct.unpack("<32xQ14xHH", core.read(58))
    core.seek(table)
    entries = [struct.unpack_from("<IIQQ8xQ", core.read(entry_size)) for _ in range(count)]
    return [(offset, address, size) for kind, flags, offset, address, size in entries
            if kind == load and flags & writable]


def mend_core(core: BinaryIO) -> None:
    """gcore gives up on a whole mapping at its first guard page. This copies the other pages."""
    page, block = 4096, 1 << 20
    for offset, address, size in core_segments(core):
        if all(readable(address + at, min(block, size - at)) for at in range(0, size, block)):
            continue
        for at in range(0, size, page):
            data = readable(address + at, page)
            if data and data != bytes(page):
                core.seek(offset + at)
                core.write(data)


class Corun(gdb.Command):
    """Look at the coroutines of a program that uses corun, or runs under it."""

    def __init__(self) -> None:
        super().__init__("corun", gdb.COMMAND_STACK, prefix=True)


class ListCommand(gdb.Command):
    """List the coroutines of every thread, and what each waits for.
Usage: corun list
A * marks one that is on its thread now."""

    def __init__(self) -> None:
        super().__init__("corun list", gdb.COMMAND_STACK, gdb.COMPLETE_NONE)

    def invoke(self, argument: str, from_tty: bool) -> None:
        if argument:
            raise gdb.GdbError("Usage: corun list")
        coroutines = all_coroutines()
        print(f"  {'Id':<12} {'Name':<24} State")
        for co in coroutines:
            print(f"{'*' if co.is_current() else ' '} {co.id:<12} {co.name():<24} {co.status()}")


class BacktraceCommand(gdb.Command):
    """Print the backtrace of one coroutine, or of all.
Usage: corun backtrace ID|all [full]
`full` adds local variables."""

    def __init__(self) -> None:
        super().__init__("corun backtrace", gdb.COMMAND_STACK, gdb.COMPLETE_NONE)

    def invoke(self, argument: str, from_tty: bool) -> None:
        match = re.fullmatch(r"(\d+|all)\s*(full)?", argument)
        if not match:
            raise gdb.GdbError("Usage: corun backtrace ID|all [full]")
        coroutines = all_coroutines()
        threads = threads_by_id(coroutines)
        chosen = [co for co in coroutines if match[1] in ("all", str(co.id))]
        if not chosen and match[1] != "all":
            raise gdb.GdbError(f"corun: there is no coroutine {match[1]}")
        for co in chosen:
            with selection_kept():
                try:
                    print_backtrace(co, threads, match[2] or "")
                except gdb.error as error:
                    print(f"Backtrace stopped: {error}")
            print()


class GcoreCommand(gdb.Command):
    """Save a core file that has the coroutines' stacks.
Usage: corun gcore FILE
From Linux 6.13 on, stacks have guard pages inside their mapping, and plain gcore leaves them out.
A core file that the kernel writes is complete."""

    def __init__(self) -> None:
        super().__init__("corun gcore", gdb.COMMAND_FILES, gdb.COMPLETE_FILENAME)

    def invoke(self, argument: str, from_tty: bool) -> None:
        if not argument:
            raise gdb.GdbError("Usage: corun gcore FILE")
        try:
            gdb.execute(f"gcore {argument}", to_string=True)
            with open(os.path.expanduser(argument), "r+b") as core:
                mend_core(core)
        except (gdb.error, OSError) as error:
            raise gdb.GdbError(f"corun: {error}")
        print(f"Saved corefile {argument}")


def pass_launcher_signals(objfile: Any) -> None:
    if re.search("libcorun-(preload|threads)", objfile.filename or ""):
        gdb.execute("handle SIGSYS SIG33 nostop noprint pass", to_string=True)


Corun()
ListCommand()
BacktraceCommand()
GcoreCommand()
importlib.import_module("gdb.unwinder").register_unwinder(None, GRAFT, replace=True)
gdb.events.new_objfile.connect(lambda event: pass_launcher_signals(event.new_objfile))
for loaded in gdb.objfiles():
    pass_launcher_signals(loaded)
