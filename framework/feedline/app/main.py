"""The `feedline` command. Each subcommand is the `main(arguments)` of its module in `commands`."""

from __future__ import annotations

import argparse
import gc
import importlib
import logging
import os
import signal
import socket
import sys
import threading
import time

from feedline.app.quiet import import_tensorflow
from feedline.base.garbage import collect_rarely_from_now_on, collecting_rarely
from feedline.errors import Error, unknown

_GRACE_SECONDS = 5
COMMANDS = {
    "train": ("[experiment=NAME] [key=value ...]", "train the config's model"),
    "evaluate": ("RUN [key=value ...]", "print a run's loss and metrics; --json"),
    "compare": ("RUN ...", "print runs side by side; --json"),
    "predict": ("RUN IMAGES ...", "write a run's results for images, and pictures of them"),
    "export": ("RUN OUT", "write a run as a SavedModel, from encoded images to results"),
    "preview": ("[experiment=NAME] [key=value ...]", "draw batches into a PNG; --shapes lists their fields"),
    "check": ("[experiment=NAME] [key=value ...]", "read everything, and list each bad record"),
    "rehearse": ("DIR [key=value ...]", "take one step with each experiment in a folder of configs"),
    "bench": ("[experiment=NAME] [key=value ...]", "measure speed, and name the bottleneck"),
    "matrix": ("[experiment=NAME] [key=value ...]", "try combinations of plugins on sample records"),
    "inspect": ("FILES", "show what records hold, and a config to start from"),
    "convert": ("KIND SOURCE OUT_DIR", "write a dataset as records"),
    "cache": ("[clear [--all]]", "show what the cache folder holds, or clear it"),
    "plugins": ("[NAME]", "list the installed plugins, or one's options"),
    "new-plugin": ("DIR", "start a plugin package"),
}


def main(arguments: list[str] | None = None) -> int:
    files, others = _plugin_files(sys.argv[1:] if arguments is None else arguments)
    command, *rest = others or ["--help"]
    if command in ("-h", "--help", "help"):
        print("usage: feedline COMMAND ...\n")
        print("\n".join(f"  {f'{name} {usage}':<44}{purpose}" for name, (usage, purpose) in COMMANDS.items()))
        print("\n`feedline COMMAND --help` says more. Each takes `--plugins FILE`, a Python file of your own plugins.")
        print("TensorFlow's own log is hidden. Set TF_CPP_MIN_LOG_LEVEL=0 to see it.")
        return 0
    if command not in COMMANDS:
        print(f"feedline: {unknown('command', command, COMMANDS)}", file=sys.stderr)
        return 2
    _set_up_logging()
    own_process = arguments is None
    if own_process:
        _end_on_interrupt()
    with collecting_rarely():
        import_tensorflow()
    if own_process:
        gc.freeze()  # each full collection, and so the exit, would go through all of TensorFlow's modules
    import tensorflow as tf

    from feedline.base.terminal import printable
    from feedline.plugin.files import load_files

    try:
        load_files(files)
        return importlib.import_module(f"feedline.app.commands.{command.replace('-', '_')}").main(rest) or 0
    except (Error, OSError) as error:
        message = str(error)
    except tf.errors.OpError as error:
        from feedline.engine.run.faults import message_of

        message = message_of(error)
    except KeyboardInterrupt:
        return 130
    print(f"feedline: {printable(message)}", file=sys.stderr)
    return 1


def start_worker(plugin_files: list[str]) -> None:
    """Set up a worker process as the command's own is: TensorFlow quiet, and the plugin files loaded."""
    with collecting_rarely():
        import_tensorflow()
    from feedline.plugin.files import load_files

    load_files(plugin_files)
    collect_rarely_from_now_on()


def _plugin_files(arguments: list[str]) -> tuple[list[str], list[str]]:
    """The files that `--plugins` names, and the other arguments."""
    parser = argparse.ArgumentParser("feedline", add_help=False, allow_abbrev=False)
    parser.add_argument("--plugins", action="append", default=[], metavar="FILE")
    given, others = parser.parse_known_args(arguments)
    return given.plugins, others


def _end_on_interrupt() -> None:
    """Python handles Ctrl-C only between its own instructions, and so never while TensorFlow waits for a stalled disk.

    The signal also wakes a thread, which ends the process if it has not ended by itself soon after.
    """
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.detach())

    def watch() -> None:
        while receiver.recv(1) != bytes([signal.SIGINT]):
            pass
        time.sleep(_GRACE_SECONDS)
        os._exit(130)

    threading.Thread(target=watch, daemon=True).start()


class _Once(logging.Filter):
    """A command may build several pipelines on the same data, and each would give the same notices."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        new = record.getMessage() not in self._shown
        self._shown.add(record.getMessage())
        return new


def _set_up_logging() -> None:
    for log in map(logging.getLogger, ("feedline", "hydra_plugins")):  # the second is where a sweeper names its best
        log.setLevel(logging.INFO)
        log.handlers, log.propagate = [logging.StreamHandler()], False
    logging.getLogger("feedline").handlers[0].addFilter(_Once())
