"""The program of a data worker. Its one argument is the descriptor that leads to its parent."""

import faulthandler
import os
import socket
import sys
import traceback

from returnn_runtime.supervisor.link import STACKS_SIGNAL
from returnn_runtime.workers.serving import serve
from returnn_runtime.workers.spawning import leave_signals_to_parent
from returnn_runtime.workers.wire import Wire

if __name__ == "__main__":
    leave_signals_to_parent()
    faulthandler.enable()
    faulthandler.register(STACKS_SIGNAL)
    connection = socket.socket(fileno=int(sys.argv[1]))
    connection.set_inheritable(False)
    try:
        serve(Wire(connection))
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)  # without waiting for a lane that hangs
