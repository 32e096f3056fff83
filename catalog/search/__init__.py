"""Finding tools by the words of a query.

A *document* is the searchable text of one tool. A *term* is the form in which a word is compared. An *index* ranks a
fixed set of documents. Only `document` is cheap to import: the other modules load NumPy.
"""
