"""`erisk-edge bench`: what a message costs, alone or beside other systems. docs/benchmarks.md gives the method."""

import os

# A peer's process may load onnxruntime before, or without, erisk_edge.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
