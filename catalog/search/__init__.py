"""Finding tools by the words of a query, and by its meaning.

A *document* is the searchable text of one tool. A *term* is the form in which a word is compared. An *index* ranks a
fixed set of documents. A *model* turns text into a *vector*, and vectors that lie close have a like meaning. A *use* is
a tool that served a query. `model` and `vectors` need the `semantic` extra, and are slow to import.
"""
