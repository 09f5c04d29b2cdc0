"""Times each op alone, for providers whose trace has no op times: asynchronous ones, and graph compilers."""
