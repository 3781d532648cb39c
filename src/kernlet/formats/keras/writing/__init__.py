"""Writes a model as Keras 3 saves one, whichever Keras it came from.

rewriting.py   traces the model, and finds for each call what computes the same in Keras 3
upgrading.py   a layer's class, settings and weights in Keras 3's terms
objects.py     its initializers, regularizers and constraints
lowering.py    what no layer of Keras 3 computes, as keras.ops
draft.py       the model that they add their calls to
entries.py     that model's config, and the paths of its weights
archive.py     those, as the bytes of a .keras file
"""
