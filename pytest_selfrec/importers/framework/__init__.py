"""Reading the files of self-rec-framework: its configs, input folders and Inspect logs."""
