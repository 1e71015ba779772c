"""The commands that call models or plan such calls: run, score, rejudge, estimate, prompts and probe."""
