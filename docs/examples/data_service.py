"""Run one process of a tf.data service.

    python data_service.py dispatcher 5050
    python data_service.py worker DISPATCHER_HOST:5050 THIS_HOST

Both listen on every interface and take orders from anyone, so keep them inside a trusted network.
"""

import sys

import tensorflow as tf

service = tf.data.experimental.service
if sys.argv[1] == "dispatcher":
    server = service.DispatchServer(service.DispatcherConfig(port=int(sys.argv[2])))
else:
    server = service.WorkerServer(service.WorkerConfig(sys.argv[2], worker_address=f"{sys.argv[3]}:%port%"))
print("ready", flush=True)
server.join()
