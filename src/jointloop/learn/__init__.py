"""Training, checkpoints and imitation learning. No other package imports torch, except a benchmark.

`algorithm`, `registry`, `presets`, `checkpoint`, `resume` and `run_directory` can be imported without torch.
"""
