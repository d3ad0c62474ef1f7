"""A runner's loop. The worker's side of each message is in `src/execution/python/protocol.ts`."""

from __future__ import annotations

import gc
import os
import sys

import _freshet_tracer

from freshet._errors import TaskError
from freshet._runner import process
from freshet._runner.channel import Channel
from freshet._runner.invoke import Invoker, failure
from freshet._runner.modules import Modules, add_to_path
from freshet._runner.nodes import Nodes, import_root, module_name_of
from freshet._runner.tracing import TaskTracer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from freshet._runner.channel import Message

COMMANDS, REPORTS = 3, 4


class Runner:
    def __init__(self, channel: Channel, command: Message) -> None:
        """Loads the graph: from its file if the command has no `modules`, and otherwise from those."""
        self.channel = channel
        self.invoker = Invoker(channel)
        self.output_length_max = command["outputLengthMax"]
        folder, file = command["folder"], command.get("file")
        root, packages = import_root(command["origin"])
        add_to_path([root, folder] if packages else [folder])
        modules = Modules(folder, command["origin"])
        self.main = command.get("main")
        if "modules" in command:
            modules.adopt(command["modules"])
            if "scratch" in command:
                modules.share(command["scratch"])
        else:
            modules.collects = True
            if file:
                self.main = module_name_of(file, packages)
                modules.read(self.main, os.path.join(folder, file))
                sys.argv = [os.path.join(folder, file)]
        self.baseline = process.Baseline()
        self.tracer = TaskTracer(modules, self.report_variable)
        _freshet_tracer.install(self.tracer)
        self.nodes = Nodes(modules, self.main)
        self.nodes.check_has_graphs()
        self.baseline.take()

    def report_variable(self, name: str, value: str) -> None:
        """Tells the worker of a variable that the code sets, as dotenv does, so that it can mask a secret."""
        if self.channel.is_own and not name.startswith("FRESHET_TRACE"):
            self.channel.send({"type": "variables", "pairs": [[name, value]]})

    def loaded(self, describes: bool) -> Message:
        report: Message = {"type": "loaded", "main": self.main, "graphs": []}
        if describes:
            from freshet._runner.documents import document_of

            for graph in self.nodes.graphs:
                calls = {"graph": [graph._call], "node": graph._nodes, "source": graph._sources, "alert": graph._alerts}
                sites = {kind: [call.site for call in each] for kind, each in calls.items()}
                report["graphs"].append({"document": document_of(graph), "sites": sites})
        else:
            report.update(self.tracer.finish_loading(self.nodes))
        return report

    def hash(self, command: Message) -> Message:
        from freshet._runner.hashing import Hasher

        for each in command["nodes"]:
            if "function" in each:
                # The modules load first, so that the tracer sees what they read. `Hasher` reports a failure.
                try:
                    self.nodes.code_of(each["graph"], each["node"], each["function"])
                except (Exception, SystemExit):
                    pass
        self.tracer.is_paused = True
        report = Hasher(self.nodes).describe(command["nodes"])
        self.nodes.modules.collects = self.tracer.is_paused = False
        self.baseline.measure()
        return {**report, **self.tracer.finish_loading(self.nodes)}

    def run(self, call: Message) -> Message:
        self.baseline.enter()
        self.tracer.begin(call["trace"], call.get("tableStart"))
        imported = len(sys.modules)
        try:
            code = self.nodes.code_of(call["graph"], call["node"], call.get("function"))
        except (Exception, SystemExit) as error:
            return {"type": "ended", "result": failure(error), "isSpent": True}
        if len(sys.modules) > imported:
            self.baseline.measure()
        if call.get("reportsStart"):
            self.channel.send({"type": "started"})
        result = self.invoker.run(code, call, self.nodes.by_name.get(call["graph"]))
        if len(result.get("output", "")) > self.output_length_max:
            result = {"kind": "too_large"}
        is_sound = self.baseline.restore()
        return {
            "type": "ended",
            "result": result,
            **self.tracer.finish(self.nodes, call),
            "isSpent": not is_sound or self.baseline.has_grown or self.tracer.is_full,
        }


def failed(error: BaseException) -> Message:
    from freshet._runner.tracebacks import load_failure

    return {
        "type": "failed",
        "failure": {"message": str(error)} if isinstance(error, TaskError) else load_failure(error),
    }


def preload() -> None:
    """Imports what inspecting a graph needs, while the command that started this process is still starting itself."""
    sys.argv.remove("--preload")
    for name in ("linecache", "freshet._runner.documents", "freshet._runner.hashing"):
        __import__(name)


def serve(channel: Channel) -> None:
    reading, writing = os.pipe()
    version = ".".join(map(str, sys.version_info[:2]))
    channel.send({"type": "hello", "version": version, "path": sys.path[1:], "pid": os.getpid(), "pipe": reading})
    if "--preload" in sys.argv:
        preload()
    # What is loaded by now stays. Searching it for garbage would be a sixth of the time to start and exit.
    gc.freeze()
    gc.enable()
    command = channel.receive()
    if command is None:
        return
    os.environ.update(command.get("variables", {}))
    channel.marker = (process.send_output_to(writing if command["hasPipe"] else 1), command["marker"].encode())
    os.close(reading)
    os.close(writing)
    try:
        runner = Runner(channel, command)
    except (Exception, SystemExit) as error:
        if not channel.is_own:
            raise
        channel.send(failed(error))
        return
    channel.send(runner.loaded("modules" not in command))
    while command := channel.receive():
        channel.send(runner.hash(command) if command["type"] == "hash" else runner.run(command["call"]))


def main() -> None:
    for descriptor in (COMMANDS, REPORTS):
        os.set_inheritable(descriptor, False)
    process.set_up()
    channel = Channel(COMMANDS, REPORTS)
    try:
        serve(channel)
    except (process.Stopped, BrokenPipeError):
        # The worker has stopped the task, or has gone.
        pass
    # A forked child has copies of the same buffers.
    if channel.is_own:
        process.flush_open_files()
