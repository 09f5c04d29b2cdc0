"""Every stated limit. docs/limits.md explains them to users."""

TIME_S = 600.0  # for one worker; --timeout changes it
MEMORY_SHARE = 0.85  # of the memory that is free when a worker starts; --memory-limit changes it
UPLOAD_BYTES = 2 * 1024**3
UNZIPPED_BYTES = 16 * 1024**3
ZIP_MEMBERS = 10_000
NESTING_DEPTH = 24  # subgraphs, or functions, inside one another
INLINED_NODES = 1_000_000  # that a model's functions expand to
TRACE_EVENTS = 900_000  # ONNX Runtime silently stops recording at a million
TRACE_BYTES = 2 * 1024**3  # of an imported trace, unzipped
RUN_BYTES = 1024**3  # of a run file, unzipped
CACHE_BYTES = 20 * 1024**3
TRASH_DAYS = 7  # for which a deleted run or result can be restored
OTHER_HOSTS_FILES_S = 7 * 24 * 3600.0  # before the temporary files of another host count as abandoned
SWEEP_CELLS = 1000
REPLAY_S = 60.0  # for replaying a model's ops one by one; the lightest go without
MIN_CALLS_FOR_P99 = 100  # Of fewer, not even the slowest is one in a hundred.
