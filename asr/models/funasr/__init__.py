"""Fun-ASR-Nano and Fun-ASR-MLT-Nano, in the layouts of funasr and of transformers."""
