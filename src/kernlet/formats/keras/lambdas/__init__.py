"""Reads the Python bytecode that Keras saves for a Lambda, and computes what it means without running it.

saved.py       a Lambda's settings, to the bytes of a function and the values that it holds
unmarshal.py   those bytes, to code objects as plain data
decoding.py    one Python's bytecode, to a Program (program.py), which is the same for all of them
readings.py    which Python wrote the bytes, and what Keras on Windows did to them
names.py       the globals and attributes that a Program may use
supplied.py    those that come from the user's own source
machine.py     steps through a Program, on the values of evaluator.py or the text of formula.py
layer.py       the layer itself, which calls its functions through calling.py
"""
