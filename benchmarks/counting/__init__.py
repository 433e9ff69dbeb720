"""What a step asks of a GPU, counted on fake tensors, which have shapes and no contents."""
