"""Works out the sizes and values of a model's inputs from what the graph does with them."""
