"""The frozen types where measuring and reading meet. They know no runtime, no protobuf and no file."""
