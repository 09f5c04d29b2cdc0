"""The operations that the command line, the workbench and the public Python functions all call, a module a subject.

A front end reads its user's input, calls an operation here, and shows the result. An operation that can take long
takes a `Control`, through which it reports progress and is cancelled.

Import the module that you need, as this package imports none of them. `runs`, `history`, `comparing`, `cache`,
`files` and `parsing` import neither ONNX nor a runtime, so that stored runs open quickly.
"""
