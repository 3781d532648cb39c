"""Transfer learning: a new head on a picture model, fitted to folders of pictures."""
