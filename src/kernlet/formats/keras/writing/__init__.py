"""Writes a model as Keras 3 saves one, whichever Keras it came from.

rewriting.py      walks through the model, and those inside it
calls.py          finds for each call what computes the same in Keras 3, on the tensors of values.py
upgrading.py      a layer in Keras 3's terms, with objects.py for its regularizers, and vocabularies.py
splitting.py      a layer as several
lowering.py       what no layer of Keras 3 computes, as keras.ops
draft.py          the model that they add their calls to
entries.py        that model's config, with modules.py, and the paths of its weights
archive.py        those, as the bytes of a .keras file
"""
