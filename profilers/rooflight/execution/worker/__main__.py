"""The worker's entry: `python __main__.py JOB_FOLDER`, or `python __main__.py --spare RUNTIME PARENT_ID`.

It is started by path because the interpreter may not have Rooflight. Only the package itself is put within
reach, never the folder around it, whose onnxruntime would shadow the one that was asked for.
"""

import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != Path(__file__).resolve().parent]
    spec = importlib.util.spec_from_file_location("rooflight", Path(__file__).parents[2] / "__init__.py")
    assert spec and spec.loader
    sys.modules["rooflight"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["rooflight"])

    from rooflight.execution.worker.serve import serve, wait_for_job

    serve(wait_for_job(sys.argv[2], int(sys.argv[3])) if sys.argv[1] == "--spare" else Path(sys.argv[1]))
