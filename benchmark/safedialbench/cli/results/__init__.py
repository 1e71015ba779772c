"""The commands that read finished runs: report, compare, gate, failures, export, import and paper."""
