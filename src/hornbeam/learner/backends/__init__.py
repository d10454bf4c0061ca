"""Where the work on the rows is done: the CPU, a GPU, or the CPU of one worker among several."""
