"""FireRedASR2-LLM, as its makers publish it and with its LoRA already merged."""
