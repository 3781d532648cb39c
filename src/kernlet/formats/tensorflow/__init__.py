"""TensorFlow's graphs: their ops, and the interpreter that traces them."""
