"""Tables of numbers, as people and spreadsheets save them. What is in doubt is an error.

`cells` splits the text, `headings` finds the names above the data, `columns` chooses the ones for an input,
`numbers` converts them, and `reader` does all of that for the files of a run. `texts` opens a table that
has strings for the model.
"""
