"""What a traced function may read without being passed it as a tensor, and whether that has changed.

`bytecode` lists what one function reads. `search` follows that through objects and further functions, and
leaves a check for each value on the way. It errs towards too many, which costs only time.
"""
