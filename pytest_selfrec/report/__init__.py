"""The report folder: its tables, figures and page, for whatever sections a study gives."""
